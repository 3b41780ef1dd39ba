"""The editor on a real pseudo-terminal, in both front ends."""

import base64
import re

import PIL.Image
import pytest

from tests.support.server import Gate, Say
from tests.support.setup import ROOT


@pytest.fixture(params=[(), ("--inline",)], ids=["app", "inline"])
def start(request, terminal, configured):
    def start(**options):
        omk = terminal(*request.param, size=(80, 24), **options)
        omk.wait_for("mock/mock")
        return omk

    return start


def typed_rows(omk):
    return [line.strip("│ ") for line in omk.lines if re.fullmatch(" *│.*│ *", line)]


def test_input_methods_new_lines_pastes_and_images_reach_the_model(start, configured, home):
    omk = start()
    omk.send("\x1b[32;;26085:26412u")
    omk.send("한글".encode()[:4])
    omk.send("한글".encode()[4:] + b"\x7f")
    omk.wait_until(lambda: typed_rows(omk) == ["日本한"])
    left = next(line for line in omk.lines if "日" in line).index("日")
    omk.wait_until(lambda: omk.cursor[0] == left + 6, "the cursor to be 6 cells in")

    omk.send("\x1b[13;2ua\x1b[27;2;13~b\nc\\\rd\x1b\re")
    omk.wait_until(lambda: typed_rows(omk) == ["日本한", *"abcde"])
    omk.wait_for("ctrl+j new line")

    pasted = "".join(f"\tline {n} [/x]\n" for n in range(5000))
    PIL.Image.new("RGB", (4, 4)).save(home / "shot.png")
    omk.paste(pasted.replace("\n", "\r"))
    omk.paste(f"'{home}/shot.png' ")
    omk.wait_for("e[paste #1 5,000 lines] [image #2 ~/shot.png]")
    configured.script(Say("Seen."))
    omk.press("enter")
    omk.wait_for("Seen.")
    assert f"日本한\na\nb\nc\nd\ne{pasted} [image #2 ~/shot.png]" in configured.last.last_user_text
    assert "data:image/png;base64," in str(configured.last.body)


def test_a_run_goes_on_in_the_outside_editor_and_prompts_are_remembered(
    start, configured, program, home
):
    script = f'echo editing; touch {home}/open; read word; printf " $word" >> "$1"'
    omk = start(env={"VISUAL": program("my editor", script)})
    configured.script(Say("Long answer. " * 40 + "The end.", gate=(gate := Gate(1))))
    omk.submit("first prompt")
    gate.wait()
    omk.send("draft\x07")
    omk.wait_for("editing")
    assert omk.left_changed() == []
    gate.release()
    sessions = home / ".omk" / "agent" / "sessions"
    omk.wait_until(lambda: any("The end." in x.read_text() for x in sessions.rglob("*.jsonl")))
    omk.send("edited\n")
    omk.wait_for("The end.")
    omk.wait_until(lambda: typed_rows(omk) == ["draft edited"])
    omk.press("ctrl+c", "ctrl+c")
    assert (omk.wait(), omk.left_changed()) == (0, [])

    omk = start()
    omk.press("up")
    omk.wait_until(lambda: typed_rows(omk) == ["first prompt"])


def test_copy_goes_to_a_program_and_else_to_the_terminal(start, configured, program, home):
    answer = f"```\n{'x = 1; ' * 43}\n```\nThat is all."
    configured.script(Say(answer))
    stub = program("pbcopy", f"/bin/cat > {home}/clip")
    omk = start(env={"PATH": stub.parent})
    omk.submit("go")
    omk.wait_for("That is all.")
    omk.wait_gone("to stop")
    omk.submit("/copy")
    omk.wait_for("Copied 4 lines")
    assert (home / "clip").read_text() == answer
    stub.unlink()
    omk.submit("/copy")
    omk.wait_for("Asked the terminal")
    assert b"\x1b]52;c;" + base64.b64encode(answer.encode()) in omk.raw


def test_rebound_keys_work_and_the_kitty_protocol_can_be_off(start, agent_dir):
    (agent_dir / "keybindings.json").write_text('{"undo": "alt+z", "app.exot": "f9"}')
    omk = start(env={"TEXTUAL_DISABLE_KITTY_KEY": "1"})
    omk.wait_for("is not an action")
    omk.send("one two\x1bz!")
    omk.wait_until(lambda: typed_rows(omk) == ["one!"])
    assert not re.search(rb"\x1b\[>\d+u", omk.raw)


def test_the_manuals_editor_extension_works(terminal, configured, project):
    code = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/keys.md").read_text())[1]
    (project / "mine.py").write_text(code)
    configured.script(Say("Going on."))
    omk = terminal("-e", "mine.py")
    omk.wait_for("mine")
    omk.send("x\x1bOQ")
    omk.wait_for("Going on.")
    assert configured.last.last_user_text == "Go on"
