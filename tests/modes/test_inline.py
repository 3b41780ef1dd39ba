"""`omk --inline` on a real pseudo-terminal. tests/editor covers its editor."""

import os
import re
import signal

import psutil
import pytest

from tests.support.server import Call, Gate, Say
from tests.support.setup import OMK
from tests.support.terminal import Terminal
from tests.support.wait import until

ASKING = '''
import asyncio
from omk.api import Document

def activate(omk):
    @omk.command("ask")
    async def ask(args, ctx):
        """Ask everything."""
        ui = ctx.ui
        ui.set_status("s", "status [/x]")
        ui.set_widget("w", ["widget [b"], "belowEditor")
        answers = [
            await ui.select("Which [/x]?", ["red", "green"]),
            await ui.confirm("Sure?", "It is \\x1b[2Jfinal"),
            await ui.input("Key?", secret=True),
            await ui.editor("Notes", "one"),
            await ui.input("Cancelled?"),
            await ui.confirm("Too late?", timeout=0.1),
        ]
        await ui.show("Answers", Document(repr(answers)))
        print("stray words")

    @omk.shortcut("ctrl+alt+t")
    def crash(ctx):
        ctx.ui.transcript.pieces = None
        ctx.ui.notify("never drawn")
'''
UPGRADED = """
import omk
from omk.config import installation

omk.__file__ = {installed!r}
installation._AT_START = installation._stamp()

def activate(api):
    @api.command("late")
    def late(args, ctx):
        import omk.gone
"""


@pytest.fixture
def start(terminal, configured):
    def start(*args, size=(80, 24), **options):
        omk = terminal("--inline", *args, size=size, **options)
        omk.wait_for("mock/mock")
        return omk

    return start


def test_a_conversation_is_printed_once_and_stays_after_the_exit(start, configured, project):
    lines = [f"- point {n} of many" for n in range(60)]
    configured.script(
        Say("Writing.", calls=[Call("write", path="a.txt", content="made\n")]),
        Say("\n".join(lines) + "\n\nAll done.", delay=0.002, chunk=20),
    )
    omk = start("make a file", size=(60, 20))
    omk.wait_for("All done.")
    omk.wait_gone("to stop")
    omk.submit("!cat a.txt; echo $((6 * 7))")
    omk.wait_for("42")
    omk.wait_gone("to stop")
    omk.press("ctrl+d")
    assert (omk.wait(), omk.left_changed()) == (0, [])
    assert re.findall(r"point (\d+)", omk.history) == [str(n) for n in range(60)]
    assert omk.history.count("make a file") == omk.history.count("OMK//CONTROL") == 1
    assert "omk --session" in omk.screen and "╭" not in omk.history
    assert not re.search(rb"\x1b\[(\?1049h|\?100[03]h|[23]J)", omk.raw)

    omk = start("-c")
    omk.wait_until(lambda: omk.history.count("All done.") == 1)


def test_steering_queueing_and_stopping(start, configured):
    configured.script(Say("Half an answer and more", gate=(gate := Gate("Half an "))))
    omk = start()
    omk.submit("go")
    omk.wait_for("Half an")
    omk.submit("turn left")
    omk.send("then rest\x1b\r")
    omk.wait_for(re.compile(r"steer +turn left\n.*follow-up +then rest"))
    omk.press("escape")
    until(gate.dropped.is_set)
    omk.wait_for(re.compile(r"│ turn left.*\n.*\n.*│ then rest"))
    omk.wait_gone("to stop")


def test_commands_completion_and_pickers(start, configure, project):
    configure(models=["mock", "second"])
    (project / "notes.md").touch()
    omk = start()
    omk.send("@nts")
    omk.wait_for("notes.md")
    omk.press("ctrl+u", "shift+tab")
    omk.wait_for("high ─╮")
    omk.press("ctrl+l")
    omk.wait_for("esc close")
    omk.send("sec\r")
    omk.wait_gone("esc close")
    omk.wait_for(re.compile(r"mock/second\s*\Z"))
    omk.send("/hotk\r")
    omk.wait_for('"app.interrupt": ["escape"]')
    omk.send("sidebar")
    omk.wait_gone("app.interrupt")
    assert "app.sidebar" not in omk.screen


def test_every_dialog_answers_an_extension(start, project):
    (project / "asking.py").write_text(ASKING)
    omk = start("-e", "asking.py")
    omk.submit("/ask")
    steps = {
        "Which [/x]?": "\x1b[B\r",
        "It is final": "y",
        "Key?": "hunter2\r",
        "Notes": "\ntwo\r",
        "Cancelled?": "\x03",
    }
    for question, keys in steps.items():
        omk.wait_for(question)
        omk.send(keys)
    omk.wait_for("stray words")
    for text in (
        "['green', True, 'hunter2', 'one\\ntwo', None, False]",
        "status [/x]",
        "widget [b",
    ):
        omk.wait_for(text)
    assert omk.raw.count(b"hunter2") == 1 and b"\x1b[2J" not in omk.raw


def test_a_key_sends_little_more_than_itself(start):
    omk = start()
    omk.send("ab")
    omk.wait_for("│ ab ")
    omk.wait_until(lambda: omk.raw.endswith(b"\x1b[?2026l"))
    before = len(omk.raw)
    omk.send("c")
    omk.wait_for("│ abc ")
    assert len(omk.raw) - before < 120


@pytest.mark.parametrize("ending", ["/quit", signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_ending_in_a_command_restores_the_terminal_and_ends_it(start, configured, ending):
    configured.script(Say(calls=[Call("bash", command="echo $$ > pid; echo b''egun; sleep 60")]))
    omk = start("go")
    omk.wait_for("begun")
    children = psutil.Process(omk.pid).children(recursive=True)
    if isinstance(ending, str):
        omk.submit(ending)
        omk.wait_for("Stop it and quit?")
        omk.press("y", "enter")
    else:
        omk.signal(ending)
    assert omk.wait() == (0 if isinstance(ending, str) else 128 + ending)
    assert omk.left_changed() == [] and children
    until(lambda: not any(x.is_running() and x.status() != "zombie" for x in children))


def test_a_crash_restores_the_terminal_and_names_its_log(start, project):
    (project / "asking.py").write_text(ASKING)
    omk = start("-e", "asking.py")
    omk.send("\x1b\x14")
    assert (omk.wait(), omk.left_changed()) == (1, [])
    assert "failed unexpectedly (TypeError)" in omk.history and "Traceback" not in omk.history


def test_suspending_gives_the_shell_a_clean_terminal(configured, project):
    env = os.environ | {"PS1": "shell$ "}
    with Terminal(["bash", "--norc", "--noediting"], size=(80, 24), env=env, cwd=project) as shell:
        shell.send(f"{OMK} --inline\n")
        shell.wait_for("mock/mock")
        shell.send("kept\x1a")
        shell.wait_for("Stopped")
        assert shell.left_changed() == []
        shell.send("fg\n")
        shell.wait_for("│ kept ")
        shell.send("!")
        shell.wait_for("│ kept! ")


def test_a_bad_command_line_leaves_only_its_error(terminal, configured):
    omk = terminal("--inline", "--model", "no-such-model")
    assert omk.wait() != 0 and omk.left_changed() == []
    assert "no-such-model" in omk.screen and "╭" not in omk.screen


def test_no_color(start):
    omk = start(env={"NO_COLOR": "1"})
    omk.send("/mod")
    omk.wait_for("/model")
    assert not re.search(rb"\x1b\[[\d;]*[34]8;", omk.raw)


def test_the_permission_mode_is_on_the_border(start):
    start("--permission-mode", "default").wait_for("╭─ ask first ")


def test_an_upgrade_under_a_session_is_named(start, project, tmp_path):
    installed = tmp_path / "installed.py"
    installed.touch()
    (project / "late.py").write_text(UPGRADED.format(installed=str(installed)))
    omk = start("-e", "late.py", size=(200, 30))
    omk.submit("/late")
    omk.wait_for("No module named 'omk.gone'")
    assert "upgraded" not in omk.history
    installed.unlink()
    omk.wait_for("omk was upgraded or reinstalled")
    omk.submit("/late")
    omk.wait_until(lambda: omk.history.count("omk was upgraded") == 2)
