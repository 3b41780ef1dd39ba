"""The copies service. `omk.api.services.copies` says what each call does."""

import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from omk.api import Context, Extension
from omk.api.services.copies import (
    Copies,
    Copy,
    CopyUnavailable,
    KeptCopy,
    WorkingCopy,
    current_seal,
    sealed,
)
from omk.api.services.snapshots import Applied, Snapshots

from .settings import WorkspaceSettings

if TYPE_CHECKING:
    from .copy import PreparedCopy
    from .manager import CopyManager


class CopyService(Copies):
    """Stands in for the manager, which is loaded with the first copy."""

    def __init__(self, omk: Extension, settings: WorkspaceSettings) -> None:
        self._omk = omk
        self._settings = settings
        self._manager: CopyManager | None = None
        self._on_workers: list[Copy] = []

    def snapshots(self) -> Snapshots:
        if (snapshots := self._omk.service(Snapshots)) is None:
            raise CopyUnavailable("There are no copies: the checkpoints extension did not load.")
        return snapshots

    async def current(self, ctx: Context) -> str:
        copy = self.containing(ctx.cwd)
        return await (copy.snapshot() if copy else self.snapshots().current())

    @contextlib.asynccontextmanager
    async def prepare(
        self, snapshot: str, ctx: Context, *, ignored_files: bool = False
    ) -> AsyncIterator[Copy]:
        with self._as_sealed_as(ctx):
            copy = await self._loaded().open_for_checks(snapshot, ctx, ignored_files)
        try:
            yield copy
        finally:
            try:
                await copy.end_processes()
            finally:
                copy.release()

    async def create(
        self, name: str, snapshot: str, ctx: Context, *, disposable: bool = False
    ) -> WorkingCopy:
        with self._as_sealed_as(ctx):
            return await self._loaded().create(name, snapshot, ctx, disposable)

    async def end_processes(self, copy: Copy) -> None:
        if prepared := self.prepared_at(copy.path):
            await prepared.end_processes()

    async def reopen(self, id: str, ctx: Context) -> WorkingCopy | None:
        with self._as_sealed_as(ctx):
            return await self._loaded().reopen(id)

    async def kept(self, ctx: Context) -> list[KeptCopy]:
        return await self._loaded().kept(ctx)

    def containing(self, path: Path) -> Copy | None:
        on_workers = (copy for copy in self._on_workers if path.is_relative_to(copy.path))
        return self.prepared_at(path) or next(on_workers, None)

    def track(self, copy: Copy) -> Callable[[], None]:
        self._on_workers.append(copy)
        return lambda: self._on_workers.remove(copy)

    def prepared_at(self, path: Path) -> "PreparedCopy | None":
        """The copy on this machine that a path lies in."""
        return self._manager.containing(path) if self._manager else None

    async def apply(
        self, old: str, new: str, ctx: Context, *, expect: str | None = None
    ) -> Applied:
        from .applying import apply_guarded, install_added

        if (copy := self.containing(ctx.cwd)) and copy.remote:
            raise CopyUnavailable("Nothing can be merged into a copy that is on a worker.")
        snapshots, target = self.snapshots(), self.prepared_at(ctx.cwd)
        applied = await apply_guarded(snapshots, target, old, new, expect, ctx)
        await install_added(snapshots, target, applied, self._settings.setup_timeout, ctx)
        return applied

    async def shut_down(self) -> None:
        if self._manager:
            await self._manager.shut_down()

    def _as_sealed_as(self, ctx: Context) -> contextlib.AbstractContextManager[None]:
        """An agent in a sealed copy must not get out of it through a sub-agent's."""
        own = self.prepared_at(ctx.cwd)
        return sealed(own.view.seal.terms if own and own.view.seal else current_seal())

    def _loaded(self) -> "CopyManager":
        from .manager import CopyManager

        self._manager = self._manager or CopyManager(self.snapshots(), self._settings)
        return self._manager
