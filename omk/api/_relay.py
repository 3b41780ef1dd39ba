"""What runs inside a Dask worker: it starts an omk for each client, and passes bytes both ways.

Dask finds a function by its module's name, which an extension's modules do not keep from one
process to the next. Nothing here is paid for, so it does no harm if Dask runs a task twice.
"""

import asyncio
import contextlib
import hashlib
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from omk import __version__
from omk.config.paths import bundled
from omk.system.git import Git, GitUnavailable

_MAX_BYTES = 1024 * 1024
_MAX_STDERR_BYTES = 2000
_EXIT_SECONDS = 30
_POLLS_PER_LEASE = 5
_pipes: dict[str, "_Pipe"] = {}


def installation() -> dict[str, Any]:
    """This machine's omk: its `version`, a `digest` of its code, and whether it has `git`."""
    digest = hashlib.sha256()
    for folder in (Path(__file__).parents[1], bundled("extensions")):
        for name in sorted(str(file.relative_to(folder)) for file in folder.rglob("*.py")):
            if not name.startswith("_bundled"):
                digest.update(name.encode() + b"\0" + (folder / name).read_bytes())
    try:
        has_git = Git(Path("/")).run_blocking("--version").ok
    except GitUnavailable:
        has_git = False
    return {"version": __version__, "digest": digest.hexdigest()[:12], "git": has_git}


async def open_pipe(pipe: str, lease: float, dask_worker: Any) -> None:
    """For Dask's `Client.run`: start an omk, which ends once nobody has read it for `lease`.

    The worker's handlers `omk_write`, `omk_read` and `omk_stop` then reach it.
    """
    dask_worker.handlers |= {"omk_write": _write, "omk_read": _read, "omk_stop": _stop}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "omk.modes.worker"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    _pipes[pipe] = _Pipe(pipe, process, lease)


async def hold_slot(pipe: str, slot: int) -> None:
    """A Dask task that takes one of the worker's slots, says so, and waits to be released."""
    if found := _pipes.get(pipe):
        await found.hold(slot)


async def _write(pipe: str, data: bytes, released: list[int]) -> None:
    if found := _pipes.get(pipe):
        await found.write(data, released)


async def _read(pipe: str) -> dict[str, Any]:
    if found := _pipes.get(pipe):
        return await found.read()
    return {"data": b"", "granted": [], "ended": "its lease ran out"}


def _stop(pipe: str) -> None:
    if found := _pipes.get(pipe):
        found.stop()


class _Pipe:
    """One client's omk, with the slots that the client holds."""

    def __init__(self, id: str, process: asyncio.subprocess.Process, lease: float) -> None:
        self._id = id
        self._process = process
        self._lease = lease
        self._output = bytearray()
        self._granted: list[int] = []
        self._releases: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._news = asyncio.Event()
        self._ended: str | None = None
        self._loop = asyncio.get_running_loop()
        self._expiry = self._loop.call_later(lease, self._expire)
        self._life = asyncio.create_task(self._live())

    async def hold(self, slot: int) -> None:
        if self._ended is None:
            self._granted.append(slot)
            self._news.set()
            await self._releases[slot].wait()
            del self._releases[slot]

    async def write(self, data: bytes, released: list[int]) -> None:
        for slot in released:
            self._releases[slot].set()
        if self._process.stdin and not self._process.stdin.is_closing():
            self._process.stdin.write(data)
            with contextlib.suppress(ConnectionError):  # the next read says why it ended
                await self._process.stdin.drain()

    async def read(self) -> dict[str, Any]:
        """It waits a while for something to tell, and renews the lease."""
        self._expiry.cancel()
        self._expiry = self._loop.call_later(self._lease, self._expire)
        if not (self._output or self._granted or self._ended):
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), self._lease / _POLLS_PER_LEASE)
        data = bytes(self._output[:_MAX_BYTES])
        del self._output[:_MAX_BYTES]
        granted, self._granted = self._granted, []
        return {"data": data, "granted": granted, "ended": None if self._output else self._ended}

    async def _live(self) -> None:
        assert self._process.stdout
        complaint = asyncio.create_task(self._last_complaint())
        while data := await self._process.stdout.read(_MAX_BYTES):
            self._output += data
            self._news.set()
        await asyncio.wait([complaint], timeout=1)
        said = complaint.result() if complaint.done() else ""
        self._ended = f"its omk ended: {said}" if said else "its omk ended"
        self._news.set()
        self.stop()

    async def _last_complaint(self) -> str:
        assert self._process.stderr
        said = b""
        while data := await self._process.stderr.read(_MAX_BYTES):
            said = (said + data)[-_MAX_STDERR_BYTES:]
        return said.decode(errors="replace").strip().rpartition("\n")[2]

    def _expire(self) -> None:
        _pipes.pop(self._id, None)
        self.stop()

    def stop(self) -> None:
        """At the end of its input, omk stops its work and removes its copies."""
        assert self._process.stdin
        self._process.stdin.close()
        self._loop.call_later(_EXIT_SECONDS, self._kill)
        for release in self._releases.values():
            release.set()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
