"""A selection of rows, and the source text that it stands for."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from omk.system.patterns import lazy_pattern
from omk.view.text.rows import TextRow, cells, fit
from omk.view.transcript.viewport import Position, Viewport

_WORD = lazy_pattern(r"[\w./~@:+%=#?&-]*[\w/]")
END_OF_ROW = 1 << 60


class Point(NamedTuple):
    """A character of a row in the transcript."""

    position: Position
    offset: int
    """A character of the row as it is drawn, margins included."""


class Selection(NamedTuple):
    """The characters from `start` up to, but not including, `end`."""

    start: Point
    end: Point

    @classmethod
    def between(cls, one: Point, other: Point) -> "Selection":
        """Both characters are included, whichever way the mouse went."""
        start, last = sorted((one, other))
        return cls(start, Point(last.position, last.offset + 1))

    def on(self, position: Position, row: TextRow) -> tuple[int, int] | None:
        """The selected characters of a row. Margins are never among them."""
        if not self.start.position <= position <= self.end.position:
            return None
        start = self.start.offset if position == self.start.position else 0
        end = self.end.offset if position == self.end.position else END_OF_ROW
        first, last = row.gutter, row.gutter + row.end - row.start
        return min(max(start, first), last), min(max(end, first), last)

    def text(self, viewport: Viewport) -> str:
        """Lines are unwrapped. A whole line gives its source: Markdown as written, tabs as tabs."""
        lines = list(self._lines(viewport))
        # Borders at the ends are left out, unless one is needed to close a fence.
        if not sum(bool(row.frame and text) for row, text in lines[1:-1]) % 2:
            lines = [x for i, x in enumerate(lines) if not x[0].frame or 0 < i < len(lines) - 1]
        copied = "".join(text if row.joins else f"\n{text}" for row, text in lines).strip("\n")
        return copied or "\n".join(row.line for row, _ in lines if row.source == "").strip("\n")

    def _lines(self, viewport: Viewport) -> Iterator[tuple[TextRow, str]]:
        """The first row of each line, and what is selected of the line."""
        rows = takewhile(lambda x: x[0] <= self.end.position, viewport.forward(self.start.position))
        opening: TextRow | None = None
        for position, row in rows:
            first, last = (x - row.gutter + row.start for x in self.on(position, row) or (0, 0))
            if opening is None:
                opening = row
                start = first
            if row.last or position == self.end.position:
                # A line that is cut short on the screen is copied whole.
                end = len(row.line) if row.last and last == row.end and last > start else last
                whole = start == 0 and end == len(row.line) and row.source is not None
                yield opening, (row.source or "") if whole else row.line[start:end]
                opening = None


def offset_at(row: TextRow, cell: int) -> int:
    """The character that is drawn in a cell."""
    text = row.text
    if cell <= 0 or not text:
        return 0
    offset = fit(text, 0, cell)
    return offset - 1 if cells(text[:offset]) > cell else offset


def word_at(point: Point, row: TextRow) -> Selection | None:
    """A word, with what makes it a path or an address."""
    for word in _WORD.finditer(row.text, row.gutter):
        if word.start() <= point.offset < word.end():
            return Selection(Point(point.position, word.start()), Point(point.position, word.end()))
    return None


def line_at(position: Position, viewport: Viewport) -> Selection:
    first = next((at for at, row in viewport.backward(position) if row.first), position)
    last = next((at for at, row in viewport.forward(position) if row.last), position)
    return Selection(Point(first, 0), Point(last, END_OF_ROW))
