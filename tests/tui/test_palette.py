import pytest
from rich.color import Color

from omk.tui.palette import nearest
from omk.view.theme import load_theme, theme_names


@pytest.mark.parametrize("name", theme_names())
def test_backgrounds_that_mean_something_stay_apart_from_the_page(name):
    theme = load_theme(name)
    page = nearest(Color.parse(theme.background))
    for token in ("userMessageBg", "selectedBg", "selectionBg", "matchBg", "addedWordBg"):
        assert nearest(Color.parse(theme.hex(token))) != page, token


def test_a_terminal_with_256_colours_gets_the_nearest(terminal, configured):
    app = terminal(env={"TERM": "xterm-256color", "COLORTERM": None})
    app.wait_for("OMK//CONTROL")
    page = nearest(Color.parse(load_theme().background)).number
    assert f"48;5;{page}m".encode() in app.raw and b"48;2;" not in app.raw
