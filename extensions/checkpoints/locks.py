"""Locks that nobody waits for, so that a stopped omk holds up no other. A kill releases them."""

import fcntl
import os
from pathlib import Path


def try_lock(file: Path) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another has it."""
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The store may have been removed between the open and the lock.
        if os.fstat(descriptor).st_nlink:
            return descriptor
    except BlockingIOError:
        pass
    except OSError:
        os.close(descriptor)
        raise
    os.close(descriptor)
    return None


def is_locked(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


class Marker:
    """Says that work is in progress, until it is released or its process dies."""

    def __init__(self, folder: Path, name: str) -> None:
        self._file = folder / name
        draft = folder.parent / f"tmp_{os.urandom(6).hex()}"
        self._descriptor = try_lock(draft)
        draft.replace(self._file)  # so it is never seen unlocked

    def release(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            try:
                self._file.unlink(missing_ok=True)
            finally:
                os.close(descriptor)


def live_markers(folder: Path) -> list[str]:
    """The names of those that are held. The others are removed."""
    live = []
    for file in folder.glob("*"):
        if is_locked(file):
            live.append(file.name)
        else:
            file.unlink(missing_ok=True)
    return live
