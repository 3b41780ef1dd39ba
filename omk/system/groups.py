"""Finds and signals the process groups that a program has started."""

import contextlib
import os
import subprocess
from collections.abc import Collection
from pathlib import Path


def send(groups: Collection[int], number: int) -> set[int]:
    """The groups that were reached."""
    reached = set()
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
            reached.add(group)
    return reached


def living(groups: set[int]) -> set[int]:
    """Those of `groups` that still run, and the groups that their members have started."""
    if not (table := process_table()):
        return send(groups, 0)
    members: set[int] = set()
    while more := {
        pid
        for pid, (parent, group, session) in table.items()
        if pid not in members and (group in groups or session in groups or parent in members)
    }:
        members |= more
    return {table[pid][1] for pid in members}


def process_table() -> dict[int, list[int]]:
    """The parent, group and session of each running process. Empty without /proc."""
    table = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, *ids = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if state != b"Z":
                table[int(folder.name)] = [int(number) for number in ids]
    return table


def is_over(leader: subprocess.Popen[bytes]) -> bool:
    """Whether its group has ended, so that the number may go to someone else's process."""
    # A job with a group of its own is known by the pipe that it still holds.
    held = leader.stdout is not None and not leader.stdout.closed
    return leader.returncode is not None and (
        _exists(leader.pid) or not (held or send([leader.pid], 0))
    )


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True
