"""A stdio server's process.

The SDK can start one too, but omk's runner ends all of a program's children, also when omk is
told to quit, and says how it ended. It also lets the server start while the SDK is imported.
"""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from omk.api import OmkError, one_line, run_process

from ..config.variables import ExpandedEntry

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_MAX_QUEUED_LINES = 50_000
_MAX_LOG_LINE_BYTES = 64 * 1024
_EXIT_GRACE_SECONDS = 0.4


class StdioProcess:
    """A server's process, with which omk exchanges lines over stdin and stdout."""

    def __init__(self, expanded: ExpandedEntry, cwd: Path, log: Callable[[str], object]) -> None:
        entry = expanded.entry
        self._argv = [os.path.expanduser(entry.command), *entry.args]  # noqa: PTH111
        self._cwd = expanded.folder(cwd)
        self._env = expanded.environment()
        self._log = log
        self.lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        """What it writes to stdout. None when it has ended."""
        self.ending: str | None = None
        """How it ended."""
        self._output = bytearray()
        self._errors = b""
        self._last_words = ""

    async def __aenter__(self) -> Self:
        if not self._cwd.is_dir():
            raise OmkError(f"its folder {self._cwd} does not exist.")
        theirs, ours = os.pipe()
        file = os.fdopen(ours, "wb", buffering=0)
        self._input, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, file)
        self._task = asyncio.create_task(self._run(theirs))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._input.close()  # the protocol's way of asking a server to leave
        try:
            await asyncio.wait([self._task], timeout=_EXIT_GRACE_SECONDS)
        finally:
            self._task.cancel()
        await asyncio.wait([self._task])

    def send(self, line: bytes) -> None:
        if not self._input.is_closing():
            self._input.write(line + b"\n")

    async def _run(self, stdin: int) -> None:
        try:
            done = await run_process(
                self._argv,
                timeout=None,
                cwd=self._cwd,
                env=self._env,
                stdin=stdin,
                on_output=self._read,
                on_stderr=self._read_errors,
            )
            self._read_errors(b"\n")
            how = f"exited with code {done.code}" if done.code >= 0 else f"got signal {-done.code}"
            self.ending = f"it {how}: {self._last_words}" if self._last_words else f"it {how}."
        except FileNotFoundError:
            self.ending = (
                f'the program "{self._argv[0]}" was not found. Install it, or mend "command".'
            )
        except (OSError, ValueError) as error:
            self.ending = f"{self._argv[0]} cannot start: {getattr(error, 'strerror', error)}."
        except OmkError as error:
            self.ending = str(error)
        finally:
            os.close(stdin)
            self.lines.put_nowait(None)

    def _read(self, chunk: bytes) -> None:
        self._output += chunk
        if len(self._output) > MAX_MESSAGE_BYTES:
            raise OmkError(f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MB.")
        if self.lines.qsize() > _MAX_QUEUED_LINES:
            raise OmkError("it writes faster than omk can read.")
        if b"\n" in chunk:
            *lines, self._output = self._output.split(b"\n")
            for line in lines:
                self.lines.put_nowait(bytes(line))

    def _read_errors(self, chunk: bytes) -> None:
        *lines, rest = (self._errors + chunk).split(b"\n")
        self._errors = rest[:_MAX_LOG_LINE_BYTES]
        for line in lines:
            if (text := line.decode(errors="replace")).strip():
                self._log(text)
                # A stack trace often follows the line that says what is wrong.
                if "error" in text.lower() or "error" not in self._last_words.lower():
                    self._last_words = one_line(text)
