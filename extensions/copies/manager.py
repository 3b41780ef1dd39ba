"""Hands out a project's copies, and cleans up after them."""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from omk.api import Context, GitError, OmkError, in_thread, short_path
from omk.api.services.copies import CopyUnavailable, KeptCopy, copies_folder
from omk.api.services.snapshots import SnapshotFolder, Snapshots, SnapshotsUnavailable

from .copy import PreparedCopy
from .files import on_disk
from .preparing.preparation import Preparation, shared_folders
from .preparing.setup import warn_if_skipped
from .running.mounts import MountSupport, probe
from .settings import WorkspaceSettings
from .slots import Slot, SlotPool, Work
from .working import AgentCopy

AnyCopy = TypeVar("AnyCopy", bound=PreparedCopy)


class CopyManager:
    """Knows the copies that this process has open."""

    def __init__(self, snapshots: Snapshots, settings: WorkspaceSettings) -> None:
        self._snapshots = snapshots
        self._settings = settings
        self._open: list[PreparedCopy] = []
        self._probed: dict[tuple[Path, ...], MountSupport] = {}
        self._recovering = asyncio.Lock()
        self._recovered = False
        self._root: Path | None = None

    def containing(self, path: Path) -> PreparedCopy | None:
        self._open = [copy for copy in self._open if copy.is_open]
        return next((copy for copy in self._open if path.is_relative_to(copy.path)), None)

    async def open_for_checks(self, snapshot: str, ctx: Context, ignored: bool) -> PreparedCopy:
        with _as_unavailable():
            if ignored:
                snapshot = await self._snapshots.with_ignored(snapshot)
            root, slot, folder = await self._acquire(ctx)
            copy = PreparedCopy(self._snapshots, root, slot, folder, self._cwd(root, ctx))
            return await self._prepare(copy, snapshot, ctx)

    async def create(self, name: str, snapshot: str, ctx: Context, disposable: bool) -> AgentCopy:
        with _as_unavailable():
            root, slot, folder = await self._acquire(ctx)
            # The slot will be used again, and an old id must not reopen that use.
            id = f"{slot.folder.name}-{os.urandom(4).hex()}"
            work = Work(id, name, snapshot, snapshot, self._cwd(root, ctx), disposable=disposable)
            copy = AgentCopy(self._snapshots, root, slot, folder, work)
            await self._prepare(copy, snapshot, ctx)
            copy.save()
            return copy

    async def reopen(self, id: str) -> AgentCopy | None:
        """Ids come from session files, which anyone may have written."""
        for open_copy in self._open:
            if isinstance(open_copy, AgentCopy) and open_copy.is_open and open_copy.id == id:
                return open_copy
        if not re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{8}", id):
            return None
        with _as_unavailable():
            async with self._recovering:
                slot = await (await self._pool()).lock_soon(id.partition("-")[0])
            if slot is None:
                return None
            work = slot.state.work
            if work is None or work.id != id or not slot.tree.is_dir():
                slot.release()
                return None
            copy = await self._with_work(slot, work)
            copy.save()
            if copy.view.seal:
                await copy.view.seal.prepare()
            if copy.view.mounted:
                await copy.view.containers.start()
            self._open.append(copy)
            return copy

    async def kept(self, ctx: Context) -> list[KeptCopy]:
        """A copy that a killed omk left is judged now, and given up if it holds no work."""
        found = []
        with _as_unavailable():
            async with self._recovering:
                for slot in (await self._pool()).free_slots():
                    work = slot.state.work
                    if work and work.kept and slot.tree.is_dir():
                        found.append(KeptCopy(work.id, work.name, slot.tree, work.kept))
                    elif work and (kept := await self._recover(slot, work, ctx)):
                        found.append(kept)
                    slot.release()
                self._recovered = True
        return found

    async def shut_down(self) -> None:
        for copy in list(self._open):
            if isinstance(copy, AgentCopy):
                await copy.close()
            await copy.end_processes()
            copy.release()
        if self._root:
            with contextlib.suppress(OSError):  # it only frees space
                await in_thread(SlotPool(self._root).trim)

    async def _pool(self) -> SlotPool:
        self._root = await self._snapshots.root()
        return SlotPool(self._root)

    async def _recover(self, slot: Slot, work: Work, ctx: Context) -> KeptCopy | None:
        copy = await self._with_work(slot, work)
        if not work.disposable:
            return await copy.close()
        try:
            kept = await copy.to_patch(ctx.state_dir("patches"))
        except OmkError:  # its snapshot has expired, and a later omk deletes the copy
            copy.release()
            return None
        if kept:
            ctx.ui.notify(f"{kept.message}.")
        return kept

    async def _acquire(self, ctx: Context) -> tuple[Path, Slot, SnapshotFolder]:
        if not self._recovered:
            await self.kept(ctx)
        slot = (await self._pool()).acquire()
        return await self._snapshots.root(), slot, await self._folder(slot)

    async def _with_work(self, slot: Slot, work: Work) -> AgentCopy:
        root = await self._snapshots.root()
        return AgentCopy(self._snapshots, root, slot, await self._folder(slot), work)

    async def _folder(self, slot: Slot) -> SnapshotFolder:
        try:
            return await self._snapshots.folder(slot.tree, slot.folder / "index")
        except BaseException:
            slot.release()
            raise

    def _cwd(self, root: Path, ctx: Context) -> str:
        """The folder that `ctx` works in, from the top of the project or of its own copy."""
        cwd = ctx.cwd.resolve()
        top = own.path if (own := self.containing(cwd)) else root
        return cwd.relative_to(top).as_posix() if cwd.is_relative_to(top) else "."

    async def _prepare(self, copy: AnyCopy, snapshot: str, ctx: Context) -> AnyCopy:
        if not self._probed:  # this is the first copy
            warn_if_skipped(self._settings, ctx)
        self._open.append(copy)  # set-up runs in it
        try:
            root, slot = copy.view.root, copy.slot
            omitted = await self._snapshots.omitted()
            shared = await in_thread(shared_folders, root, omitted)
            sources = tuple(shared.values())
            if sources not in self._probed:
                self._probed[sources] = await probe(root, sources, slot.folder)
            if self._probed[sources].mounts:
                await copy.view.containers.start()
            preparation = Preparation(copy, self._snapshots, self._settings, ctx)
            try:
                await preparation.run(snapshot, omitted, shared, self._probed[sources])
            except (GitError, OSError):  # an earlier command may have left anything in the slot
                await on_disk(slot.empty)
                await preparation.run(snapshot, omitted, shared, self._probed[sources])
        except BaseException:
            copy.release()
            raise
        return copy


@contextlib.contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except (SnapshotsUnavailable, GitError) as error:
        raise CopyUnavailable(f"No copy of the project can be made. {error}") from None
    except OSError as error:
        place = short_path(copies_folder())
        raise CopyUnavailable(f"Cannot make a copy in {place}: {error.strerror}.") from None
