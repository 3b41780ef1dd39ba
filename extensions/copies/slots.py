"""The folders that hold copies. Whoever has a slot's lock may use it, and a kill frees it."""

import asyncio
import contextlib
import hashlib
import json  # it takes the lone surrogates of names that are not UTF-8
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from omk.api import FileLock, write_safely
from omk.api.services.copies import copies_folder

from .files import remove

SPARE_DAYS = 7
_LOCK_TRIES = 20


class Installation(Struct):
    """What cloning and set-up left in a slot, and when that can be used again."""

    inputs: str
    """A digest of the set-up command and the user's dependencies."""
    snapshot: str
    prepared: str
    """`snapshot` with what set-up changed in it."""
    paths: list[str] = []
    """What they made that no snapshot holds."""
    digest: str = ""
    """Of those paths, to notice that a command has altered them."""
    built: bool = False
    """Set-up made something from the source files, so it holds only for this snapshot."""


class Work(Struct):
    """What is known of an agent's copy, so that another process can judge or continue it."""

    id: str
    name: str
    base: str
    prepared: str
    cwd: str
    """The agent's folder, from the top of the copy."""
    commits: list[str] = []
    """The tips of its repository that are not the agent's. The last is HEAD."""
    kept: str | None = None
    """Why it was kept, once it has been closed."""
    disposable: bool = False
    """Nothing goes on with it after a kill."""


class SlotState(Struct):
    """A slot's `state.json`."""

    mounted: bool = False
    overlays: dict[str, str] = {}
    """The user's dependency folders, by where they are mounted."""
    clones: dict[str, str] = {}
    """The others, by where their clones are."""
    brought: dict[str, list[int]] = {}
    """The size and date of each file that was brought from the project."""
    file_count: int = 0
    has_setup: bool = False
    installation: Installation | None = None
    work: Work | None = None


class Slot:
    """One locked folder: a copy's files, its index, its overlays' layers and its state."""

    def __init__(self, folder: Path, lock: FileLock, tree_name: str) -> None:
        self.folder = folder
        self.tree = folder / "files" / tree_name
        self._lock = lock
        self._state_file = folder / "state.json"
        try:
            self.state = msgspec.convert(json.loads(self._state_file.read_bytes()), SlotState)
        except FileNotFoundError:
            self.state = SlotState()

    @property
    def is_costly(self) -> bool:
        """Whether making it anew would take long enough to be worth its disk space."""
        installation = self.state.installation
        return self.state.file_count >= 1000 or bool(installation and installation.paths)

    @property
    def has_processes(self) -> bool:
        """Whether something that a command left in the background is still running in it."""
        try:
            os.close(os.open(self.folder / "processes", os.O_WRONLY | os.O_NONBLOCK))
        except OSError:  # nobody has the pipe open
            return False
        return True

    def process_marker(self) -> list[str]:
        """The argv to put before a command, so that it and its children hold a pipe open."""
        pipe = self.folder / "processes"
        with contextlib.suppress(FileExistsError):
            os.mkfifo(pipe, 0o600)
        return ["/bin/sh", "-c", 'exec "$@" 9<> "$0"', str(pipe)]

    def save(self) -> None:
        data = json.dumps(msgspec.to_builtins(self.state)).encode()
        write_safely(self._state_file, data, mode=0o600)

    def empty(self) -> None:
        """Remove all but the lock. It blocks."""
        self._state_file.unlink(missing_ok=True)
        self.state = SlotState()
        for entry in list(self.folder.iterdir()):
            if entry.name != "lock":
                remove(entry)

    def delete(self) -> None:
        """It blocks. What cannot be removed is tried again by a later omk."""
        with self._lock, contextlib.suppress(OSError):
            self.empty()
            remove(self.folder)

    def release(self) -> None:
        self._lock.release()


class SlotPool:
    """The slots of one project. Its methods raise OSError."""

    def __init__(self, root: Path) -> None:
        self._folder = copies_folder() / hashlib.sha256(bytes(root)).hexdigest()[:12]
        # Some tools name things after the project's folder. Shebangs cannot hold a space.
        self._tree_name = re.sub(r"[^\w.+-]", "_", root.name)

    def acquire(self) -> Slot:
        """The spare slot that was used last, or else a new one."""
        for slot in self.free_slots():
            if slot.state.work is None and not slot.has_processes:
                return slot
            slot.release()
        copies_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:  # another omk may take or remove the new folder before it is locked
            folder = self._folder / os.urandom(4).hex()
            with contextlib.suppress(FileNotFoundError):
                folder.mkdir(mode=0o700, parents=True)
            if new := self.lock(folder.name):
                return new

    def lock(self, name: str) -> Slot | None:
        """None if it is gone or in use."""
        return _lock(self._folder / name, self._tree_name)

    async def lock_soon(self, name: str) -> Slot | None:
        """The same, but it outwaits another omk that is only looking through the slots."""
        for _ in range(_LOCK_TRIES):
            if (slot := self.lock(name)) or not (self._folder / name).exists():
                return slot
            await asyncio.sleep(0.05)
        return None

    def free_slots(self) -> Iterator[Slot]:
        """Locks them one by one, the last used first. The caller releases each."""
        for folder in sorted(self._folder.glob("*"), key=_last_used, reverse=True):
            if slot := self.lock(folder.name):
                yield slot

    def trim(self) -> None:
        """Delete the spares, but for a costly one, and every project's old ones. It blocks."""
        spared = False
        for slot in self.free_slots():
            if slot.state.work is None and (spared or not slot.is_costly):
                slot.delete()
            else:
                spared |= slot.state.work is None
                slot.release()
        oldest = time.time() - SPARE_DAYS * 86400
        for folder in copies_folder().glob("*/*"):
            if _last_used(folder) < oldest and (old := _lock(folder, "")):
                work = old.state.work
                if work is None or (work.disposable and not work.kept):
                    old.delete()
                old.release()
        for project in copies_folder().glob("*"):
            with contextlib.suppress(OSError):
                project.rmdir()


def _lock(folder: Path, tree_name: str) -> Slot | None:
    try:
        lock = FileLock.try_acquire(folder / "lock")
    except (FileNotFoundError, NotADirectoryError):
        return None
    if lock is None:
        return None
    try:
        return Slot(folder, lock, tree_name)
    except ValueError:  # its state is damaged or a newer omk's, so it may hold work
        lock.release()
        return None


def _last_used(folder: Path) -> float:
    try:
        return folder.stat().st_mtime
    except OSError:
        return 0
