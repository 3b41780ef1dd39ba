"""Runs one scripted conversation again and again, in children that die of SIGKILL on the way.

Each dies at a seeded count of function calls, which a busy machine does not shift. Next to its
session it lists the messages that it had announced as finished. Arguments: a folder, a number.
"""

import asyncio
import os
import random
import signal
import sys
from pathlib import Path

from omk import create_session
from omk.agent.events import MessageEnd
from omk.system.wire import encode


async def converse(file, fatal_call):
    """Returns how many calls the run took."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1
        if calls == fatal_call:
            os.kill(os.getpid(), signal.SIGKILL)

    def announce(event):
        if isinstance(event, MessageEnd):
            told.write(encode(event.message) + b"\n")

    with file.with_suffix(".told").open("wb", buffering=0) as told:
        async with create_session(session=file, discover=False) as session:
            session.subscribe(announce)
            sys.settrace(count)
            await session.prompt("work")
            sys.settrace(None)
    return calls


def main(folder, times):
    asyncio.run(converse(folder / "imports", None))
    calls = asyncio.run(converse(folder / "whole", None))
    rng, killed = random.Random(0), 0
    while killed < times:
        fatal_call = rng.randrange(1, calls)
        if (child := os.fork()) == 0:
            asyncio.run(converse(folder / child_name(killed), fatal_call))
            os._exit(0)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL:
            killed += 1
        else:  # this run happened to need fewer calls
            (folder / child_name(killed)).unlink()


def child_name(number):
    return f"{number}.jsonl"


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
