"""Vim's keys among the editor's other features. tests/real/test_vim.py compares them with Vim."""

import pytest

FAMILY = "👨‍👩‍👧"


@pytest.fixture
async def vim(typist):
    typist.composer.session.settings.save("editorMode", "vim")
    return typist


def keys(typist, text):
    for index, part in enumerate(text.split("⎋")):
        if index:
            typist.press("escape")
        typist.type(part)
    return typist.shown


async def test_without_the_setting_escape_is_the_apps(typist):
    assert not typist.type("one").press("escape")
    assert typist.type("dd").shown == "onedd|" and "INSERT" not in typist.screen()[-1]


async def test_the_border_shows_the_mode_and_the_unfinished_command(vim):
    assert "INSERT" in vim.screen()[-1]
    keys(vim, "one two⎋2d")
    assert "NORMAL 2d" in vim.screen()[-1]
    assert vim.press("escape") and "NORMAL ─" in vim.screen()[-1]
    assert not vim.press("escape"), "with nothing to cancel, Escape stops the run"


async def test_a_change_with_its_typing_is_undone_and_redone_as_one(vim):
    assert keys(vim, "one two three⎋0wcwa b c⎋") == "one a b |c three"
    assert keys(vim, "w.") == "one a b c a b |c"
    assert keys(vim, "u") == "one a b c |three"
    assert keys(vim, "u") == "one |two three"
    vim.type("2").press("ctrl+r")
    assert vim.composer.text == "one a b c a b c"


async def test_enter_sends_and_the_next_message_begins_in_insert_mode(vim):
    keys(vim, "first⎋")
    vim.press("enter")
    assert [message[0] for message in vim.sent] == ["first"]
    assert keys(vim, "dd⎋k") == "firs|t", "k on the first line recalls the last prompt"
    assert keys(vim, "j") == "d|d"


async def test_a_slash_command_can_be_typed_in_normal_mode(vim):
    assert keys(vim, "⎋/he") == "/he|"


async def test_an_emoji_and_a_folded_paste_are_one_character_each(vim):
    pasted = "Line\n" * 50
    vim.type("a")
    vim.paste(pasted)
    vim.composer.insert(f"{FAMILY}b")
    keys(vim, "⎋gUU0lxp")
    assert vim.composer.text == f"A{FAMILY}{pasted}B"


async def test_a_key_right_after_escape_is_a_command(vim):
    vim.type("one two").press("alt+0")
    assert keys(vim, "dw") == "|two"


@pytest.mark.parametrize(
    ("key", "then", "shown"),
    [("alt+i", "X", "one twX|o"), ("alt+b", "x", "one |wo"), ("alt+d", "d", "|")],
)
async def test_so_is_one_whose_alt_key_has_an_action(vim, monkeypatch, key, then, shown):
    monkeypatch.setenv("TMUX", "yes")
    assert vim.type("one two").press(key)
    assert keys(vim, then) == shown


async def test_alt_keys_act_where_they_cannot_be_mistaken(vim, monkeypatch):
    monkeypatch.setenv("TMUX", "yes")
    assert not vim.press("alt+i")
    monkeypatch.delenv("TMUX")
    monkeypatch.setenv("TERM", "xterm-kitty")
    assert not vim.type("one").press("alt+i")


async def test_a_huge_count_is_bounded(vim):
    keys(vim, "word⎋yy99999999999999p")
    keys(vim, "ggyG9999p")
    assert 10_000 < len(vim.composer.text) < 100_000
