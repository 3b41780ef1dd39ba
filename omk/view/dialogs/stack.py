"""The open dialogs. The first is shown and gets the input; the others wait their turn."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from omk.system.notifier import Notifier
from omk.view.text.rows import TextRow

if TYPE_CHECKING:
    from omk.view.dialogs.dialog import Dialog

T = TypeVar("T")

PAUSE_SECONDS = 0.8
"""A dialog waits for this much of a pause in typing, so that a stray key cannot answer it."""
_ENTER_SECONDS = 3.0


class DialogStack:
    """The queue of open dialogs. `changed` is called when one opens or closes."""

    def __init__(self, changed: Callable[[], None], add_to_draft: Callable[[str], None]) -> None:
        self.changed = changed
        self.moved = Notifier[()]()
        """A dialog has opened or closed."""
        self._add_to_draft = add_to_draft
        self._enter_until = 0.0
        self.open: list[Dialog[Any]] = []
        self._held_at = 0.0
        self.typed_at = 0.0
        """When the user last typed into a message that is still unsent, by `monotonic`."""

    @property
    def current(self) -> "Dialog[Any] | None":
        return next((dialog for dialog in self.open if not dialog.answer.done()), None)

    async def ask(self, dialog: "Dialog[T]", timeout: float | None = None) -> T | None:
        dialog.deadline = None if timeout is None else monotonic() + timeout
        while (wait := max(self.typed_at, self._held_at) + PAUSE_SECONDS - monotonic()) > 0:
            if dialog.deadline is not None and dialog.deadline < monotonic():
                return None
            await asyncio.sleep(min(wait, 0.05))
        dialog.changed = lambda: self.changed()
        current = self.current
        displaces = current is not None and current.gives_way and dialog.asks and not current.busy
        if self.typed_at or displaces:  # the next key was meant for something else
            dialog.interrupt(self._add_to_draft)
        nested = displaces or (current is not None and current.busy)
        self.open.insert(0 if nested else len(self.open), dialog)
        try:
            self.changed()
            self.moved.notify()
            left = None if dialog.deadline is None else dialog.deadline - monotonic()
            await asyncio.wait([dialog.answer], timeout=left)
            return dialog.answer.result() if dialog.answer.done() else None
        finally:
            dialog.finish(None)
            self.open.remove(dialog)
            if dialog.fills_screen:
                self._held_at = 0.0
            if dialog.enter_may_follow:
                self._enter_until = monotonic() + _ENTER_SECONDS
            self.changed()
            self.moved.notify()

    def hold_back(self) -> None:
        """The user is pressing keys in a screen of their own, so a question waits for a pause."""
        self._held_at = monotonic()

    def expect_stray_key(self) -> None:
        """The user has just come from another screen, so Enter must not answer a question."""
        if (dialog := self.current) and dialog.asks:
            dialog.interrupt(self._add_to_draft)

    def typed_unseen(self) -> None:
        """The user is typing a message, and has not yet seen the dialog that may be open."""
        self.typed_at = monotonic()
        if dialog := self.current:
            dialog.interrupt(self._add_to_draft)

    def swallows_enter(self, is_enter: bool) -> bool:
        """Call it for every key. True for the Enter of "y, Enter", which must do nothing more."""
        expected = monotonic() < self._enter_until or any(x.enter_may_follow for x in self.open)
        self._enter_until = 0.0
        for dialog in self.open:
            dialog.enter_may_follow = False
        return expected and is_enter

    def dispatch(self, deliver: "Callable[[Dialog[Any]], object]") -> None:
        """Call `deliver` with the current dialog. An error goes to whoever awaits its answer."""
        if dialog := self.current:
            try:
                deliver(dialog)
            except Exception as error:
                if not dialog.answer.done():
                    dialog.answer.set_exception(error)

    def rows(self, width: int, height: int) -> list[TextRow]:
        rows: list[TextRow] = []
        self.dispatch(lambda dialog: rows.extend(dialog.rows(max(width, 12), height)))
        return rows
