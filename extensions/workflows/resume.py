"""What a resumed run need not do again: a finished call, unless a file that it used has changed."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from omk.api import OmkError
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Baseline, Unfinished

from .journal import Journal, JournalLine

EVERYTHING = "."
"""What a command or an outside agent may have read."""


def earlier_baseline(lines: Sequence[JournalLine]) -> Unfinished | None:
    """What a run that resumes this one is judged against. None if this one changed nothing.

    Otherwise a run could weaken a test, stop, and be resumed with that test as its baseline.
    """
    recorded = [line for line in lines if line["ev"] == "baseline"]
    snapshots = [line for line in lines if line["ev"] == "files"]
    with suppress(msgspec.ValidationError, UnicodeError):
        if recorded:
            return msgspec.convert(recorded[-1].get("unfinished"), Unfinished | None)
        if snapshots:  # the first release recorded only these
            ended = lines[-1]["ev"] == "run_end"
            stopped = msgspec.convert(snapshots[-1], Baseline) if ended else None
            return Unfinished(msgspec.convert(snapshots[0], Baseline), stopped)
    return None


class ResumeCache:
    """The finished calls of an earlier run, and which of them still hold.

    Files are compared with how that run left them, so its own changes do not count.
    """

    def __init__(self, journal: Journal, snapshots: Snapshots, script: Path, strict: bool) -> None:
        self._journal = journal
        self._snapshots = snapshots
        self._script = script
        self._strict = strict
        self._finished: dict[str, deque[JournalLine]] = {}
        self._earlier_snapshot: str | None = None
        self._snapshot: str | None = None
        self._root: Path | None = None
        self._changed: set[str] | None = None
        """Files that differ between the two snapshots, and their folders. None if unknown."""
        self._snapshots_taken = 0
        self._taking_snapshot = asyncio.Lock()

    def load(self, lines: Iterable[JournalLine]) -> int:
        """Read an earlier run's journal. Returns how many calls it finished."""
        finished = []
        for line in lines:
            if line["ev"] == "files":
                self._earlier_snapshot = str(line.get("snapshot"))
            elif line.get("ok") is True and isinstance(line.get("key"), str):
                finished.append(line)
        # Equal calls, as in a loop, get their answers in the order in which they were made.
        finished.sort(key=lambda line: line["call"] if type(line.get("call")) is int else 0)
        for line in finished:
            self._finished.setdefault(line["key"], deque()).append(line)
        return len(finished)

    async def recall(self, key: str) -> JournalLine | None:
        """The earlier run's line for this call, if it still holds. Each is given once."""
        if lines := self._finished.get(key):
            line = lines.popleft()
            if await self._unchanged(line.get("used")):
                return line
        # The call will run and may change files, so it waits until the others have been judged.
        async with self._taking_snapshot:
            if self._strict:
                self._finished.clear()
        return None

    async def note_files(self) -> None:
        """Record the files as they are now. Callers that come together share one snapshot."""
        taken_before = self._snapshots_taken
        await asyncio.sleep(0)
        async with self._taking_snapshot:
            if self._snapshots_taken > taken_before:
                return
            self._snapshots_taken += 1
            try:
                self._root = self._root or await self._snapshots.root()
                snapshot = await self._snapshots.current()
                if snapshot == self._snapshot:
                    return
                self._snapshot = snapshot
                self._changed = None
                self._journal.add("files", snapshot=snapshot)
                if self._earlier_snapshot:
                    changes = await self._snapshots.changes(self._earlier_snapshot, snapshot)
                    self._changed = self._with_folders({change.path for change in changes})
            except OmkError:
                self._changed = None

    def names(self, paths: Sequence[Path]) -> list[str]:
        """Paths as snapshots name them. Whatever lies outside the project is not followed."""
        if self._root is None:
            return [EVERYTHING] if paths else []
        root = self._root.resolve()
        real = {path.resolve() for path in paths}
        return sorted(str(x.relative_to(root)) for x in real if x.is_relative_to(root))

    async def _unchanged(self, used: Any) -> bool:
        if not used:
            return True
        await self.note_files()
        if self._changed is None or not isinstance(used, list):
            return False
        return self._changed.isdisjoint(map(str, used))

    def _with_folders(self, files: set[str]) -> set[str]:
        # Mending the script is the usual reason to resume, so that is no change.
        files = files - set(self.names([self._script]))
        return files | {str(folder) for file in files for folder in PurePosixPath(file).parents}
