"""Themes in OMK's JSON format: finding, checking and reloading them, and their colours."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from rich.color import Color
from rich.color_triplet import ColorTriplet
from rich.style import Style

from omk.config.files.jsonfile import convert, read_json
from omk.config.paths import bundled, short_path
from omk.errors import OmkError
from omk.system.wording import closest

DEFAULT = "omk-control-grid-dark"
DEFAULT_LIGHT = "omk-control-light"

# fmt: off
TOKENS = (
    "accent", "border", "borderAccent", "borderMuted", "success", "error", "warning", "muted",
    "dim", "text", "thinkingText",
    "selectedBg", "userMessageBg", "customMessageBg", "toolPendingBg", "toolSuccessBg",
    "toolErrorBg",
    "userMessageText", "customMessageText", "customMessageLabel", "toolTitle", "toolOutput",
    "toolDiffAdded", "toolDiffRemoved", "toolDiffContext",
    "mdHeading", "mdLink", "mdLinkUrl", "mdCode", "mdCodeBlock", "mdCodeBlockBorder", "mdQuote",
    "mdQuoteBorder", "mdHr", "mdListBullet",
    "syntaxComment", "syntaxKeyword", "syntaxFunction", "syntaxVariable", "syntaxString",
    "syntaxNumber", "syntaxType", "syntaxOperator", "syntaxPunctuation",
    "thinkingOff", "thinkingMinimal", "thinkingLow", "thinkingMedium", "thinkingHigh",
    "thinkingXhigh", "thinkingMax", "bashMode",
)
_ALIASES = {
    DEFAULT: (
        "control", "night-city", "night-city-ops", "neon-grid", "cyberpunk", "omk-control-dark",
    ),
    "omk-control-panel": ("control-panel", "omk-control-ansi", "g0dm0d3"),
    "gruvbox-dark": ("gruvbox",),
}
# fmt: on
_TINTS = {
    "addedBg": ("toolDiffAdded", 0.09),
    "addedWordBg": ("toolDiffAdded", 0.24),
    "removedBg": ("toolDiffRemoved", 0.11),
    "removedWordBg": ("toolDiffRemoved", 0.30),
    "selectionBg": ("accent", 0.28),
    "matchBg": ("warning", 0.28),
}
"""Backgrounds that the format lacks: so much of a token mixed into the page."""
LINK = "link:"
"""A style word that begins so makes a link. The address follows, and then `#` and a line."""
_ATTRIBUTES = frozenset({"bold", "italic", "underline", "strike", "reverse"})

ColorValue = str | int


class _ThemeFile(Struct):
    """The JSON of a theme file."""

    colors: dict[str, ColorValue]
    vars: dict[str, ColorValue] = {}
    export: dict[str, ColorValue] = {}


class Theme:
    """The colours of one theme file. Raises OmkError if the file is not a theme."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        self._stamp = _file_stamp(path)
        file = convert(read_json(path), _ThemeFile, path)
        try:
            colors = _token_colors(file)
            export = {key: _color(key, value, file.vars) for key, value in file.export.items()}
        except ValueError as error:
            raise OmkError(f"{short_path(path)}: {error}") from None
        page = export.get("pageBg") or _guess_page(colors)
        self.dark = _brightness(page) < 0.5
        ink = colors["text"] or Color.parse("#e4e4e4" if self.dark else "#1c1c1c")
        self._colors = colors | {"special": colors["customMessageLabel"], "pageBg": page}
        self._fallbacks = ink, page
        self.foreground = ink.get_truecolor().hex
        self.background = page.get_truecolor().hex
        for key, token in (("cardBg", "userMessageBg"), ("infoBg", "customMessageBg")):
            self._colors[key] = export.get(key) or colors[token]
        self.card_bg = self.hex("cardBg")
        self.info_bg = self.hex("infoBg")
        for key, (token, share) in _TINTS.items():
            self._colors[key] = _mix(page, colors[token] or ink, share)
        self._styles: dict[str, Style] = {}
        self._page_styles: dict[tuple[str, str], Style] = {}

    def hex(self, token: str) -> str:
        """`#rrggbb` for a token or a tone, also where the theme leaves it to the terminal."""
        return (self._colors[token] or self._fallbacks[token.endswith("Bg")]).get_truecolor().hex

    def style(self, spec: str) -> Style:
        """The style for words such as `bold accent on:selectedBg`. Later words win."""
        if (style := self._styles.get(spec)) is None:
            style = self._styles[spec] = Style.chain(Style(), *map(self._word, spec.split()))
        return style

    def on_page(self, fill: str, spec: str) -> Style:
        """The style of a run in a row with this fill, over the page's own colours."""
        if (style := self._page_styles.get((fill, spec))) is None:
            page = Style(color=self.foreground, bgcolor=self.background)
            style = self._page_styles[fill, spec] = page + self.style(f"{fill} {spec}")
        return style

    def _word(self, word: str) -> Style:
        if word in _ATTRIBUTES:
            return Style.parse(word)
        if word.startswith(LINK):
            return Style(link=word.removeprefix(LINK).partition("#")[0] or None)
        if not word.startswith("on:"):
            return Style(color=self._colors[word])
        color = self._colors[word[3:]]
        # The page needs no painting, and in the terminal's own scrollback it would be a stripe.
        return Style(bgcolor=None if color == self._colors["pageBg"] else color)

    def reloaded(self) -> "Theme | None":
        """The theme anew if its file was saved since the last call. A bad save raises once."""
        stamp = _file_stamp(self.path)
        if stamp is None or stamp == self._stamp:  # editors remove a file briefly to save it
            return None
        self._stamp = stamp
        return Theme(self.name, self.path)


def load_theme(name: str | None = None, files: Iterable[Path] = ()) -> Theme:
    """The theme of that name among `files` and the built-in ones. Raises OmkError."""
    known = _catalogue(files)
    wanted = (name or default_name()).lower()
    names = {alias: real for real, aliases in _ALIASES.items() for alias in aliases}
    names |= {"system": default_name()} | {real.lower(): real for real in known}
    if wanted not in names:
        raise OmkError(f'There is no theme "{name}". Choose from: {", ".join(sorted(known))}.')
    return Theme(names[wanted], known[names[wanted]])


def theme_names(files: Iterable[Path] = ()) -> list[str]:
    return sorted(_catalogue(files), key=str.lower)


def default_name() -> str:
    """The default theme, or its light twin if the terminal says that its background is light."""
    background = os.environ.get("COLORFGBG", "").rpartition(";")[2]
    return DEFAULT_LIGHT if background in ("7", "15") else DEFAULT


def _catalogue(files: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in files:
        found.setdefault(_declared_name(path), path)
    for path in bundled("themes").glob("*.json"):
        found.setdefault(path.stem, path)
    return found


def _declared_name(path: Path) -> str:
    try:
        data = read_json(path)
    except OmkError:  # listed under its file's name, so that choosing it shows what is wrong
        return path.stem
    name = data.get("name") if isinstance(data, dict) else None
    return name if isinstance(name, str) and name.isprintable() and name else path.stem


def _token_colors(file: _ThemeFile) -> dict[str, Color | None]:
    if "thinkingXhigh" in file.colors:
        file.colors.setdefault("thinkingMax", file.colors["thinkingXhigh"])
    required = [token for token in TOKENS if token != "thinkingMax"]
    if missing := [token for token in required if token not in file.colors]:
        strays = [key for key in file.colors if key not in TOKENS]
        close = closest(missing[0], strays)
        hint = f' Is "{close}" meant to be "{missing[0]}"?' if close else ""
        raise ValueError(f'"colors" lacks {", ".join(missing)}.{hint}')
    return {token: _color(token, file.colors[token], file.vars) for token in TOKENS}


def _color(key: str, value: ColorValue, variables: dict[str, ColorValue]) -> Color | None:
    seen: set[str] = set()
    while isinstance(value, str) and (name := _variable(value, variables)) is not None:
        if name in seen:
            raise ValueError(f'"{key}" leads to "{name}" in "vars", which leads to itself.')
        seen.add(name)
        value = variables[name]
    if isinstance(value, str) and re.fullmatch("[0-9]{1,3}", value := value.strip()):
        value = int(value)
    if value == "":
        return None
    if isinstance(value, int) and 0 <= value <= 255:
        return Color.from_ansi(value)
    if isinstance(value, str) and re.fullmatch("#([0-9a-fA-F]{3}){1,2}", value):
        return Color.parse(re.sub(r"(\w)", r"\1\1", value) if len(value) == 4 else value)
    raise ValueError(
        f'"{key}" is {value!r}. Use "#rrggbb", a number from 0 to 255, "" or a name from "vars".'
    )


def _variable(name: str, variables: dict[str, ColorValue]) -> str | None:
    """The variable of that name, or else the only one that differs in letter case alone."""
    if name in variables:
        return name
    alike = [other for other in variables if other.lower() == name.strip().lower()]
    return alike[0] if len(alike) == 1 else None


def _guess_page(colors: dict[str, Color | None]) -> Color:
    """A page just beyond the theme's own message background, or else opposite to its text."""
    black, white = Color.parse("#000000"), Color.parse("#ffffff")
    if card := colors["userMessageBg"]:
        return _mix(card, black if _brightness(card) < 0.5 else white, 0.55)
    ink = colors["text"] or colors["accent"] or white
    return Color.parse("#121212") if _brightness(ink) > 0.45 else white


def _brightness(color: Color) -> float:
    red, green, blue = color.get_truecolor().normalized
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _mix(base: Color, added: Color, share: float) -> Color:
    pairs = zip(base.get_truecolor(), added.get_truecolor(), strict=True)
    return Color.from_triplet(ColorTriplet(*(round(a + (b - a) * share) for a, b in pairs)))


def _file_stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
