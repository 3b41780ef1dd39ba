"""Runs a parser as a program of its own, which a deadline or Escape can end."""

import atexit
import contextlib
import os
import subprocess
import sys
from pathlib import Path

from omk.system import process
from omk.system.programs import safe_path
from omk.system.threads import in_thread

_FOLDER = Path(__file__).parent
_WORKING_FOLDER = _FOLDER.parent  # so that no relative PYTHONPATH reaches the project's code


async def run_worker(
    name: str, *arguments: str | Path, stdin: bytes | None = None, timeout: float, limit: int
) -> process.ProcessResult:
    """`name` is a file beside this one. Raises OSError if it cannot start."""
    return await process.run(
        [sys.executable, "-P", _FOLDER / name, *arguments],
        stdin=stdin,
        env={"PATH": safe_path()},
        cwd=_WORKING_FOLDER,
        timeout=timeout,
        limit=limit,
    )


class KeptWorker:
    """A worker that stays for the next request, since starting Python takes longer than most.

    It answers each line with lines that end in an empty one. It must end by itself when its input
    closes and when its time is up, for nothing else ends it if omk is killed.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._idle: list[subprocess.Popen[bytes]] = []
        atexit.register(self._end_idle)
        os.register_at_fork(after_in_child=self._idle.clear)

    async def ask(self, request: bytes) -> list[bytes]:
        """The lines of the answer, as far as it got. Raises OSError if it cannot start."""
        worker = self._take()
        complete = False
        try:
            lines, complete = await in_thread(_exchange, worker, request)
        finally:
            if complete and not self._idle:
                self._idle.append(worker)
            else:
                worker.kill()
                await in_thread(_end, worker)
        return lines

    def _take(self) -> subprocess.Popen[bytes]:
        while self._idle:
            if (worker := self._idle.pop()).poll() is None:
                return worker
            _end(worker)
        return subprocess.Popen(
            [sys.executable, "-P", _FOLDER / self._name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PATH": safe_path()},
            cwd=_WORKING_FOLDER,
            start_new_session=True,
        )

    def _end_idle(self) -> None:
        while self._idle:
            _end(self._idle.pop())


def _exchange(worker: subprocess.Popen[bytes], request: bytes) -> tuple[list[bytes], bool]:
    """The whole lines of the answer, and whether it came to its end."""
    assert worker.stdin and worker.stdout
    lines: list[bytes] = []
    with contextlib.suppress(OSError, ValueError):  # it has ended
        worker.stdin.write(request + b"\n")
        worker.stdin.flush()
        for line in worker.stdout:
            if line == b"\n":
                return lines, True
            if line.endswith(b"\n"):
                lines.append(line)
    return lines, False


def _end(worker: subprocess.Popen[bytes]) -> None:
    worker.kill()
    with contextlib.suppress(OSError), worker:  # which closes its pipes, and waits
        pass
