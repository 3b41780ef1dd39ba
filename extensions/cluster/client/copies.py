"""The `Copies` service over again, with each new copy on a worker."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from omk.api import Context
from omk.api.services.cluster import WorkerLost
from omk.api.services.copies import Copies, Copy, KeptCopy, WorkingCopy
from omk.api.services.snapshots import Applied, Snapshots

from .copy import CopyEnvironment, RemoteCopy
from .pool import WorkerPool

_MAX_TRIES = 3


class RemoteCopies(Copies):
    """Opens copies on workers. What concerns the user's own files it leaves to `local`."""

    def __init__(
        self,
        local: Copies,
        snapshots: Snapshots,
        connect: Callable[[Context], Awaitable[tuple[WorkerPool, CopyEnvironment]]],
    ) -> None:
        self._local = local
        self._snapshots = snapshots
        self._connect = connect
        self._working: dict[str, RemoteCopy] = {}

    @contextlib.asynccontextmanager
    async def prepare(
        self, snapshot: str, ctx: Context, *, ignored_files: bool = False
    ) -> AsyncIterator[Copy]:
        if (await self._snapshots.exchange()).has_ignored_files(snapshot):  # those never travel
            async with self._local.prepare(snapshot, ctx, ignored_files=ignored_files) as here:
                yield here
            return
        copy = await self._open(None, snapshot, ctx, ignored_files=ignored_files)
        try:
            yield copy
        finally:
            await copy.discard()

    async def create(
        self, name: str, snapshot: str, ctx: Context, *, disposable: bool = False
    ) -> WorkingCopy:
        if (await self._snapshots.exchange()).has_ignored_files(snapshot):
            return await self._local.create(name, snapshot, ctx, disposable=disposable)
        copy = await self._open(name, snapshot, ctx, ignored_files=False)
        self._working = {id: x for id, x in self._working.items() if x.is_open or x.kept}
        self._working[copy.id] = copy
        return copy

    async def end_processes(self, copy: Copy) -> None:
        if isinstance(copy, RemoteCopy):
            await copy.end_processes()
        else:
            await self._local.end_processes(copy)

    async def reopen(self, id: str, ctx: Context) -> WorkingCopy | None:
        return self._working.get(id) or await self._local.reopen(id, ctx)

    async def kept(self, ctx: Context) -> list[KeptCopy]:
        return [*await self._local.kept(ctx), *(x.kept for x in self._working.values() if x.kept)]

    async def current(self, ctx: Context) -> str:
        return await self._local.current(ctx)

    def containing(self, path: Path) -> Copy | None:
        return self._local.containing(path)

    def track(self, copy: Copy) -> Callable[[], None]:
        return self._local.track(copy)

    async def apply(
        self, old: str, new: str, ctx: Context, *, expect: str | None = None
    ) -> Applied:
        return await self._local.apply(old, new, ctx, expect=expect)

    async def close_all(self) -> list[KeptCopy]:
        """Bring home the work of the copies that are still open."""
        unfinished = [copy for copy in self._working.values() if copy.is_open]
        await asyncio.gather(*(copy.close() for copy in unfinished), return_exceptions=True)
        return [copy.kept for copy in unfinished if copy.kept]

    async def _open(
        self, name: str | None, snapshot: str, ctx: Context, *, ignored_files: bool
    ) -> RemoteCopy:
        """Nothing has been paid for yet, so a worker that is lost meanwhile is just replaced."""
        tries = 0
        while True:
            pool, environment = await self._connect(ctx)
            copy = RemoteCopy(environment, pool, await pool.acquire(), snapshot, ctx)
            try:
                await copy.open(name, ignored_files=ignored_files)
                return copy
            except BaseException as error:
                await copy.discard()
                tries += 1
                if not isinstance(error, WorkerLost) or tries == _MAX_TRIES:
                    raise
