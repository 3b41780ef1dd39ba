"""Turns rows, with what is laid over them, into Textual's strips."""

from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from omk.view.rows import Row, restyle, width_of
from omk.view.theme import Theme

LEFT = 1
RIGHT = 2
"""The margins. The last cell is for the scroll bar."""
BLANK = Row([])

Mark = tuple[int, int, str]
"""A style over some characters of a row."""


class Look(NamedTuple):
    """All that decides how one line of the screen looks."""

    row: Row = BLANK
    marks: tuple[Mark, ...] = ()
    chosen: bool = False
    bar: bool = False


class Painter:
    def __init__(self, theme: Theme) -> None:
        self._theme = theme
        self._page = Style(color=theme.foreground, bgcolor=theme.background)
        self._styles: dict[tuple[str, str], Style] = {}

    def strip(self, look: Look, width: int) -> Strip:
        row, room = look.row, width - LEFT - RIGHT
        runs = row.runs
        for start, end, style in look.marks:
            runs = restyle(runs, start, end, style)
        fill = f"{row.fill} on:selectedBg" if look.chosen else row.fill
        segments = [Segment(text, self._style(fill, style)) for text, style in runs if text]
        if (spare := room - width_of(runs)) < 0:
            segments = Segment.adjust_line_length(segments, max(room, 0))
        elif spare:
            segments.append(Segment(" " * spare, self._style(fill, "")))
        edge = self._style("", "accent")
        left = Segment("▎", edge) if look.chosen else Segment(" ", self._page)
        right = Segment(" ▐", edge) if look.bar else Segment("  ", self._page)
        return Strip([left, *Segment.simplify(segments), right], max(width, LEFT + RIGHT))

    def _style(self, fill: str, spec: str) -> Style:
        if (style := self._styles.get((fill, spec))) is None:
            style = self._styles[fill, spec] = self._page + self._theme.style(f"{fill} {spec}")
        return style
