"""The work of isolated nodes: where it starts, how it is combined, and how it reaches the files."""

from pathlib import Path
from typing import Any

import msgspec

from omk.api import Context, Git, OmkError, short_path
from omk.api.services.agents import Agents, TrialCheck
from omk.api.services.copies import Copies, WorkingCopy
from omk.api.services.snapshots import MergeConflict, SnapshotExpired, Snapshots


class WorkRecord(msgspec.Struct):
    """Changes that have not reached the user's files, as the journal has them."""

    files: list[str] = []
    patch_file: str | None = None
    """None if nothing was changed. A script names a piece of work by it."""
    worktree: str | None = None
    """The folder of the copy that holds it."""
    copy: str | None = None
    snapshots: list[str] = []
    """The user's files when it began, each stage of the work, and last its result. Journals of
    the first release have none."""

    def for_script(self) -> dict[str, Any]:
        """The fields of a script's `Work`. Raises OmkError."""
        try:
            patch = Path(self.patch_file).read_text("utf-8", "replace") if self.patch_file else ""
        except OSError as error:
            raise OmkError(f"Cannot read {self.patch_file}: {error.strerror}.") from None
        places = {"patch_file": self.patch_file, "worktree": self.worktree}
        return {"patch": patch, "files": self.files, **places}


class IsolatedWork:
    """Keeps track of one run's unmerged work, and of the copies that hold it."""

    def __init__(
        self, agents: Agents, snapshots: Snapshots, copies: Copies, local: Copies, ctx: Context
    ) -> None:
        """With a cluster, `copies` are on its workers. `local` ones are always on this machine."""
        self._local = local
        self._agents = agents
        self._snapshots = snapshots
        self._copies = copies
        self._ctx = ctx
        self._stages: dict[str, list[str]] = {}
        """The `snapshots` of each piece of work, by its patch file."""
        self._holders: dict[str, list[str]] = {}
        """The ids of the copies that were kept with each snapshot in them."""

    def remember(self, work: WorkRecord) -> None:
        if not (work.patch_file and work.snapshots):
            return
        self._stages[work.patch_file] = work.snapshots
        if work.copy:
            self._holders.setdefault(work.snapshots[-1], []).append(work.copy)

    async def open_copy(self, name: str, based_on: str | None, *, here: bool) -> WorkingCopy:
        """A copy of the files as they are now, or as an earlier piece of work has them."""
        if based_on:
            start = (await self._stages_of(based_on))[-1]
        else:
            start = await self._copies.current(self._ctx)
        return await (self._local if here else self._copies).create(name, start, self._ctx)

    async def collect(self, copy: WorkingCopy, based_on: str | None) -> WorkRecord:
        """All that a node's copy now holds, the work that it was based on included."""
        earlier = await self._stages_of(based_on) if based_on else [copy.base]
        result = await copy.snapshot()
        if not await self._snapshots.changes(copy.base, result):
            return await self._record(earlier)
        work = await self._record([*earlier, result], copy)
        await self._release(earlier)  # this copy holds all that theirs did
        return work

    async def combine(self, first: str, second: str) -> WorkRecord | None:
        """Both pieces of work as one. None if they conflict."""
        ours = await self._stages_of(first)
        theirs = await self._stages_of(second)
        shared = [stage for stage in theirs if stage in ours]
        common = shared[-1] if shared else theirs[0]
        merge = await self._snapshots.merge(common, ours[-1], theirs[-1])
        if merge.conflicts:
            return None
        stages = dict.fromkeys([*ours, *theirs[1:]])
        return await self._record([*stages, merge.snapshot])

    async def paths(self, patch_file: str) -> list[Path]:
        """The user's files that a piece of work changes."""
        root = await self._snapshots.root()
        listed = await Git(root).paths("apply", "--numstat", self._own_patch(patch_file))
        return [root / line.split("\t", 2)[2] for line in listed]

    async def apply(self, patch_file: str, check: TrialCheck | None) -> None:
        """Raises MergeConflict, what `check` raises, or OmkError if a guard refuses."""
        try:
            stages = await self._stages_of(patch_file)
            await self._snapshots.changes(stages[0], stages[-1])
        except SnapshotExpired:  # a run can be resumed long afterwards
            stages = await self._stages_from_patch(patch_file)
        if check:
            await self._agents.trial_merge(stages[0], stages[-1], check, self._ctx)
        else:
            await self._copies.apply(stages[0], stages[-1], self._ctx)
        await self._release(stages)

    async def _record(self, stages: list[str], copy: WorkingCopy | None = None) -> WorkRecord:
        changes = await self._snapshots.changes(stages[0], stages[-1])
        if not changes:
            return WorkRecord()
        patch = await self._agents.save_patch(stages[0], stages[-1], self._ctx)
        work = WorkRecord([change.path for change in changes], str(patch), snapshots=stages)
        if copy:
            work.worktree = None if copy.remote else str(copy.path)
            work.copy = copy.id
        self._stages[str(patch)] = stages
        return work

    async def _release(self, stages: list[str]) -> None:
        """Give up the copies that hold these snapshots, unless they hold something more."""
        for stage in stages:
            for id in self._holders.pop(stage, ()):
                if copy := await self._copies.reopen(id, self._ctx):
                    await copy.close(merged=stage)

    async def _stages_of(self, patch_file: str) -> list[str]:
        if patch_file not in self._stages:
            self._stages[patch_file] = await self._stages_from_patch(patch_file)
        return self._stages[patch_file]

    async def _stages_from_patch(self, patch_file: str) -> list[str]:
        """For work of which only the patch is left: what it makes of the files as they are now."""
        patch = self._own_patch(patch_file)
        async with self._local.prepare(await self._copies.current(self._ctx), self._ctx) as copy:
            git = Git(copy.path, env={"GIT_DIR": "/dev/null"}, isolated=True)  # no repository
            done = await git.run("apply", "--whitespace=nowarn", patch)
            if not done.ok:
                raise MergeConflict([git.reason(done)])
            return [copy.base, await copy.snapshot()]

    def _own_patch(self, patch_file: str) -> Path:
        """A script may be in the sandbox, so it cannot have just any file read or applied."""
        path = Path(patch_file).resolve()
        if path.parent != self._ctx.state_dir("patches", create=False).resolve():
            raise OmkError(f"{short_path(path)} is not a patch that an agent has produced.")
        return path
