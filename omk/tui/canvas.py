"""A widget that shows rows which something else lays out. No markup parser ever sees them."""

from collections.abc import Callable

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from omk.view.text.rows import TextRow
from omk.view.theme import Theme


class Canvas(Widget):
    """A widget that is as high as the rows from `draw`.

    `draw` is called with the width, and called again by `update`.
    """

    ALLOW_SELECT = False
    DEFAULT_CSS = "Canvas { height: auto; }"

    def __init__(self, theme: Theme, draw: Callable[[int], list[TextRow]], id: str) -> None:
        super().__init__(id=id)
        self.draw = draw
        self._rows: list[TextRow] = []
        self._width = 0
        self.set_theme(theme)

    def set_theme(self, theme: Theme) -> None:
        self._style = theme.on_page
        self.refresh()

    @property
    def row_count(self) -> int:
        return len(self._rows)

    def update(self) -> None:
        """Repaints only the rows that have changed."""
        if not self._width:
            return
        before = self._rows
        self._rows = self.draw(self._width)
        if len(before) != len(self._rows):
            self.refresh(layout=True)
            return
        for y, (old, new) in enumerate(zip(before, self._rows, strict=True)):
            if old != new:
                self.refresh(Region(0, y, self._width, 1))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._rows_for(width))

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        rows = self._rows_for(width)
        if y >= len(rows):
            return Strip.blank(width, self._style("", ""))
        row = rows[y]
        segments = [Segment(text, self._style(row.fill, spec)) for text, spec in row.runs]
        return Strip(segments).adjust_cell_length(width, self._style(row.fill, ""))

    def _rows_for(self, width: int) -> list[TextRow]:
        if width != self._width:
            self._width, self._rows = width, self.draw(width)
        return self._rows
