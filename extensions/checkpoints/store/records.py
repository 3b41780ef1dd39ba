"""What some tool calls, or a restore, did to files. A session holds only a record's id.

A record is a file of JSON lines, each of which adds to the ones before. So one that a kill has cut
short still holds the old bytes' ids, and another omk can read what is being changed right now.
"""

import contextlib
import json  # it takes the lone surrogates of names that are not UTF-8
import os
import re
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from omk.api import FileLock
from omk.api.services.snapshots import SnapshotExpired

from .blobs import Blob, private, replace
from .markers import Marker, live_markers

Author = Literal["ours", "unsure", "theirs", "overwrote"]
"""Made by this conversation, possibly by someone else, by another omk, or by a restore that
replaced what may be someone else's work."""

_ID = re.compile(r"[0-9a-f]{24}")


class Edit(Struct, array_like=True, frozen=True):
    """One change to one file, and who made it. None stands for no file."""

    path: str
    old: Blob | None
    new: Blob | None
    author: Author = "ours"


class Head(Struct, array_like=True, frozen=True):
    """Where the user's repository stood."""

    branch: str
    """Empty when HEAD is detached."""
    commit: str

    @property
    def place(self) -> str:
        return self.branch or f"commit {self.commit[:7]}"


class Record(Struct, omit_defaults=True):
    """What some overlapping calls, or one restore, did to files."""

    edits: list[Edit] = []
    """In order. A path may have several."""
    modes: dict[str, int] = {}
    missed: set[str] = set()
    """Files that a call changed or named, and that could not be saved."""
    named: set[str] = set()
    """The paths that the calls said they would change."""
    heads: list[Head] = []
    """The repository's HEAD at the start, and at the end."""
    first: str | None = None
    """A snapshot of the files before it, if one was taken."""
    ended: bool = False
    cut_short: bool = False
    partial: bool = False
    """Some of what its calls did could not be saved."""
    commands: set[str] = set()
    """The calls that may have changed files that they did not name."""
    scanning_calls: list[str] = []
    """The ids of those calls, in order. A sub-agent's is empty."""
    declared: set[str] = set()
    """The files that tools said for certain they would change, and so show themselves."""

    # The rest is needed only until it has ended.
    held: dict[str, Blob | None] = {}
    """What was at the paths that calls are changing now."""
    doubted: set[str] = set()
    """Files that a command named, and that someone else may have saved too."""
    released: set[str] = set()
    """Paths to drop from `held` when this line is added to the earlier ones."""
    removed: set[str] = set()
    copied: set[str] = set()
    """Folders that a command removes, and what it may copy from."""
    ignored: str | None = None
    """The listing of ignored files that goes with `first`. Set once a command has begun."""
    journal_at: int | None = None
    beside: list[str] = []
    """The records that were open when it began."""

    def add(self, more: "Record") -> None:
        for path in more.released:
            self.held.pop(path, None)
        for name in self.__struct_fields__:
            mine = getattr(self, name)
            value = getattr(more, name)
            if isinstance(mine, list):
                mine += value
            elif isinstance(mine, dict | set):
                mine.update(value)
            elif value is not None and value is not False:
                setattr(self, name, value)
        self.released.clear()

    def blob_ids(self) -> set[str]:
        edited = (blob for edit in self.edits for blob in (edit.old, edit.new))
        return {blob.id for blob in (*edited, *self.held.values()) if blob}


class Records:
    """The store's records. Its methods raise OSError if the store cannot be written."""

    def __init__(self, store: Path) -> None:
        self.folder = store / "changes"
        self._running = store / "running"
        self._journal = store / "journal"
        """The ids of records, in the order in which they began."""
        self._ended: dict[str, tuple[int, Record]] = {}
        """A cache by file size, since the Changes panel reads all records after each change."""

    def begin(self, record: Record) -> tuple[str, Marker]:
        """Start a record that other processes can see. It is open until its marker is released."""
        id = os.urandom(12).hex()
        marker = Marker(self._running, id)
        try:
            with open(self._journal, "ab", buffering=0, opener=private) as journal:
                journal.write(f"{id}\n".encode())
                record.journal_at = journal.tell()
            record.beside = [other for other in live_markers(self._running) if other != id]
            self.append(id, record)
        except BaseException:
            marker.release()
            raise
        return id, marker

    def append(self, id: str, more: Record) -> None:
        with open(self.folder / id, "ab", opener=private) as file:
            file.write(_line(more))

    def put(self, record: Record) -> str:
        """Store a finished record. It changes no file now, so no other omk is told."""
        self.write(id := os.urandom(12).hex(), record)
        return id

    def write(self, id: str, record: Record) -> None:
        replace(self.folder / id, _line(record))

    def read(self, id: str) -> Record:
        """Raises SnapshotExpired. Ids come from session files, so they are checked."""
        if not _ID.fullmatch(id):
            raise SnapshotExpired
        try:
            if id in self._ended and self._ended[id][0] == (self.folder / id).stat().st_size:
                return self._ended[id][1]
            content = (self.folder / id).read_bytes()
        except OSError:
            raise SnapshotExpired from None
        parts = []
        for line in content.split(b"\n"):
            with contextlib.suppress(ValueError):  # empty, or torn by a full disk
                parts.append(msgspec.convert(json.loads(line), Record))
        if not parts:
            raise SnapshotExpired
        for part in parts[1:]:
            parts[0].add(part)
        if parts[0].ended:
            self._ended[id] = len(content), parts[0]
        return parts[0]

    def is_open(self, id: str) -> bool:
        return FileLock.is_held(self._running / id)

    def overlapping(self, record: Record) -> list[Record]:
        """The others that were open at any time since this one began."""
        later: list[str] = []
        with contextlib.suppress(OSError), self._journal.open("rb") as journal:
            journal.seek(record.journal_at or 0)
            later = journal.read().decode(errors="replace").split()
        found = []
        for id in dict.fromkeys([*record.beside, *later]):
            with contextlib.suppress(SnapshotExpired):
                found.append(self.read(id))
        return found


def _line(record: Record) -> bytes:
    return b"\n" + json.dumps(msgspec.to_builtins(record), separators=(",", ":")).encode()
