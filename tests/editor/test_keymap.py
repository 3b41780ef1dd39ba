import json
import re

import pytest

from omk.config.keys import ACTIONS, Keymap, load_keymap, normalize
from tests.support.setup import ROOT


@pytest.fixture
def keymap_of(agent_dir):
    def load(content):
        text = content if isinstance(content, str) else json.dumps(content)
        (agent_dir / "keybindings.json").write_bytes(text.encode())
        return load_keymap()

    return load


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("shift+ctrl+P", "ctrl+shift+p"),
        ("Ctrl + K", "ctrl+k"),
        ("pageUp", "pageup"),
        ("esc", "escape"),
        ("option+Return", "alt+enter"),
        ("ctrl++", "ctrl++"),
        ("ctrl+_", "ctrl+-"),
        ("L", "shift+l"),
    ],
)
def test_a_key_has_one_spelling(written, key):
    assert normalize(written) == key


def test_the_defaults_are_well_spelled_and_do_not_conflict(keymap_of):
    keymap = keymap_of({action: binding.keys for action, binding in ACTIONS.items()})
    assert keymap.warnings == []
    assert all(keymap.keys(action) == binding.keys for action, binding in ACTIONS.items())


def test_an_entry_replaces_the_defaults_and_an_empty_list_unbinds(keymap_of):
    keymap = keymap_of(
        '\ufeff{\r\n// mine\r\n"TUI.editor.cursorLeft": "Alt+H", "app.exit": [],\r\n}'
    )
    assert keymap.warnings == []
    assert keymap.keys("tui.editor.cursorLeft") == ("alt+h",)
    assert keymap.label("app.exit") == ""
    assert keymap.matches("ctrl+f", "Ctrl+F")


def test_older_ids_are_read_and_the_current_one_wins(keymap_of):
    keymap = keymap_of(
        {"selectUp": "alt+k", "treeEditLabel": "f2", "fork": "f4", "app.session.fork": "f5"}
    )
    assert keymap.keys("tui.select.up") == ("alt+k",)
    assert keymap.keys("app.tree.editLabel") == ("f2",)
    assert keymap.keys("app.session.fork") == ("f5",)
    assert '"fork" repeats "app.session.fork"' in keymap.warnings[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"tui.input.sumbit": "f2"}, 'Did you mean "tui.input.submit"?'),
        ({"tui.input.submit": "ctrl-s"}, 'cannot have the key "ctrl-s": write one key'),
        ({"tui.input.submit": "hyper+s"}, "the modifiers are"),
        ({"tui.input.submit": "s"}, "it types a character"),
        ({"tui.input.submit": ""}, "write one key"),
        ({"tui.input.submit": None}, "takes a key, a list of keys"),
        ({"tui.input.submit": ["f2"] * 99}, "more than 32 keys"),
        ('{"tui.input.submit": "f2"', "is not valid JSON"),
        ("[]", "must hold one JSON object"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_default(keymap_of, content, words):
    keymap = keymap_of(content)
    (warning,) = keymap.warnings
    assert "keybindings.json" in warning and words in warning
    assert keymap.keys("tui.input.submit") == ("enter",)


def test_a_key_goes_to_the_users_entry_and_an_action_left_without_one_is_reported(keymap_of):
    keymap = keymap_of({"tui.editor.cursorUp": ["up", "ctrl+p"], "app.session.new": "ctrl+b"})
    (warning,) = keymap.warnings
    assert '"tui.editor.cursorUp" and "app.model.cycleForward"' in warning
    assert keymap.keys("app.model.cycleForward") == ()
    assert keymap.keys("tui.editor.cursorLeft") == ("left",)
    assert keymap.keys("app.session.togglePath") == ("ctrl+p",)  # another screen


def test_two_entries_with_one_key_are_reported(keymap_of):
    keymap = keymap_of({"app.session.new": "f2", "app.session.fork": ["f2", "f4"]})
    assert len(keymap.warnings) == 1
    assert keymap.keys("app.session.fork") == ("f4",)


def test_reloading_forgets_what_was_removed(keymap_of, agent_dir):
    keymap = keymap_of({"app.exit": "f10", "oops": "f2"})
    (agent_dir / "keybindings.json").unlink()
    keymap.reload()
    assert (keymap.keys("app.exit"), keymap.warnings) == (("ctrl+d",), [])


def test_a_hint_names_a_key_that_the_terminal_can_send(monkeypatch):
    assert Keymap().label("tui.input.newLine") == "ctrl+j"
    monkeypatch.setenv("TERM", "xterm-kitty")
    assert Keymap().label("tui.input.newLine") == "shift+enter"
    monkeypatch.setenv("TMUX", "1")
    assert Keymap().label("tui.input.newLine") == "ctrl+j"


def test_an_extension_gets_only_a_free_key():
    problem = Keymap().shortcut_problem
    assert problem("ctrl+alt+t") is None
    assert problem("ctrl+n") is None  # a picker's key
    assert "app.model.select" in problem("Ctrl+L")
    assert "not a key" in problem("banana")


def test_the_manual_lists_every_action_as_it_is():
    rows = re.findall(r"(?m)^\| `(\S+)` \| (.*) \| (.*) \|$", (ROOT / "docs/keys.md").read_text())
    listed = {action: (tuple(re.findall("`(.+?)`", keys)), words) for action, keys, words in rows}
    assert listed == ACTIONS
