"""Decides when the transcript is drawn."""

import asyncio
import time
from collections.abc import Callable

FRAME_SECONDS = 1 / 30
_BUSY_FRAME_SECONDS = 1 / 6
_BUSY_SHARE = 0.5
"""Of the processor. Output that costs this much arrives faster than anyone can read it."""


class FramePace:
    """A timer for frames, which come less often while drawing them would hold up the work."""

    def __init__(self, draw: Callable[[], object]) -> None:
        """`draw` must lead to a call of `drawing`."""
        self._draw = draw
        self._timer: asyncio.TimerHandle | None = None
        self._can_wait = False
        self._drawn_at = 0.0

    def request(self, *, can_wait: bool) -> None:
        """What the user has asked for cannot wait, and neither does the first of some changes."""
        if self._timer:
            self._can_wait &= can_wait
        else:
            wait = self._drawn_at + FRAME_SECONDS - time.monotonic()
            self._can_wait = can_wait and wait > 0
            self._check_in(wait)

    def drawing(self) -> None:
        self.cancel()
        self._drawn_at = time.monotonic()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _check_in(self, seconds: float) -> None:
        now = time.monotonic(), time.process_time()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check, *now)

    def _check(self, since: float, used_before: float) -> None:
        now = time.monotonic()
        is_busy = time.process_time() - used_before > _BUSY_SHARE * (now - since)
        if self._can_wait and is_busy and now < self._drawn_at + _BUSY_FRAME_SECONDS:
            self._check_in(FRAME_SECONDS / 2)
        else:
            self._draw()
