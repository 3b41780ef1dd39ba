"""Holds the open dialogs, shows the first of them and passes input to it."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from textual import events
from textual.geometry import Offset
from textual.widget import Widget

from omk.tui.canvas import Canvas
from omk.view.rows import Row
from omk.view.theme import Theme

if TYPE_CHECKING:
    from omk.tui.dialogs.dialog import Dialog

T = TypeVar("T")

PAUSE_SECONDS = 0.8
"""A dialog waits for this much of a pause in typing, so that a stray key cannot answer it."""
_WHEEL_ROWS = 3


class DialogBox(Canvas):
    def __init__(self, theme: Theme, room: Callable[[], int], changed: Callable[[], None]) -> None:
        super().__init__(theme, self._lay_out, "dialog")
        self._room, self._changed = room, changed
        self._open: list[Dialog[Any]] = []
        self.typed_at = 0.0

    @property
    def current(self) -> "Dialog[Any] | None":
        return next((dialog for dialog in self._open if not dialog.answer.done()), None)

    @property
    def widgets(self) -> list[Widget]:
        return [dialog.widget for dialog in self._open if dialog.widget]

    async def ask(self, dialog: "Dialog[T]", timeout: float | None = None) -> T | None:
        dialog.deadline = None if timeout is None else monotonic() + timeout
        while (wait := self.typed_at + PAUSE_SECONDS - monotonic()) > 0:
            if dialog.deadline is not None and dialog.deadline < monotonic():
                return None
            await asyncio.sleep(min(wait, 0.05))
        nested = self.current is not None and self.current.busy
        self._open.insert(0 if nested else len(self._open), dialog)
        self._changed()
        try:
            left = None if dialog.deadline is None else dialog.deadline - monotonic()
            await asyncio.wait([dialog.answer], timeout=left)
            return dialog.answer.result() if dialog.answer.done() else None
        finally:
            self._open.remove(dialog)
            self._changed()

    def give(self, deliver: "Callable[[Dialog[Any]], object]") -> None:
        """A dialog runs its owner's code. If that fails, it is the owner who hears of it."""
        if dialog := self.current:
            try:
                deliver(dialog)
            except Exception as error:
                if not dialog.answer.done():
                    dialog.answer.set_exception(error)

    def update(self) -> None:
        super().update()
        self.call_after_refresh(self._place_cursor)

    def on_click(self, event: events.Click) -> None:
        self.give(lambda dialog: dialog.click(event.x - 2, event.y - dialog.body_top))
        self.update()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(_WHEEL_ROWS, event.y)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(-_WHEEL_ROWS, event.y)

    def _wheel(self, rows: int, y: int) -> None:
        self.give(lambda dialog: dialog.wheel(rows, y - dialog.body_top))
        self.update()

    def _place_cursor(self) -> None:
        """An input method opens its window at the terminal's cursor."""
        if (dialog := self.current) and dialog.cursor:
            x, y = dialog.cursor
            self.app.cursor_position = self.region.offset + Offset(x + 2, y + dialog.body_top)

    def _lay_out(self, width: int) -> list[Row]:
        rows: list[Row] = []
        self.give(lambda dialog: rows.extend(dialog.rows(max(width, 12), self._room())))
        return rows
