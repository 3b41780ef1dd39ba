"""Keys that are typed while the app loads, on a real pseudo-terminal."""

import signal

import pytest

from tests.support.wait import until

# Holds the start at its import of Textual, until a file appears.
HOLD = """
import os, sys, time

class Hold:
    def find_spec(self, name, *_):
        while name == "textual" and not os.path.exists({go!r}):
            time.sleep(0.01)

sys.meta_path.insert(0, Hold())
"""


@pytest.fixture
def loading(terminal, configured, tmp_path):
    """`loading(*args)` gives the app while it loads, and the way to let it go on."""
    go = tmp_path / "go"
    (tmp_path / "sitecustomize.py").write_text(HOLD.format(go=str(go)))

    def start(*args):
        app = terminal(*args, env={"PYTHONPATH": str(tmp_path)})
        until(lambda: app.is_raw, "raw mode")
        return app, go.touch

    return start


def test_what_is_typed_is_echoed_at_once_and_then_sent_or_kept(loading, configured):
    configured.script("Answered.")
    app, go_on = loading()
    app.send("fix thé bux\x7fg")
    app.wait_for("› fix thé bug")
    app.send(b"\x1b[200~ in a\nand b\x1b[201~\rnxt\x1b[D\x1b[De\x1b[F ")
    app.send(b"\x1b[200~half of a pa")
    app.wait_for("and b⏎nxte")
    go_on()
    app.wait_for("Answered.")
    app.send(b"ste\x1b[201~")
    app.wait_for("next half of a paste")
    assert configured.last.user_texts == ["fix thé bug in a\nand b"]
    app.press("ctrl+u", "ctrl+d")
    assert app.wait() == 0
    assert app.left_changed() == []
    assert "›" not in app.screen


def test_early_keys_do_not_answer_the_question_of_trust(loading, configured, project):
    (project / ".omk" / "extensions").mkdir(parents=True)
    (project / ".omk" / "extensions" / "a.py").write_text("open('ran', 'w')")
    app, go_on = loading()
    app.send("yes 1\r")
    app.wait_for("› yes 1⏎")
    go_on()
    app.wait_for("rust")
    app.press("escape")
    app.wait_for("mock/mock")
    app.wait_for("yes 1")
    assert not (project / "ran").exists() and not configured.requests


@pytest.mark.parametrize("ending", ["ctrl+c", "SIGTERM", "an error"])
def test_a_start_that_ends_early_leaves_the_terminal_as_it_was(loading, ending):
    app, go_on = loading("--model", "no-such-model")
    app.send("hello")
    app.wait_for("› hello")
    if ending == "ctrl+c":
        app.press("ctrl+c")
    elif ending == "SIGTERM":
        app.signal(signal.SIGTERM)
    else:
        go_on()
    assert app.wait() != 0
    assert app.left_changed() == []
    assert "hello" not in app.screen
    assert ("no-such-model" in app.screen) == (ending == "an error")


def test_keys_for_the_list_of_sessions_are_not_sent(terminal, configured, run_omk, tmp_path):
    configured.script("Answered.")
    run_omk("-p", "earlier")
    held, go = tmp_path / "held", tmp_path / "go"
    hold = HOLD.format(go=str(go)).replace("time.sleep", f"open({str(held)!r}, 'w'); time.sleep")
    (tmp_path / "sitecustomize.py").write_text(hold)
    app = terminal("-r", env={"PYTHONPATH": str(tmp_path)})
    until(held.exists, "the start to be held")
    app.send("earl\r")
    go.touch()
    app.wait_for("Resume")
    app.press("escape")
    app.wait_gone("Resume")
    assert len(configured.requests) == 1
