"""The snapshots service. `omk.api.services.snapshots` says what each call does.

It is made at start-up, so the parts that talk to git are imported only when they have work.
"""

import contextlib
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from omk.api import (
    AssistantMessage,
    Effects,
    Entry,
    FileLock,
    OmkError,
    in_thread,
    repository_root,
    run_to_end,
)
from omk.api.services.snapshots import (
    Applied,
    Change,
    FilesChanged,
    Merge,
    Omitted,
    OwnChanges,
    OwnEdits,
    RecordedChanges,
    SnapshotExchange,
    SnapshotFolder,
    Snapshots,
    SnapshotsUnavailable,
    Timeline,
    Uncovered,
)

from ..recording.history import CALLS, RESTORE, steps_in, transition_between
from ..recording.recorder import Recorder
from ..session_store import SessionStore
from ..settings import MB

if TYPE_CHECKING:
    from ..store.blobs import Blob, Edits
    from ..store.store import Store

_LOCK_SECONDS = 120


class SnapshotService(Snapshots):
    """The snapshots service, on the session's store."""

    def __init__(self, stores: SessionStore, recorder: Recorder) -> None:
        self._stores = stores
        self._recorder = recorder

    async def root(self) -> Path:
        return (await self._stores.open()).root

    async def current(self) -> str:
        return await (await self._working_store()).take()

    def first(self) -> str | None:
        from ..recording.recording import first_snapshot
        from ..store.records import Records
        from ..store.store import store_folder

        ctx = self._stores.ctx
        steps = transition_between(ctx, None, ctx.session.leaf_id, to_present=True).steps
        cwd = ctx.cwd.resolve()
        # Finding the root takes git, and this cannot await. Only one of the two has the records.
        for root in (repository_root(cwd) or cwd, cwd):
            if snapshot := first_snapshot(Records(store_folder(root)), steps):
                return snapshot
        return None

    async def own_changes(self, *, last_run: bool = False) -> OwnChanges:
        from ..display.diff import own_changes

        return await own_changes(self._stores, of_last_run=last_run)

    async def own_edits(self) -> OwnEdits:
        from .own_edits import read_own_edits

        return await read_own_edits(self._stores)

    async def call_changes(self, reply: AssistantMessage, call_id: str) -> RecordedChanges | None:
        from ..display.recorded import of_call

        return await of_call(self._stores, self._recorder.between_calls, reply, call_id)

    async def changes_in(self, entries: Sequence[Entry]) -> RecordedChanges | None:
        transition = steps_in(self._stores.ctx, entries)
        if not (transition.steps or transition.unrecorded):
            return None
        from ..display.recorded import of_steps

        return await of_steps(self._stores, transition)

    async def files(self, id: str) -> list[str]:
        return await (await self._stores.open()).files(id)

    async def read(self, id: str, paths: Collection[str]) -> dict[str, bytes]:
        blobs = await self._blobs(id, paths)
        contents = await (await self._stores.open()).read(blob.id for blob in blobs.values())
        return {path: contents[blob.id] for path, blob in blobs.items()}

    async def combine(self, id: str, other: str, paths: Collection[str]) -> str:
        blobs = await self._blobs(other, paths)
        store = await self._stores.open()
        return await store.amended(id, {path: blobs.get(path) for path in paths})

    async def amend(
        self,
        id: str,
        contents: Mapping[str, bytes | None],
        *,
        modes: Mapping[str, str] | None = None,
    ) -> str:
        from ..store.blobs import Blob

        store = await self._stores.open()
        present = await self._blobs(id, contents)
        files: dict[str, Blob | None] = dict.fromkeys(contents)
        with store.busy():
            for path, content in contents.items():
                if content is not None:
                    executable = path in present and present[path].mode == "100755"
                    mode = (modes or {}).get(path, "100755" if executable else "100644")
                    files[path] = Blob(mode, store.objects.put(content))
            return await store.amended(id, files)

    async def with_ignored(self, id: str) -> str:
        store = await self._working_store()
        ignored = (await store.take_full()).listing.files
        present = await self._blobs(id, ignored)
        return await store.amended(id, ignored | present, with_ignored=True)

    async def merge(self, base: str, ours: str, theirs: str) -> Merge:
        from ..store.merging import merge_snapshots

        return await merge_snapshots(await self._stores.open(), base, ours, theirs)

    async def apply(self, old: str, new: str, *, expect: str | None = None) -> Applied:
        from .applying import fit_to_files, write_all

        store = await self._working_store()
        wanted = await store.edits_to_apply(old, new)
        with store.busy():
            lock = await FileLock.acquire(store.folder / "applying", _LOCK_SECONDS)
        if lock is None:
            raise OmkError(f"Another omk has been writing a merge for {_LOCK_SECONDS} seconds.")

        async def work(edits: "Edits") -> None:
            async with self.changing([store.root / path for path in edits]):
                await write_all(store, edits, {}, self._stores.ctx.cwd)

        with lock:
            before = await store.take()
            if expect not in (None, before):
                raise FilesChanged
            edits = await fit_to_files(store, wanted)
            after = await store.amended(before, {path: new for path, (_, new) in edits.items()})
            async with self._undoable():
                await run_to_end(self._stores.start_write(work(edits)))
        return Applied(before, after)

    async def timeline(self) -> Timeline:
        from .timeline import read_timeline

        await self._stores.settle()
        return await read_timeline(await self._working_store(), self._stores.ctx)

    async def omitted(self, checkout: Path | None = None) -> Omitted:
        from ..store.omitted import ignored_in

        if checkout:
            return await ignored_in(checkout)
        return await (await self._working_store()).omitted()

    async def mark_omitted(self) -> str:
        from ..store.omitted import save_mark, stamp_files

        store = await self._working_store()
        stamps = await in_thread(stamp_files, store.root, await store.omitted())
        with store.busy():
            return await in_thread(save_mark, store.folder / "marks", stamps)

    async def omitted_changes(self, mark: str) -> list[Change]:
        from ..store.omitted import changes_since, stamp_files

        store = await self._working_store()
        stamps = await in_thread(stamp_files, store.root, await store.omitted())
        return await in_thread(changes_since, store.folder / "marks", mark, stamps)

    async def export(self, id: str, objects: Path) -> str:
        from ..store.exchange import export

        return await export(await self._stores.open(), id, objects)

    async def adopt(self, tree: str, objects: Path) -> str:
        from ..store.exchange import adopt

        return await adopt(await self._working_store(), tree, objects)

    async def folder(self, path: Path, state: Path) -> SnapshotFolder:
        from ..store.folders import OtherFolder

        return OtherFolder(await self._working_store(), path, state)

    async def exchange(self) -> SnapshotExchange:
        from ..store.packs import StoreExchange

        return StoreExchange(await self._stores.open())

    async def uncovered(self, paths: Sequence[Path]) -> Uncovered:
        from .coverage import find_uncovered

        return await find_uncovered(self._stores, paths)

    async def saves(self, path: Path) -> bool:
        try:
            await self._stores.open()
            size = (await in_thread(path.stat)).st_size
        except (OmkError, OSError):
            return False
        return self._stores.settings.enabled and size <= self._stores.settings.max_new_mb * MB

    async def changes(self, old: str, new: str) -> list[Change]:
        return [
            Change.between(path, before is not None, after is not None)
            for path, (before, after) in (await self._edits(old, new)).items()
        ]

    async def diff(self, old: str, new: str, paths: Sequence[str] = ()) -> str:
        from ..display.diff import filter_edits
        from ..store.diffs import diff, diff_trees

        store = await self._stores.open()
        if not (paths or store.unseen(old) or store.unseen(new)):  # so nothing is left out
            return await diff_trees(store, old[:40], new[:40])
        edits = await self._edits(old, new)
        return await diff(store, filter_edits(edits, paths) if paths else edits)

    async def patch(self, old: str, new: str) -> bytes:
        from ..store.diffs import patch

        return await patch(await self._stores.open(), await self._edits(old, new))

    async def restore(self, id: str) -> str:
        await self._stores.settle()
        before = await self.current()
        async with self._undoable():
            await self._write(await self._edits(before, id), {})
        return before

    async def take_back(self, since: str | None) -> list[str]:
        """Ignored files are neither counted nor asked about."""
        from ..restore.plan import make_plan
        from ..restore.question import LEAVE, OVERWRITE, ask

        ctx = self._stores.ctx
        store = await self._stores.open()
        await self._stores.settle()
        plan = await make_plan(store, transition_between(ctx, ctx.session.leaf_id, since))
        for path in await store.ignored(plan.doubtful | plan.conflicts):
            plan.doubtful.pop(path, None)
            plan.conflicts.pop(path, None)
        unclear = sorted(plan.doubtful | plan.conflicts)
        answer = None
        if unclear and ctx.ui.interactive:
            await ctx.publish("user:question", "Is a change to the files yours?")
            answer = await ask(store, plan, ctx)
        if answer != LEAVE:
            await self._write(plan.everything if answer == OVERWRITE else plan.edits, plan.modes)
        return [] if answer else unclear

    @contextlib.asynccontextmanager
    async def changing(self, paths: Sequence[Path]) -> AsyncIterator[None]:
        call = object()
        try:
            await self._recorder.begin(call, Effects(writes=paths), self._stores.ctx)
            yield
        finally:
            await self._recorder.end(call)

    async def _write(self, edits: "Edits", modes: dict[str, int]) -> None:
        from ..restore.writing import describe, write

        store = await self._stores.open()
        problems: dict[str, OSError] = {}

        async def work() -> None:
            async with self.changing([store.root / path for path in edits]):
                problems.update(await write(store, edits, modes, self._stores.ctx.cwd))

        await run_to_end(self._stores.start_write(work()))
        if problems:
            raise OmkError(describe(problems))

    @contextlib.asynccontextmanager
    async def _undoable(self) -> AsyncIterator[None]:
        """Outside a run, make what the body writes a restore of its own, for /undo to reverse."""
        ctx = self._stores.ctx
        origin = ctx.session.leaf_id
        try:
            yield
        finally:
            await self._stores.settle()
            if not ctx.running and transition_between(ctx, origin, ctx.session.leaf_id).steps:
                ctx.store(RESTORE, ctx.stored(CALLS)[-1] | {"origin": origin, "by": "service"})

    async def _working_store(self) -> "Store":
        """The store, unless it cannot take snapshots here."""
        if self._stores.unavailable_reason:
            raise SnapshotsUnavailable(
                f"There are no snapshots here: {self._stores.unavailable_reason}"
            )
        return await self._stores.open()

    async def _blobs(self, id: str, paths: Collection[str]) -> "dict[str, Blob]":
        """Those of these files that a snapshot has."""
        store = await self._stores.open()
        store.touch(id)
        for path in paths:
            plain = PurePosixPath(path)
            if plain.is_absolute() or str(plain) != path or {"..", ".git"} & {*plain.parts}:
                raise OmkError(f'"{path}" is not a path in a snapshot.')
        found = await store.blobs_at(id, paths) if paths else {}
        return {path: found[path] for path in paths if path in found}

    async def _edits(self, old: str, new: str) -> "Edits":
        return (await (await self._stores.open()).edits([(old, new)]))[0]
