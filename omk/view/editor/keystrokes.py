"""Decodes what a terminal sends into keys and pastes, for both interactive front ends.

It reads plain keys, xterm's modified keys and the kitty protocol. The parsers of Textual and
prompt-toolkit each lose some of these: Alt with Enter or a symbol, and long IME commits.
"""

import re
import time
from typing import NamedTuple

from omk.config.keys import spell
from omk.system.patterns import lazy_pattern

MAX_PASTE = 16 * 1024**2
"""Characters."""
_PASTE_SILENCE = 5.0
"""Seconds after which a paste whose end was lost stops swallowing keys."""
_MAX_SEQUENCE = 8192
_PASTE_START = "\x1b[200~"
_PASTE_END = "\x1b[201~"

_SEQUENCE = lazy_pattern(
    r"\x1b(?:\[M...|\[\[[A-E]|\[(?![M\[])[0-?]*+[ -/]*+[@-~]|O[@-~]"
    r"|(?:\]\d|P[>!\d]|_G)[^\x07\x1b]*+(?:\x07|\x1b\\))",
    re.DOTALL,
)
_UNFINISHED = lazy_pattern(
    r"\x1b(?:\[M.{0,2}|\[\[|\[[0-?]*+[ -/]*+|[O\]P_]|(?:\]\d|P[>!\d]|_G)[^\x07\x1b]*+\x1b?)?\Z",
    re.DOTALL,
)
_KEY = lazy_pattern(r"\x1b[\[O]((?:[\d:]{0,30};){0,2}[\d:]*)([u~A-FHMPQSZ]|(?<=O)R)")
_CONTROLS = {9: "tab", 13: "enter", 27: "escape", 8: "backspace", 127: "backspace", 32: "space"}
# fmt: off
_BY_LETTER = {
    "A": "up", "B": "down", "C": "right", "D": "left", "E": "clear", "F": "end", "H": "home",
    "M": "enter", "P": "f1", "Q": "f2", "R": "f3", "S": "f4", "Z": "tab",
}
_BY_NUMBER = {
    1: "home", 2: "insert", 3: "delete", 4: "end", 5: "pageup", 6: "pagedown", 7: "home", 8: "end",
    11: "f1", 12: "f2", 13: "f3", 14: "f4", 15: "f5", 17: "f6", 18: "f7", 19: "f8", 20: "f9",
    21: "f10", 23: "f11", 24: "f12",
}
_KEYPAD = dict(enumerate((
    *"0123456789./*-+", "enter", "=", ",", "left", "right", "up", "down", "pageup", "pagedown",
    "home", "end", "insert", "delete", "clear",
), 57399))
# fmt: on
_BITS = {"shift": 1, "alt": 2, "ctrl": 4, "super": 8}
_CAPS_LOCK = 64


class Key(NamedTuple):
    """A key press."""

    key: str
    """As the keymap spells it."""
    text: str = ""
    """What it types. For ESC CR, which may stand for Shift+Enter, a line feed."""


class Paste(NamedTuple):
    """Text that the terminal has marked as pasted."""

    text: str


class Report(NamedTuple):
    """Input that is not a key: the mouse, a change of focus, or the answer to a query."""

    sequence: str


InputEvent = Key | Paste | Report


def typed(character: str) -> Key:
    if character == " ":
        return Key("space", " ")
    return Key(f"shift+{character.lower()}" if character.isupper() else character, character)


class KeyReader:
    """An incremental parser of terminal input.

    It keeps an unfinished sequence for the next feed.
    """

    def __init__(self) -> None:
        self._held = ""
        self._paste: list[str] | None = None
        self._pasted = 0
        self._last_input_at = 0.0

    def feed(self, text: str) -> list[InputEvent]:
        inputs: list[InputEvent] = []
        now = time.monotonic()
        if self._paste is not None and now - self._last_input_at > _PASTE_SILENCE:
            inputs.append(Paste("".join(self._paste) + self._held))
            self._paste = None
            self._held = ""
        self._last_input_at = now
        text = self._held + text
        self._held = ""
        at = 0
        while at < len(text):
            step = self._read if self._paste is None else self._read_paste
            at = step(text, at, inputs)
        return inputs

    def flush(self) -> list[InputEvent]:
        """Call it when input has paused: an ESC that nothing followed is the Escape key."""
        if self._paste is not None or len(self._held.lstrip("\x1b")) > 1:
            return []  # a slow link has split a sequence
        held = self._held
        self._held = ""
        escapes = [Key("escape")] * held.count("\x1b")
        return [*escapes[1:], _plain(held[-1], "alt")] if held.strip("\x1b") else [*escapes]

    def _read(self, text: str, at: int, inputs: list[InputEvent]) -> int:
        if text[at] != "\x1b":
            inputs.append(_plain(text[at]))
            return at + 1
        start = at + 1 if text.startswith("\x1b\x1b", at) else at
        if match := _SEQUENCE.match(text, start):
            found = [] if match[0] == _PASTE_START else _decode(match[0])
            if start > at:  # some terminals send Alt+Up as ESC and then Up
                arrow = re.fullmatch(r"\x1b[\[O]([A-D])", match[0])
                found = [Key(f"alt+{_BY_LETTER[arrow[1]]}")] if arrow else [Key("escape"), *found]
            if match[0] == _PASTE_START:
                self._paste = []
                self._pasted = 0
            inputs += found
            return match.end()
        if _UNFINISHED.match(text, start) and len(text) - at < _MAX_SEQUENCE:
            self._held = text[at:]
            return len(text)
        if start > at:
            inputs.append(Key("escape"))
            return start
        inputs.append(_plain(text[at + 1], "alt"))
        return at + 2

    def _read_paste(self, text: str, at: int, inputs: list[InputEvent]) -> int:
        assert self._paste is not None
        end = text.find(_PASTE_END, at)
        stop = end if end >= 0 else max(at, len(text) - len(_PASTE_END) + 1)
        if self._pasted <= MAX_PASTE:  # enough is kept for the editor to see that it is too much
            self._paste.append(text[at:stop])
            self._pasted += stop - at
        if end < 0:
            self._held = text[stop:]
            return len(text)
        inputs.append(Paste("".join(self._paste)))
        self._paste = None
        return end + len(_PASTE_END)


def _plain(character: str, *held: str) -> Key:
    code = ord(character)
    if code == 13 and held:
        return Key("alt+enter", "\n")
    if code in _CONTROLS and (held or code != 32):
        return Key(spell(held, _CONTROLS[code]))
    if code < 32:
        return Key(spell([*held, "ctrl"], chr(code + 64).lower()))
    if not held:
        return typed(character)
    return Key(spell([*held, "shift"] if character.isupper() else held, character.lower()))


def _decode(sequence: str) -> list[InputEvent]:
    if sequence.startswith("\x1b[["):  # the Linux console's F1 to F5
        return [Key(f"f{ord(sequence[3]) - 64}")]
    match = _KEY.fullmatch(sequence)
    if not match or (match[2] == "M" and sequence != "\x1bOM"):
        return [Report(sequence)]
    final = match[2]
    codes, state, text = (
        [int(number[:8] or 0) for number in field.split(":")]
        for field in [*match[1].split(";"), "", ""][:3]
    )
    if state[1:] == [3]:  # a release
        return []
    bits = max(state[0] - 1, 0)
    if final == "Z":  # Shift+Tab has a letter of its own
        bits |= _BITS["shift"]
    if final == "~" and codes[0] == 27:  # xterm's form names the character after Shift has acted
        symbol = 32 < text[0] < 127 and not chr(text[0]).isalpha()
        return _character(text[0], bits & ~_BITS["shift"] if symbol else bits)
    if final != "u":
        name = _BY_NUMBER.get(codes[0]) if final == "~" else _BY_LETTER[final]
        return [Key(spell(_modifiers(bits), name))] if name else []
    characters = [chr(code) for code in text if 32 <= code <= 0x10FFFF and code != 127]
    if characters and not bits & (_BITS["ctrl"] | _BITS["super"]):
        return [*map(typed, characters)]
    # With a Cyrillic or Greek layout, the third code is the key's place on a Latin one.
    is_shortcut = bits & (_BITS["alt"] | _BITS["ctrl"] | _BITS["super"])
    if is_shortcut and codes[0] > 127 and len(codes) > 2:
        return _character(codes[2], bits)
    return _character(codes[0], bits)


def _character(code: int, bits: int) -> list[InputEvent]:
    name = _CONTROLS.get(code) or _KEYPAD.get(code)
    if name is None:
        if not 32 < code <= 0x10FFFF or 57344 <= code <= 63743:  # Shift itself, a media key
            return []
        name = chr(code)
    modifiers = _modifiers(bits)
    if modifiers in ([], ["shift"]):
        if name == "backspace":
            return [Key(name)]
        if name == "space":
            return [typed(" ")]
        if len(name) == 1:
            upper = bool(modifiers) != bool(bits & _CAPS_LOCK)
            return [typed(name.upper() if upper else name)]
    return [Key(spell(modifiers, name.lower()))]


def _modifiers(bits: int) -> list[str]:
    return [name for name, bit in _BITS.items() if bits & bit]
