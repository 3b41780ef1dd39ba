"""Ends what commands have left running in a copy.

A server would hold its port, and under a mount it would answer the user's own commands from the
copy's files. Only Linux shows the mark by which a daemon is found.
"""

import contextlib
import os
import signal
import time
from pathlib import Path

MARK = "OMK_COPY"
"""The variable that names a command's slot."""
_GRACE_SECONDS = 1.0


def end_processes(slot: Path) -> None:
    """TERM, and then KILL. It blocks."""
    mark = os.fsencode(f"\0{MARK}={slot}\0")
    left = [x for x in Path("/proc").glob("[0-9]*") if _has(x, mark)]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for process in left:
            with contextlib.suppress(OSError):
                os.kill(int(process.name), number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (left := [x for x in left if _has(x, mark)]) and time.monotonic() < deadline:
            time.sleep(0.01)


def _has(process: Path, mark: bytes) -> bool:
    try:
        return mark in b"\0" + (process / "environ").read_bytes()
    except OSError:  # it has ended, or is another user's
        return False
