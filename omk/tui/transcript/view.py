"""Draws the rows of a transcript that are in sight, and turns keys and the mouse into moves."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from textual import events
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.timer import Timer
from textual.widget import Widget

from omk.tui.transcript.pace import FRAME_SECONDS, FramePace
from omk.tui.transcript.paint import LEFT, RIGHT, StripPainter, line_states, with_badge
from omk.view.text.rows import Run
from omk.view.theme import Theme
from omk.view.transcript.links import AGENT_LINK, LinkTarget, file_link, style_at, with_path_links
from omk.view.transcript.model import Transcript
from omk.view.transcript.search import TranscriptSearch
from omk.view.transcript.selection import Point, Selection, line_at, offset_at, word_at
from omk.view.transcript.viewport import START, Position, PositionedRow, Viewport

if TYPE_CHECKING:
    from omk.tui.transcript.search_bar import SearchBar

_WHEEL_ROWS = 3


class TranscriptView(Widget):
    """The widget that shows the transcript. It must have no border or padding.

    `copy` is called with the source text of a finished selection.
    """

    ALLOW_SELECT = False  # Textual's own selection would copy wrapped rows and margins
    DEFAULT_CSS = "TranscriptView { height: 1fr; }"

    def __init__(
        self,
        transcript: Transcript,
        theme: Theme,
        *,
        copy: Callable[[str], object] | None = None,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self.transcript = transcript
        self._theme = theme
        self._copy = copy
        self._viewport = Viewport(transcript)
        self.on_open: Callable[[LinkTarget], None] = lambda _: None
        """Called with the file or sub-agent that the user wants to see."""
        self.bottom_key: Callable[[], str] = str
        self._painter = StripPainter(theme, self._linked)
        self._seen = transcript.arrivals
        self._badge_width = 0
        self._opening: Timer | None = None
        self._loads = transcript.loads
        self._rows: list[PositionedRow] = []
        self._pace = FramePace(lambda: self.call_next(self._draw))
        self._selection: Selection | None = None
        self._pressed: Point | None = None
        self._pointer = Offset()
        self._dragging: Timer | None = None
        self._on_bar = False
        self._search: SearchBar | None = None
        self._focused_before: Widget | None = None

    @property
    def following(self) -> bool:
        return self._viewport.top is None

    @property
    def searching(self) -> bool:
        return self._search is not None

    def on_mount(self) -> None:
        self.transcript.on_change = lambda: self._request_frame(can_wait=True)
        self._loads = self.transcript.loads
        self.call_next(self._draw)

    def on_unmount(self) -> None:
        self.transcript.on_change = lambda: None
        self._pace.cancel()

    def set_theme(self, theme: Theme) -> None:
        self._theme = theme
        self._painter = StripPainter(theme, self._linked)
        if self._search:
            self._search.set_theme(theme)
        self.refresh()

    def scroll_rows(self, by: int) -> None:
        self._viewport.scroll(by)
        self._request_frame()

    def page_up(self) -> None:
        self.scroll_rows(-max(self._viewport.height - 2, 1))

    def page_down(self) -> None:
        self.scroll_rows(max(self._viewport.height - 2, 1))

    def top(self) -> None:
        self._go(START)

    def bottom(self) -> None:
        self._viewport.marked = None
        self._go(None)

    def previous_prompt(self) -> None:
        self._viewport.to_prompt(-1)
        self._request_frame()

    def next_prompt(self) -> None:
        self._viewport.to_prompt(1)
        self._request_frame()

    def previous_call(self) -> None:
        self._viewport.mark(-1)
        self._request_frame()

    def next_call(self) -> None:
        self._viewport.mark(1)
        self._request_frame()

    def fold(self, index: int | None = None) -> None:
        """Open or fold an item: by default the marked one, or else the last one in sight."""
        self._viewport.fold(index)
        self._selection = None
        self._request_frame()

    def open_marked(self) -> None:
        """Open the file or sub-agent of the marked item, or else of the last one in sight."""
        rows = self._viewport.rows()
        marked = [x for x in rows if x[0].item == self._viewport.marked]
        for position, row in marked or reversed(rows):
            for _, style in self._linked(row.runs):
                if target := self._target(position, style):
                    self.on_open(target)
                    return

    def search(self) -> None:
        from omk.tui.transcript.search_bar import SearchBar

        if self._search:
            self._search.on_mount()
            return
        self._focused_before = self.screen.focused
        finder = TranscriptSearch(self._viewport)
        self._search = SearchBar(finder, self._theme, self._request_frame, self._close_search)
        self.mount(self._search)
        self._request_frame()

    def dismiss(self) -> bool:
        """End the search, the selection and the mark. Whether there was any."""
        anything = bool(self._search or self._selection or self._viewport.marked is not None)
        self._selection = self._viewport.marked = None
        self._close_search()
        return anything

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.size != (self._painter.width, len(self._painter.strips)):
            self._compose_frame()
        # Textual's own cache is by line number, so it would restyle every row that has scrolled.
        strips = self._painter.strips[crop.y : crop.bottom]
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, self.styles.background) for strip in strips]
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(_WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button != 1 or not self._rows:
            return
        if self._opening:
            self._opening.stop()
        self._selection = None
        self._pointer = event.offset
        self._on_bar = not self.following and event.x == self.size.width - 1
        self._pressed = self._point()
        self.capture_mouse()
        if self._on_bar:
            self._drag()
        else:
            self._request_frame()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if not event.button:  # it was released where this widget could not see it
            self.on_mouse_up()
        elif self._pressed and event.offset != self._pointer:
            self._pointer = event.offset
            # The timer scrolls on while the pointer rests at an edge.
            self._dragging = self._dragging or self.set_interval(2 * FRAME_SECONDS, self._drag)
            self._drag()

    def on_mouse_up(self) -> None:
        if self._pressed is None:
            return
        if self._dragging:
            self._dragging.stop()
        if self._dragging or self._on_bar:
            self.suppress_click()
            self._copy_selection()
        self._pressed = self._dragging = None
        self.release_mouse()

    def on_click(self, event: events.Click) -> None:
        if event.button != 1 or event.y >= len(self._rows) or self._selection:
            return
        position, row = self._rows[event.y]
        item = self.transcript.items[position.item]
        target = self._target(position, style_at(self._linked(row.runs), event.x - LEFT))
        on_last_row = event.y == len(self._rows) - 1
        if on_last_row and 0 < self._viewport.width + LEFT - event.x <= self._badge_width:
            self.bottom()
        elif target and event.chain == 1:
            # A second click may follow, which copies the path instead.
            wait = self.app.CLICK_CHAIN_TIME_THRESHOLD
            self._opening = self.set_timer(wait, lambda: self.on_open(target))
        elif not target and item.folds_at(position.piece, position.row):
            self.fold(position.item)
        elif event.chain > 1:
            point = Point(position, offset_at(row, event.x - LEFT))
            word = word_at(point, row) if event.chain == 2 else line_at(position, self._viewport)
            self._selection = word
            self._copy_selection()

    def _linked(self, runs: Sequence[Run]) -> Sequence[Run]:
        return with_path_links(runs, self.transcript.cwd)

    def _target(self, position: Position, style: str) -> LinkTarget | None:
        if link := file_link(style):
            return link
        return self.transcript.items[position.item].agent if AGENT_LINK in style else None

    def _point(self) -> Point:
        x, y = self._pointer
        position, row = self._rows[min(max(y, 0), len(self._rows) - 1)]
        return Point(position, len(row.text) if y >= len(self._rows) else offset_at(row, x - LEFT))

    def _drag(self) -> None:
        y = self._pointer.y
        last = self._viewport.height - 1
        if self._on_bar:
            self._viewport.jump(y / max(last, 1))
        elif self._pressed and self._rows:
            above = y < 0 or (y == 0 == self.region.y and self._pressed.position > self._rows[0][0])
            if above or y > last:
                self._viewport.scroll(y - 1 if above else y - last)
                self._rows = self._viewport.rows()
            self._selection = Selection.between(self._pressed, self._point())
        self._request_frame()

    def _copy_selection(self) -> None:
        if self._selection and self._copy and (text := self._selection.text(self._viewport)):
            self._copy(text)
        self._request_frame()

    def _go(self, top: Position | None) -> None:
        self._viewport.top = top
        self._request_frame()

    def _close_search(self) -> None:
        if search := self._search:
            self._search = None
            search.finder.stop()
            if search.has_focus_within:
                self.screen.set_focus(self._focused_before)
            search.remove()
        self._request_frame()

    def _request_frame(self, *, can_wait: bool = False) -> None:
        if self._loads != self.transcript.loads:
            self._loads = self.transcript.loads
            self._rows = []
            self._viewport.top = None
            self.dismiss()
            self.on_mouse_up()
        if self.is_mounted:
            self._pace.request(can_wait=can_wait)

    def _draw(self) -> None:
        self._pace.drawing()
        if changed := self._compose_frame():
            self.refresh(Region(0, changed[0], self.size.width, changed[-1] - changed[0] + 1))

    def _compose_frame(self) -> list[int]:
        """The lines that now look different."""
        if not (size := self.size):
            return []
        viewport = self._viewport
        if size.width != self._painter.width:
            self._selection = None
        viewport.width, viewport.height = (
            size.width - LEFT - RIGHT,
            size.height - (1 if self.searching else 0),
        )
        self._rows = viewport.rows()
        finder = self._search.finder if self._search else None
        lines = line_states(self._rows, viewport, self._selection, finder, not self.app.no_color)
        self._badge_width = 0
        if self.following:
            self._seen = self.transcript.arrivals
        elif lines and self._seen != self.transcript.arrivals:
            words = " · ".join(filter(None, ["↓ new output", self.bottom_key()]))
            self._badge_width = len(words) + 2
            lines = with_badge(lines, (f" {words} ", "bold accent reverse"), viewport.width)
        return self._painter.paint(lines, size)
