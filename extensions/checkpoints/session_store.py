"""A session's access to its project's store, which is opened at its first use."""

import asyncio
import contextlib
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omk.api import Context, OmkError
from omk.api.services.copies import copies_folder
from omk.api.services.snapshots import SnapshotsUnavailable

from .settings import CheckpointSettings

if TYPE_CHECKING:
    from .store.store import Store

IDLE_SECONDS = 120


class SessionStore:
    """Opens the store for a session, and keeps track of the writes to it that are under way."""

    ctx: Context
    """The top session's, from `session_start` on."""

    def __init__(self, settings: CheckpointSettings) -> None:
        self.settings = settings
        self.unavailable_reason = None if settings.enabled else "checkpoints.enabled is false."
        """Why there are no snapshots. Files that calls declare may be saved all the same."""
        self._store: Store | None = None
        self._session_file: Path | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._opening = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()

    def attach(self, ctx: Context) -> None:
        self.ctx = ctx

    async def open(self) -> "Store":
        """Raises SnapshotsUnavailable if checkpoints are turned off."""
        async with self._opening:
            self._store = self._store or await self._make_store()
        if (file := self.ctx.session.path) and file != self._session_file:
            self._session_file = file
            self._store.scope.leave_out(file)
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.rest)
        return self._store

    def start_write(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start work that neither Escape nor the exit may cut short."""
        task = asyncio.create_task(work)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        return task

    async def settle(self) -> None:
        """Wait until all such work has ended."""
        while pending := [task for task in self._writes if not task.done()]:
            await asyncio.wait(pending)

    def rest(self) -> None:
        """Give back the kernel's watches, of which a user has only so many, until the next use."""
        if self._idle:
            self._idle.cancel()
            self._idle = None
        if self._store:
            self._store.stop_watching()

    def warn(self, text: str) -> None:
        self.ctx.ui.notify(text, "warning")

    async def _make_store(self) -> "Store":
        from .store.scope import find_scope
        from .store.store import Store

        if not self.settings.enabled:
            raise SnapshotsUnavailable(self.unavailable_reason)
        scope = await find_scope(self.ctx.cwd)
        scope.leave_out(copies_folder())
        with contextlib.suppress(OmkError):  # an untrusted link, which is not followed
            scope.state = self.ctx.state_dir("worktrees", create=False).resolve().parent
        return Store(scope, self.settings, self.warn)
