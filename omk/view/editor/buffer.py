"""Text with a cursor and a selection, and readline's ways to change it, with undo."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Literal

from rich.cells import split_graphemes

from omk.system.patterns import lazy_pattern
from omk.system.text import printable

_MAX_UNDO_STEPS = 200
_MAX_KILLS = 30
_MAX_CLUSTER_LENGTH = 64
_WORD_AFTER = lazy_pattern(r"\s*(?:\w+|[^\w\s]+)?")
_FLAG = lazy_pattern("[\U0001f1e6-\U0001f1ff]{2}")
_SELECTING = {
    "shift+left": "cursorLeft",
    "shift+right": "cursorRight",
    "ctrl+shift+left": "cursorWordLeft",
    "ctrl+shift+right": "cursorWordRight",
    "shift+home": "cursorLineStart",
    "shift+end": "cursorLineEnd",
}

AtomFinder = Callable[[str], Iterable[tuple[int, int]]]


def cleaned(text: str) -> str:
    """Text from outside, with line feeds for line ends and no other control but the tab."""
    return printable(re.sub("\r\n?", "\n", text))


def clusters(text: str) -> list[str]:
    """What a reader takes for characters: a letter with its accents, a whole emoji, a flag."""
    if text.isascii():
        return list(text)
    found: list[str] = []
    # To Rich a tab has no width, which would make it a part of the character before.
    for start, end, _ in split_graphemes(text.replace("\t", " "))[0]:
        if found and _FLAG.fullmatch(found[-1] + text[start:end]):
            found[-1] += text[start:end]
        else:
            found.append(text[start:end])
    return found


class Buffer:
    """Editable text with a cursor, a selection, a kill ring and undo.

    `atoms` finds the spans that are moved over and deleted as one character.
    """

    def __init__(self, text: str = "", atoms: AtomFinder = lambda _: ()) -> None:
        self.text = text
        self.cursor = len(text)
        self.anchor: int | None = None
        """The other end of the selection."""
        self.kills: deque[str] = deque(maxlen=_MAX_KILLS)
        self.atoms = atoms
        self._undo: deque[tuple[str, int]] = deque(maxlen=_MAX_UNDO_STEPS)
        self._redo: list[tuple[str, int]] = []
        self._last = ""
        """The kind of the last step. Runs of one kind are undone, or cut, together."""
        self._step: Literal["none", "begun", "saved"] = "none"

    @property
    def selection(self) -> tuple[int, int]:
        other = self.cursor if self.anchor is None else self.anchor
        return min(other, self.cursor), max(other, self.cursor)

    def move(self, to: int, *, select: bool = False) -> None:
        self.anchor = (self.cursor if self.anchor is None else self.anchor) if select else None
        self.cursor = self._snap(to, to > self.cursor)
        self._last = ""

    def replace(self, start: int, end: int, text: str, kind: str = "") -> None:
        if self.text[start:end] != text:
            is_new_run = not kind or kind != self._last
            if self._step == "begun" or (self._step == "none" and is_new_run):
                self._undo.append((self.text, self.cursor))
            if self._step == "begun":
                self._step = "saved"
            self._redo.clear()
            self.text = self.text[:start] + text + self.text[end:]
        self.cursor = start + len(text)
        self.anchor = None
        self._last = kind

    def begin_step(self) -> None:
        """Until `end_step`, all changes are undone as one."""
        self._step = "begun"

    def end_step(self) -> None:
        self._step = "none"

    def insert(self, text: str) -> None:
        self.replace(*self.selection, text)

    def type(self, character: str) -> None:
        """Undo takes back a word at a time."""
        if character.isspace():
            self._last = ""
        self.replace(*self.selection, character, "type")

    def reset(self, text: str = "") -> None:
        """Begin anew, with nothing to undo."""
        self.text = text
        self.cursor = len(text)
        self.anchor = None
        self._last = ""
        self._undo.clear()
        self._redo.clear()

    def select_with(self, key: str) -> bool:
        if motion := _SELECTING.get(key):
            self.move(self._target(motion), select=True)
        return motion is not None

    def jump(self, character: str, forward: bool) -> None:
        text = self.text
        at = self.cursor
        found = text.find(character, at + 1) if forward else text.rfind(character, 0, at)
        self.move(found if found >= 0 else at)

    def perform(self, action: str) -> bool:
        """Do a `tui.editor.` action that needs no layout. False if it is not one."""
        name = action.removeprefix("tui.editor.")
        start, end = self.selection
        if name in _MOTIONS:
            self.move(self._target(name))
        elif name.startswith("deleteChar"):
            if start == end:
                start, end = sorted((start, self._target(_DELETIONS[name])))
            self.replace(start, end, "", "delete")
        elif name in _DELETIONS:
            self._kill(_DELETIONS[name])
        elif name in ("yank", "yankPop"):
            self._yank(older=name == "yankPop")
        elif name in ("undo", "redo"):
            source, sink = (self._undo, self._redo) if name == "undo" else (self._redo, self._undo)
            if self._step == "saved":
                self._step = "begun"
            if source:
                sink.append((self.text, self.cursor))
                self.text, self.cursor = source.pop()
            self.anchor = None
            self._last = ""
        else:
            return False
        return True

    def _target(self, motion: str) -> int:
        to = _MOTIONS[motion](self.text, self.cursor)
        return self._snap(to, to > self.cursor)

    def _snap(self, to: int, forward: bool) -> int:
        """The nearest place in that direction that is not inside a character or an atom."""
        text = self.text
        to = max(0, min(to, len(text)))
        for start, end in self.atoms(text):
            if start < to < end:
                return end if forward else start
        first = text.rfind("\n", 0, to) + 1
        line = text[first : to + _MAX_CLUSTER_LENGTH].partition("\n")[0]
        if line.isascii():
            return to
        sizes = map(len, clusters(line))
        edges = list(accumulate(sizes, initial=first))
        return min(x for x in edges if x >= to) if forward else max(x for x in edges if x <= to)

    def _kill(self, motion: str) -> None:
        start, end = self.selection
        if start == end:
            to = self._target(motion)
            if to == start and "Line" in motion:  # at the edge of a line, join it to the next
                to = self._target("cursorRight" if motion == "cursorLineEnd" else "cursorLeft")
            start, end = sorted((start, to))
        if cut := self.text[start:end]:
            if self._last == "kill":
                older = self.kills.pop()
                cut = cut + older if start < self.cursor else older + cut
            self.kills.append(cut)
            self.replace(start, end, "")
            self._last = "kill"

    def _yank(self, older: bool) -> None:
        if not self.kills or (older and self._last != "yank"):
            return
        start, end = self.selection
        if older:
            start = end - len(self.kills[-1])
            self.kills.rotate()
        self.replace(start, end, self.kills[-1])
        self._last = "yank"


def _word_after(text: str, at: int) -> int:
    match = _WORD_AFTER.match(text, at)
    return match.end() if match else at


_MOTIONS: dict[str, Callable[[str, int], int]] = {
    "cursorLeft": lambda _, at: at - 1,
    "cursorRight": lambda _, at: at + 1,
    "cursorWordLeft": lambda text, at: at - _word_after(text[:at][::-1], 0),
    "cursorWordRight": _word_after,
    "cursorLineStart": lambda text, at: text.rfind("\n", 0, at) + 1,
    "cursorLineEnd": lambda text, at: (text + "\n").find("\n", at),
}
_DELETIONS = {
    "deleteCharBackward": "cursorLeft",
    "deleteCharForward": "cursorRight",
    "deleteWordBackward": "cursorWordLeft",
    "deleteWordForward": "cursorWordRight",
    "deleteToLineStart": "cursorLineStart",
    "deleteToLineEnd": "cursorLineEnd",
}
BUFFER_ACTIONS = tuple(
    f"tui.editor.{name}" for name in (*_MOTIONS, *_DELETIONS, "yank", "yankPop", "undo", "redo")
)


def is_text(character: str | None) -> bool:
    """Whether a key's character belongs in the text. Joiners and odd spaces do."""
    return bool(character) and character not in ("\n", "\t") and printable(character or "") != ""
