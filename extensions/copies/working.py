"""A copy in which an agent works, and the rule for when it may be cleaned up."""

import asyncio
import os
import re
from pathlib import Path

from omk.api import OmkError, in_thread, listed, run_to_end, write_safely
from omk.api.services.copies import KeptCopy, WorkingCopy
from omk.api.services.snapshots import SnapshotFolder, Snapshots

from .copy import PreparedCopy
from .files import on_disk, stamp
from .preparing.repository import commit_base, own_commits
from .slots import Slot, Work

_REGENERATED = re.compile(
    r"__pycache__|node_modules|\.coverage|\.DS_Store|.+\.(pyc|o|egg-info|tsbuildinfo)"
)
_MAX_NAMED = 5


class AgentCopy(PreparedCopy, WorkingCopy):
    """A copy whose `Work` is saved in its slot, so that a kill loses nothing."""

    def __init__(
        self, snapshots: Snapshots, root: Path, slot: Slot, folder: SnapshotFolder, work: Work
    ) -> None:
        super().__init__(snapshots, root, slot, folder, work.cwd)
        self.base_snapshot = work.base
        self.prepared_snapshot = work.prepared
        self._work = work
        self._closing: asyncio.Task[KeptCopy | None] | None = None

    @property
    def id(self) -> str:
        return self._work.id

    def save(self) -> None:
        """From now on the slot is not used again until its work has been judged."""
        self._work.base = self.base_snapshot
        self._work.prepared = self.prepared_snapshot
        self._work.kept = None
        self.slot.state.work = self._work
        self.slot.save()

    async def commit_base(self, snapshot: str) -> None:
        """Start the repository's HEAD at this snapshot."""
        tips = await commit_base(self.path, self.folder, snapshot)
        # After a rebase the refs include the agent's own, which stay its work.
        self._work.commits += tips[-1:] if self._work.commits else tips

    async def rebase(self, onto: str) -> list[str]:
        self._require_open()
        snapshots = self._snapshots
        by_setup = await self.changed(self.base, self.prepared_snapshot)
        still_right = by_setup - await self.changed(self.base, onto)
        prepared = await snapshots.combine(onto, self.prepared_snapshot, still_right)
        files = await self.folder.take(self.base)
        merge = await snapshots.merge(self.prepared_snapshot, prepared, files)
        await run_to_end(self._rebase(files, merge.snapshot, onto, prepared))
        return merge.conflicts

    async def close(self, merged: str | None = None) -> KeptCopy | None:
        if not (self.is_open or self._closing):
            return None
        self._closing = self._closing or asyncio.create_task(self._close(merged))
        return await run_to_end(self._closing)

    async def discard(self) -> None:
        if self.is_open and not self._closing:
            try:
                await self.end_processes()
            finally:
                self._give_up()

    async def to_patch(self, folder: Path) -> KeptCopy | None:
        """Give it up, and keep only its changes, in a file. Raises OmkError or OSError."""
        try:
            await self.end_processes()
            kept = None
            if self.path.is_dir() and (now := await self.snapshot()) != self.base:
                file = folder / f"{self._work.name}-{self.id[-8:]}.patch"
                write_safely(file, await self._snapshots.patch(self.base, now), mode=0o600)
                message = f"A killed omk left {self._work.name}, whose changes are in {file}"
                kept = KeptCopy(self.id, self._work.name, file, message)
            await on_disk(self.slot.delete)
            return kept
        finally:
            self.release()

    async def _rebase(self, files: str, merged: str, onto: str, prepared: str) -> None:
        await self.move_files(files, merged)
        self.base_snapshot = onto
        self.prepared_snapshot = prepared
        self.save()
        if self._work.commits and (self.path / ".git").is_dir():
            await self.commit_base(prepared)
            self.save()

    async def _close(self, merged: str | None) -> KeptCopy | None:
        try:
            await self.end_processes()
            try:
                self._work.kept = await self._reason_to_keep(merged)
            except OmkError:  # what cannot be looked at may be work
                self._work.kept = f"Its unmerged work is kept in {self.path}"
            if self._work.kept is None:
                self._give_up()
                return None
            self.slot.save()
            return KeptCopy(self.id, self._work.name, self.path, self._work.kept)
        finally:
            self.release()

    def _give_up(self) -> None:
        self.slot.state.work = None
        try:
            self.slot.save()
        finally:
            self.release()

    async def _reason_to_keep(self, merged: str | None) -> str | None:
        if not self.path.is_dir():
            return None
        now = await self.snapshot()
        if now not in (self.base, merged):
            return f"Its unmerged work is kept in {self.path}"
        # The files of HEAD's commits have come back with the rest.
        if await own_commits(self.path, self._work.commits, but_head=now != self.base):
            return f"Commits or stashes that were not merged are kept in {self.path}"
        omitted = await self.folder.omitted(self.base)
        paths = [*omitted.large, *omitted.ignored, *omitted.generated]
        if strays := await in_thread(lambda: [x for x in paths if self._is_own(x.rstrip("/"))]):
            names = listed(strays, _MAX_NAMED)
            return f"What git does not follow was not merged ({names}), and is kept in {self.path}"
        return None

    def _is_own(self, name: str) -> bool:
        """Whether the agent made something there that no tool makes again."""
        path, state = self.path / name, self.slot.state
        if _REGENERATED.fullmatch(path.name) or path.is_symlink():
            return False
        if state.installation and name in state.installation.paths:
            return False
        if not path.is_dir():
            return stamp(path) != state.brought.get(name)
        if any((path / mark).exists() for mark in ("CACHEDIR.TAG", "pyvenv.cfg")):
            return False
        return any(self._is_own(f"{name}/{inner}") for inner in os.listdir(path))  # noqa: PTH208
