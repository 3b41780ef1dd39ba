"""A window on a document of any length, inside a dialog."""

from itertools import islice
from pathlib import Path

from omk.api.ui import Document
from omk.config.keys import Keymap
from omk.view.text.rows import TextRow
from omk.view.transcript.model import Transcript
from omk.view.transcript.viewport import START, Position, Viewport

TO_THE_END = 1 << 40


class Pager:
    """A scrolling view of a document, which lays out only the rows in sight."""

    def __init__(self, document: Document) -> None:
        page = Transcript(Path())
        if document.text:
            page.show("", document)
        self._viewport = Viewport(page)
        self._viewport.top = START
        self._last: Position | None = None
        self._stays_at_end = False
        self.more = self.scrolls = False
        """Whether rows lie below those last drawn, and whether any are out of sight."""

    @property
    def height(self) -> int:
        return self._viewport.height

    @property
    def position(self) -> str:
        """How far the reader has come. Empty if the whole document is in sight."""
        if self.more and self._last:
            return f"{min(self._viewport.fraction(self._last), 0.99):.0%} ↓"
        return "end" if self.scrolls else ""

    def rows(self, width: int, height: int) -> list[TextRow]:
        viewport = self._viewport
        viewport.width, viewport.height = width, height
        if not (positioned := viewport.rows()):
            return []
        self._last = positioned[-1][0]
        self.more = viewport.top is not None
        above = len(list(islice(viewport.backward(positioned[0][0]), 2))) > 1
        self.scrolls = self.more or above
        # Unlike a transcript, a document keeps its top row when the window shrinks,
        # unless the reader has asked for its end.
        if not self._stays_at_end:
            viewport.top = positioned[0][0]
        return [row for _, row in positioned]

    def press(self, key: str, keymap: Keymap) -> bool:
        """False if the key is not one that scrolls."""
        page = max(self.height - 1, 1)
        steps = {
            "tui.select.up": -1,
            "tui.select.down": 1,
            "tui.select.pageUp": -page,
            "tui.select.pageDown": page,
            "home": -TO_THE_END,
            "end": TO_THE_END,
        }
        if name := keymap.find(key, steps):
            self.scroll(steps[name])
        return name is not None

    def scroll(self, rows: int) -> None:
        """TO_THE_END either way jumps to that end."""
        self._stays_at_end = rows >= TO_THE_END
        if abs(rows) >= TO_THE_END:
            self._viewport.top = None if rows > 0 else START
        else:
            self._viewport.scroll(rows)
