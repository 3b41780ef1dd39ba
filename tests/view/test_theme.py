import json
import re
from pathlib import Path

import pytest

from omk.config.paths import bundled
from omk.errors import OmkError
from omk.view.theme import TOKENS, load_theme, theme_names

LINES = ("border", "borderAccent", "mdCodeBlockBorder", "mdQuoteBorder", "thinkingOff")
HAIRLINES = ("borderMuted", "mdHr")
INKS = [token for token in TOKENS if not token.endswith("Bg") and token not in LINES + HAIRLINES]
CODE = [token for token in INKS if token.startswith(("syntax", "toolDiff"))]
READABLE_ON = {
    "pageBg": INKS,
    "userMessageBg": ["userMessageText", "accent", "dim"],
    "customMessageBg": ["customMessageText", "customMessageLabel", "muted", "dim", "mdCode"],
    "selectedBg": ["text", "muted", "dim", "accent", "toolTitle", "success", "warning", "error"],
    "addedBg": CODE,
    "removedBg": CODE,
    **{
        f"tool{state}Bg": ["text", "toolOutput", "error"]
        for state in ("Pending", "Success", "Error")
    },
    **{f"{name}Bg": ["text"] for name in ("addedWord", "removedWord", "selection", "match")},
}


def contrast(theme, one, other):
    """As WCAG 2 defines it."""

    def luminance(token):
        parts = [byte / 255 for byte in bytes.fromhex(theme.hex(token)[1:])]
        r, g, b = (x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in parts)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b

    low, high = sorted(map(luminance, (one, other)))
    return (high + 0.05) / (low + 0.05)


@pytest.mark.parametrize("name", theme_names())
def test_every_built_in_theme_is_readable(name):
    theme = load_theme(name)
    wanted = [(ink, ground, 4.5) for ground, inks in READABLE_ON.items() for ink in inks]
    wanted += [(line, "pageBg", 2.5) for line in LINES] + [(x, "pageBg", 1.3) for x in HAIRLINES]
    found = {(a, b): round(contrast(theme, a, b), 2) for a, b, _ in wanted}
    assert {(a, b): found[a, b] for a, b, least in wanted if found[a, b] < least} == {}
    assert theme.dark == ("light" not in name)


@pytest.fixture
def write(tmp_path):
    def write(change=str, **colors):
        data = json.loads((bundled("themes") / "dark.json").read_text()) | {"name": "Mine"}
        data["vars"] |= {"brand": "sea", "sea": "#0088ff", "loop": "loop"}
        data["colors"] = {k: v for k, v in (data["colors"] | colors).items() if v is not None}
        (path := tmp_path / "file.json").write_bytes(change(json.dumps(data, indent=2)).encode())
        return [path]

    return write


@pytest.mark.parametrize("value", ["#0088FF", "#08f", " #0088ff ", "brand", "Brand "])
def test_ways_to_write_a_colour(write, value):
    assert load_theme("mine", write(accent=value)).hex("accent") == "#0088ff"


def test_palette_numbers_and_the_terminals_own_colour(write):
    theme = load_theme("Mine", write(accent=39, muted="39", text=""))
    assert theme.style("accent").color.number == theme.style("muted").color.number == 39
    assert theme.style("text").color is None
    assert contrast(theme, "text", "pageBg") > 7


def test_a_file_as_an_editor_saves_it(write):
    def saved(text):
        return "\ufeff// mine\r\n" + text.replace('"\n  }', '",\n  }').replace("\n", "\r\n")

    assert load_theme("Mine", write(saved, accent="sea")).hex("accent") == "#0088ff"


@pytest.mark.parametrize(
    ("colors", "message"),
    [
        ({"accent": "teal-ish"}, "\"accent\" is 'teal-ish'. Use"),
        ({"accent": 256}, '"accent" is 256'),
        ({"accent": "loop"}, "leads to itself"),
        ({"accent": [1]}, "colors"),
        ({"mdCode": None, "mdcode": "sea"}, 'Is "mdcode" meant to be "mdCode"?'),
    ],
)
def test_a_mistake_names_the_file_and_the_key(write, colors, message):
    with pytest.raises(OmkError, match=rf"file\.json: .*{re.escape(message)}"):
        load_theme("Mine", write(**colors))


def test_a_saved_change_is_picked_up_and_a_bad_save_is_reported_once(write):
    theme = load_theme("Mine", write())
    assert theme.reloaded() is None
    write(lambda text: text[:50])
    with pytest.raises(OmkError, match="not valid JSON"):
        theme.reloaded()
    assert theme.reloaded() is None
    write(accent="sea")
    assert theme.reloaded().hex("accent") == "#0088ff"


def test_names_aliases_and_the_default(write, monkeypatch):
    assert load_theme().name == load_theme("night-city").name == "omk-control-grid-dark"
    monkeypatch.setenv("COLORFGBG", "0;15")
    assert load_theme().name == "omk-control-light"
    with pytest.raises(OmkError, match=r"no theme \"nope\"\. Choose from: .*Mine.*dark"):
        load_theme("nope", write())


def test_the_manual_names_every_theme_and_token():
    manual = (Path(__file__).parents[2] / "docs" / "app.md").read_text()
    assert [word for word in (*theme_names(), *TOKENS) if f"`{word}`" not in manual] == []
