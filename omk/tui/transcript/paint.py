"""Turns rows, with the selection, the matches and the scroll bar over them, into strips."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Size
from textual.strip import Strip

from omk.view.text.line import padded
from omk.view.text.rows import Run, Runs, restyle, width_of
from omk.view.theme import Theme
from omk.view.transcript.search import TranscriptSearch
from omk.view.transcript.selection import Selection
from omk.view.transcript.viewport import PositionedRow, Viewport

LEFT = 1
RIGHT = 2
"""The margins. The last cell is for the scroll bar."""
_COLOURLESS = "reverse", "bold underline"


class LineState(NamedTuple):
    """Everything that decides how one line of the screen looks."""

    runs: Runs = ()
    fill: str = ""
    marked: bool = False
    bar: bool = False


def line_states(
    rows: list[PositionedRow],
    viewport: Viewport,
    selection: Selection | None,
    finder: TranscriptSearch | None,
    coloured: bool,
) -> list[LineState]:
    selected, matched = ("text on:selectionBg", "text on:matchBg") if coloured else _COLOURLESS
    bar = range(0)
    if rows and viewport.top is not None:  # it shows only while the end is out of sight
        first, last = (int(viewport.fraction(rows[y][0]) * viewport.height) for y in (0, -1))
        bar = range(first, last + 1)
    found = []
    for y, (position, row) in enumerate(rows):
        runs = row.runs
        if finder:
            for start, end, current in finder.on(position, row):
                runs = restyle(runs, start, end, "bold warning reverse" if current else matched)
        if selection and (span := selection.on(position, row)):
            runs = restyle(runs, *span, selected)
        found.append(
            LineState(tuple(runs), row.fill, position == (viewport.marked, 0, 0), y in bar)
        )
    return found


def with_badge(lines: list[LineState], badge: Run, width: int) -> list[LineState]:
    """`badge` laid over the right end of the last line."""
    last = lines[-1]
    runs = (*padded(last.runs, max(width - width_of([badge]) - 1, 0)), (" ", ""), badge)
    return [*lines[:-1], LineState(runs, last.fill, last.marked, last.bar)]


class StripPainter:
    """A cache of the strips on screen, which builds only those of lines that changed."""

    def __init__(self, theme: Theme, link: Callable[[Runs], Sequence[Run]] = tuple) -> None:
        """`link` adds links to a line's runs. It may look at the disk."""
        self._add_links = link
        self.strips: list[Strip] = []
        self.width = 0
        self._states: list[LineState] = []
        self._style = theme.on_page
        self._page = self._style("", "")

    def paint(self, line_states: list[LineState], size: Size) -> list[int]:
        """Renew `strips`. Returns the lines that changed."""
        before = self._states if size.width == self.width else []
        self.width = size.width
        # Rows move up as text arrives, and their strips move with them.
        known = dict(zip(before, self.strips, strict=False))
        self._states = line_states + [LineState()] * (size.height - len(line_states))
        self.strips = [known.get(state) or self._strip(state) for state in self._states]
        return [y for y, state in enumerate(self._states) if y >= len(before) or before[y] != state]

    def _strip(self, state: LineState) -> Strip:
        room = max(self.width - LEFT - RIGHT, 0)
        fill = f"{state.fill} on:selectedBg" if state.marked else state.fill
        runs = self._add_links(state.runs)
        segments = [Segment(text, self._style(fill, style)) for text, style in runs if text]
        if (spare := room - width_of(state.runs)) < 0:
            segments = Segment.adjust_line_length(segments, room)
        elif spare:
            segments.append(Segment(" " * spare, self._style(fill, "")))
        edge = self._style("", "accent")
        left = Segment("▐", edge) if state.marked else Segment(" ", self._page)
        right = Segment(" ▐", self._style("", "border")) if state.bar else Segment("  ", self._page)
        return Strip(_merged([left, *segments, right]), room + LEFT + RIGHT)


def _merged(segments: list[Segment]) -> list[Segment]:
    """Each segment costs the terminal some 40 bytes, and a space has no colour worth sending."""
    merged = segments[:1]
    for segment in segments[1:]:
        text, style, _ = merged[-1]
        if segment.style is style or (
            segment.text.isspace() and _same_background(style, segment.style)
        ):
            merged[-1] = Segment(text + segment.text, style)
        else:
            merged.append(segment)
    return merged


@lru_cache(1024)
def _same_background(one: Style, other: Style) -> bool:
    """Whether a space looks the same in both."""
    lined = any(style.reverse or style.underline or style.strike for style in (one, other))
    return one.bgcolor == other.bgcolor and not lined
