"""A window on a document of any length. Only the pieces in sight are laid out."""

from omk.api.ui import Document
from omk.view.lines import document_pieces
from omk.view.pieces import rows_of
from omk.view.rows import Row

FAR = 1 << 40


class Pager:
    def __init__(self, document: Document) -> None:
        self._pieces = document_pieces(document) if document.text else []
        self._piece = self._row = 0
        self._width, self.height = 80, 1
        self._seen = 0
        self.more = False
        """Whether there are rows below those last drawn."""

    @property
    def scrolls(self) -> bool:
        return self.more or bool(self._piece or self._row)

    @property
    def place(self) -> str:
        """Nothing, if the whole document is in sight."""
        if not self.more:
            return "end" if self.scrolls else ""
        return f"{min(self._seen / len(self._pieces), 0.99):.0%} ↓" if self._seen else "↓"

    def rows(self, width: int, height: int) -> list[Row]:
        self._width, self.height = width, height
        rows = self._from_here()
        if len(rows) < height and (self._piece or self._row):
            self._move(len(rows) - height)
            rows = self._from_here()
        self.more = len(rows) > height
        return rows[:height]

    def scroll(self, rows: int) -> None:
        """FAR either way jumps to that end."""
        if abs(rows) >= FAR:
            self._piece, self._row = (len(self._pieces) if rows > 0 else 0), 0
        else:
            self._move(rows)

    def _from_here(self) -> list[Row]:
        self._move(0)
        rows: list[Row] = []
        for index in range(self._piece, len(self._pieces)):
            rows += self._rows(index)[self._row if index == self._piece else 0 :]
            self._seen = index
            if len(rows) > self.height:
                break
        return rows

    def _move(self, rows: int) -> None:
        self._row += rows
        while self._row < 0 and self._piece:
            self._piece -= 1
            self._row += len(self._rows(self._piece))
        while self._piece < len(self._pieces) and self._row >= len(self._rows(self._piece)):
            self._row -= len(self._rows(self._piece))
            self._piece += 1
        self._row = max(self._row, 0) if self._piece < len(self._pieces) else 0

    def _rows(self, index: int) -> list[Row]:
        return rows_of(self._pieces[index], self._width)
