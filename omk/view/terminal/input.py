"""Reads the terminal on the event loop, for the full-screen app and the inline mode."""

import asyncio
import codecs
import os
from collections.abc import Callable, Iterable

from omk.view.editor.keystrokes import InputEvent, KeyReader

_READ_SIZE = 65536


class TerminalInput:
    """A reader that turns the bytes of a terminal into keys, pastes and reports.

    An ESC that nothing follows for `escape_seconds` is the Escape key.
    """

    def __init__(
        self,
        descriptor: int,
        on_input: Callable[[InputEvent], None],
        on_hangup: Callable[[], object],
        escape_seconds: float,
    ) -> None:
        self._descriptor = descriptor
        self._on_input = on_input
        self._on_hangup = on_hangup
        self._escape_seconds = escape_seconds
        self._loop = asyncio.get_running_loop()
        self._keys = KeyReader()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._escape_timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self._loop.add_reader(self._descriptor, self._read)

    def decode(self, data: bytes) -> list[InputEvent]:
        """The events in bytes from the terminal. One that is cut off comes with the next bytes."""
        if self._escape_timer:
            self._escape_timer.cancel()
        self._escape_timer = self._loop.call_later(self._escape_seconds, self._on_pause)
        return self._keys.feed(self._decoder.decode(data))

    def stop(self) -> None:
        self._loop.remove_reader(self._descriptor)

    def _read(self) -> None:
        try:
            data = os.read(self._descriptor, _READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._deliver(self.decode(data))
            return
        if self._escape_timer:
            self._escape_timer.cancel()
        self.stop()
        self._on_hangup()

    def _on_pause(self) -> None:
        self._deliver(self._keys.flush())

    def _deliver(self, events: Iterable[InputEvent]) -> None:
        for event in events:
            self._on_input(event)
