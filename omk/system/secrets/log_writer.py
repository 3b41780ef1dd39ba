"""A program that copies a background command's output to its log, without the secrets.

It is a process of its own because the command may outlive omk. It ends when the output does.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

from omk.system.programs import safe_path
from omk.system.secrets.redactor import Redactor
from omk.system.secrets.stream import RedactedBytes
from omk.system.threads import in_thread

_CHUNK = 64 * 1024
_REFRESH_SECONDS = 0.1


async def start(redactor: Redactor, log: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start it, and wait until it is ready for output on its stdin. Raises OSError."""
    writer = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        cwd=Path(__file__).parent,  # so that no relative PYTHONPATH reaches the project's code
        env=os.environ | {"PATH": safe_path()},
        start_new_session=True,
    )

    def brief() -> None:
        assert writer.stdin and writer.stdout
        with writer.stdout:
            pickle.dump(redactor.knowledge(), writer.stdin)
            writer.stdin.flush()
            if not writer.stdout.read(1):
                raise OSError(0, "the writer of its log did not start")

    try:
        await in_thread(brief)
    except BaseException:
        writer.kill()
        raise
    return writer


def _main() -> None:
    redactor = Redactor.knowing(pickle.load(sys.stdin.buffer))
    stream = RedactedBytes(redactor)
    redactor.refresh()
    os.write(1, b".")
    due = 0.0
    while chunk := os.read(0, _CHUNK):
        # The command may have just written a file of secrets. A flood cannot wait for that.
        if len(chunk) < _CHUNK // 2:
            time.sleep(max(0, due - time.monotonic()))
        if time.monotonic() >= due:
            redactor.refresh()
            due = time.monotonic() + _REFRESH_SECONDS
        _write(stream.feed(chunk))
    _write(stream.feed(b"", last=True))


def _write(data: bytes) -> None:
    """Ending on a full disk would kill the command with SIGPIPE."""
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(2, data) :]


if __name__ == "__main__":
    _main()
