"""Starts a command that goes on after its call, with its output in a file."""

import asyncio
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from omk.api.context import Context
from omk.system import groups, leftovers, process
from omk.system.secrets import log_writer
from omk.system.threads import in_thread
from omk.tools.shell.runner import (
    CommandOutput,
    environment,
    exit_status,
    explained_start,
)

_SETTLE_SECONDS = 1
"""Long enough to see a command fail at once, as on a port that is in use."""
_MAX_FIRST_OUTPUT = 1024**2

_watchers: set[asyncio.Task[None]] = set()


class BackgroundStart(NamedTuple):
    """The state of a background command just after its start."""

    note: str
    """Tells the model how to follow the command, and how to end it."""
    exit_code: int | None


async def start(
    argv: list[str], cwd: Path, timeout: float | None, output: CommandOutput, ctx: Context
) -> BackgroundStart:
    """`output` gets what it prints at first. Raises OmkError if it cannot start."""
    with explained_start(argv, cwd):
        descriptor, log = tempfile.mkstemp(".log", "omk-background-", ctx.outputs_dir())
        with os.fdopen(descriptor, "wb") as file:
            writer = await log_writer.start(ctx.redactor, file)
        assert writer.stdin
        with writer.stdin as pipe:
            leader = subprocess.Popen(
                argv,
                cwd=cwd,
                env=os.environ | environment(ctx.settings),
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
    confined = argv[1] != "-c"  # a wrapper comes before the shell
    leftovers.adopt(leader, argv[-1], confined=confined)
    watcher = asyncio.create_task(_watch(leader, writer, timeout))
    _watchers.add(watcher)
    watcher.add_done_callback(_watchers.discard)
    try:
        await asyncio.wait([watcher], timeout=_SETTLE_SECONDS)
    except asyncio.CancelledError:
        await process.stop({leader.pid})
        raise
    code = leader.returncode
    if code is not None and not groups.living({leader.pid}):
        await asyncio.wait([watcher], timeout=_SETTLE_SECONDS)  # for the last of its output
    with Path(log).open("rb") as printed:
        output.add(printed.read(_MAX_FIRST_OUTPUT))
    await output.end()
    if code is not None:
        return BackgroundStart(f"The shell has already exited. Output: {log}", exit_status(code))
    ending = "only its timeout or omk's exit" if confined else f"`kill -- -{leader.pid}`"
    return BackgroundStart(f"Running in the background; {ending} ends it. Output: {log}", None)


async def _watch(
    leader: subprocess.Popen[bytes], writer: subprocess.Popen[bytes], timeout: float | None
) -> None:
    try:
        await asyncio.wait_for(in_thread(leader.wait), timeout)
    except TimeoutError:
        await process.stop({leader.pid})
    await in_thread(writer.wait)
