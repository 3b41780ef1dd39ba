"""What other extensions get from `omk.service("snapshots")`. docs/undo.md describes it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from omk.api import OmkError

from .history import RESTORE, STEP, route
from .recorder import Recorder

if TYPE_CHECKING:
    from .coverage import Uncovered
    from .store import Edits


class Change(Struct, frozen=True):
    path: str
    """From the root, with forward slashes."""
    kind: Literal["added", "modified", "deleted"]


class Snapshots:
    """Usable from `session_start` on. Each call raises OmkError if it cannot be answered."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    async def root(self) -> Path:
        return (await self._recorder.store()).root

    async def current(self) -> str:
        """The id of the files as they are now. The same files always have the same id."""
        if self._recorder.off:
            raise OmkError(f"There are no snapshots here: {self._recorder.off}")
        return await (await self._recorder.store()).take()

    def first(self) -> str | None:
        """The id of the files before the branch's first change, if it has made one."""
        ctx = self._recorder.ctx
        steps = route(ctx, None, ctx.session.leaf_id, to_present=True).steps
        return steps[0][0] if steps else None

    async def files(self, id: str) -> list[str]:
        return await (await self._recorder.store()).files(id)

    async def uncovered(self, paths: Sequence[Path]) -> "Uncovered":
        """What /undo could not bring back if a command destroyed these files and folders.

        It never raises: where nothing is recorded, nothing is covered.
        """
        from .coverage import find_uncovered

        return await find_uncovered(self._recorder, paths)

    async def changes(self, old: str, new: str) -> list[Change]:
        return [
            Change(path, "added" if before is None else "modified" if after else "deleted")
            for path, (before, after) in (await self._edits(old, new)).items()
        ]

    async def diff(self, old: str, new: str, paths: Sequence[str] = ()) -> str:
        """A unified diff, of only these files and folders if any are given."""
        from .report import within

        edits = await self._edits(old, new)
        return await (await self._recorder.store()).diff(within(edits, paths) if paths else edits)

    async def restore(self, id: str) -> str:
        """Make the files those of `id`, unasked. Returns the id of what they were before."""
        from .moves import describe_failures
        from .writing import write

        recorder = self._recorder
        ctx, store = recorder.ctx, await recorder.store()
        await recorder.settle()
        before = await self.current()
        edits, problems = await self._edits(before, id), {}

        async def work() -> None:
            problems.update(await write(store, edits, ctx.cwd))
            recorder.forget_latest()

        if edits and not recorder.batch:  # a running batch records the change by itself
            step, origin = {"before": before, "after": id}, ctx.session.leaf_id
            ctx.store(STEP, step)
            if not ctx.running:
                ctx.store(RESTORE, step | {"origin": origin, "by": "service"})
        await asyncio.shield(recorder.finish(work()))
        if problems:
            raise OmkError(describe_failures(problems))
        return before

    async def _edits(self, old: str, new: str) -> "Edits":
        return (await (await self._recorder.store()).edits([(old, new)]))[0]
