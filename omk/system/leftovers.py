"""What shell commands leave running. When omk exits, it treats them as a closing terminal would:
what was detached on purpose lives on, the rest is hung up on, and stderr names both.
"""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from msgspec import Struct

from omk.system import groups, janitor
from omk.system.patterns import lazy_pattern
from omk.system.programs import COMMAND_MARK
from omk.system.text import one_line

MARKER_ENV = {COMMAND_MARK: os.urandom(6).hex()}
"""For a command's environment. It is the only trace of a daemon that has left its session."""
_GRACE_SECONDS = 1.0
_MAX_NAMED = 10
_NAME_WIDTH = 100
# Detaching is recognised from the command's text: `disown` leaves no trace in a process, and Node
# resets the signal handler that `nohup` sets.
_DETACHING = lazy_pattern(r"(?<![\w.-])(?:nohup|disown|setsid)(?![\w.-])")


class _ShellCommand(Struct):
    """A shell command that has ended, but whose children may still run."""

    leader: subprocess.Popen[bytes]
    code: str
    confined: bool

    @property
    def detaches(self) -> bool:
        return not self.confined and bool(_DETACHING.search(self.code))


_commands: list[_ShellCommand] = []


def adopt(leader: subprocess.Popen[bytes], code: str, *, confined: bool = False) -> None:
    """Track the processes left by the shell `leader`, which ran `code` with MARKER_ENV.

    Nothing that is `confined` to a sandbox outlives omk.
    """
    _commands[:] = [*_unfinished(), _ShellCommand(leader, code, confined)]


def kill_all() -> None:
    """For an interrupted omk, which leaves nothing behind that it can find."""
    groups.send(groups.living({x.leader.pid for x in _unfinished()}), signal.SIGKILL)
    _commands.clear()


def hang_up() -> list[str]:
    """Returns lines for the user, on what has ended and what lives on."""
    if not _commands:
        return []
    commands = _unfinished()
    before = _names()
    attached = {x.leader.pid for x in commands if not x.detaches}
    attached |= {
        group for _, group, session in groups.process_table().values() if session in attached
    }
    # Under nohup omk ignores SIGHUP, and so does every child that it started.
    ignores_hang_up = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    reached = groups.send(attached, signal.SIGTERM if ignores_hang_up else signal.SIGHUP)
    groups.send(reached, signal.SIGCONT)
    deadline = time.monotonic() + _GRACE_SECONDS
    while reached and groups.living(reached) and time.monotonic() < deadline:
        time.sleep(0.02)
    after = _names() if before else {}
    if after:
        for command in commands:
            _keep_reading(command.leader)
    _commands.clear()
    ended = {pid: name for pid, name in before.items() if pid not in after}
    return [*_lines("Ended with omk", ended), *_lines("Still running", after)]


def _unfinished() -> list[_ShellCommand]:
    return [command for command in _commands if not groups.is_over(command.leader)]


def _names() -> dict[int, str]:
    """What is running, by process id, without the children of each."""
    commands = {x.leader.pid: x.code for x in _unfinished()}
    if not (table := groups.process_table()):
        return {group: commands[group] for group in groups.send(commands, 0)}
    ours = {pid for pid, (_, _, session) in table.items() if session in commands or _is_marked(pid)}
    tops = sorted(pid for pid in ours if table[pid][0] not in ours)
    wrapped = {x.leader.pid: x.code for x in _unfinished() if x.confined}
    return {pid: wrapped.get(pid) or _command_line(pid) for pid in tops}


def _command_line(pid: int) -> str:
    return _read(pid, "cmdline").replace(b"\0", b" ").decode(errors="replace")


def _is_marked(pid: int) -> bool:
    ((name, value),) = MARKER_ENV.items()
    return f"{name}={value}".encode() in _read(pid, "environ")


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _keep_reading(leader: subprocess.Popen[bytes]) -> None:
    """Without a reader of its pipe, a survivor would die of SIGPIPE when it next prints."""
    with contextlib.suppress(OSError, ValueError):  # the pipe has ended
        if leader.stdout:
            janitor.start_detached("exec 3<&0; cat <&3 &", leader.stdout.fileno())


def _lines(label: str, names: dict[int, str]) -> list[str]:
    lines = [f"{label}: {one_line(name)[:_NAME_WIDTH]} (pid {pid})" for pid, name in names.items()]
    if len(lines) > _MAX_NAMED:
        lines[_MAX_NAMED:] = [f"{label}: {len(lines) - _MAX_NAMED} more"]
    return lines


@atexit.register
def _at_exit() -> None:
    lines = hang_up()
    with contextlib.suppress(OSError, ValueError):  # the terminal may be gone
        for line in lines:
            print(line, file=sys.stderr)
