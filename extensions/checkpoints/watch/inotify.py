"""Linux's inotify, read without a thread.

The kernel queues an event before the call that caused it returns. So a read that follows a command
has all that the command did, which no library that reads in the background can promise.
"""

import ctypes
import errno
import os
import struct
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

MODIFY = 0x2
ATTRIB = 0x4
CLOSE_WRITE = 0x8
MOVED_FROM = 0x40
MOVED_TO = 0x80
CREATE = 0x100
DELETE = 0x200
OVERFLOW = 0x4000
IS_FOLDER = 0x4000_0000
_ONLY_FOLDER = 0x100_0000
_NO_FOLLOW = 0x200_0000
_HEADER = struct.Struct("iIII")
_READ_BYTES = 64 * 1024


class Event(NamedTuple):
    """One thing that happened in a watched folder."""

    watch: int
    mask: int
    name: str
    """Empty if it is about the folder itself, or about the queue."""


class Inotify:
    """One queue of events. Making one raises OSError on other systems, and past a user's limit."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, "there is no inotify")
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._close = weakref.finalize(self, os.close, self._descriptor)

    def close(self) -> None:
        """All else fails from now on. The kernel takes milliseconds, which nobody waits for."""
        self._descriptor = -1
        threading.Thread(target=self._close, daemon=True).start()

    def watch(self, folder: str, mask: int) -> int:
        """Returns the number that its events carry. Raises OSError."""
        mask |= _ONLY_FOLDER | _NO_FOLLOW
        return _checked(self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask))

    def unwatch(self, watch: int) -> None:
        self._libc.inotify_rm_watch(self._descriptor, watch)  # it may be gone with its folder

    def events(self) -> Iterator[Event]:
        """Those that are queued by now. An endless flood, or a closed queue, is an overflow."""
        for _ in range(100):
            try:
                data = os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                return
            except OSError:
                break
            at = 0
            while at < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, at)
                at += _HEADER.size + length
                yield Event(watch, mask, os.fsdecode(data[at - length : at].rstrip(b"\0")))
        yield Event(-1, OVERFLOW, "")


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
