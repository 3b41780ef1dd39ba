"""JSON-RPC with one server's process, framed by Content-Length."""

import asyncio
import itertools
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from omk.api import OmkError, ToolError, lazy_pattern, one_line, run_process

_HEADER = lazy_pattern(rb"content-length: *(\d+)\r\n(?:[^\r\n]+\r\n)*\r\n", re.IGNORECASE)
_MAX_MESSAGE_BYTES = 64 * 1024**2
_MAX_STRAY_BYTES = 64 * 1024
_NO_SUCH_METHOD = -32601
_RETRY_CODES = (-32801, -32802)
"""The content changed meanwhile, or the server called the request off."""
_ATTEMPTS = 5

Listener = Callable[[Any], Any]


class ResponseError(ToolError):
    """An error with which the server answered a request."""

    def __init__(self, name: str, error: dict[str, Any]) -> None:
        super().__init__(f"{name} says: {one_line(str(error.get('message')))[:500]}")
        self.code = error.get("code")


class Connection:
    """A language server's process, and the requests that await its answers."""

    def __init__(self, name: str, listeners: dict[str, Listener]) -> None:
        """`listeners` take the server's notifications, and answer its requests."""
        self._name = name
        self._listeners = listeners
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._input: asyncio.WriteTransport | None = None
        self._unsent = self._last_words = ""
        self._output = bytearray()
        self.ending: str | None = None
        """How the process ended."""

    async def run(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None
    ) -> None:
        """Until the process ends. Cancelling ends it."""
        theirs, ours = os.pipe()
        ending = "was stopped"
        try:
            self._input, _ = await asyncio.get_running_loop().connect_write_pipe(
                asyncio.Protocol, os.fdopen(ours, "wb", buffering=0)
            )
            self._input.write(self._unsent.encode())
            done = await run_process(
                argv,
                timeout=None,
                cwd=cwd,
                env=env,
                stdin=theirs,
                on_output=self._read,
                on_stderr=self._read_errors,
            )
            how = f"exited with code {done.code}" if done.code >= 0 else f"got signal {-done.code}"
            ending = f"{how} ({self._last_words})" if self._last_words else how
        except (OSError, OmkError) as error:
            ending = f"failed ({error})"
        finally:
            os.close(theirs)
            self.end(ending)

    def end(self, ending: str) -> None:
        self.ending = self.ending or ending
        if self._input and not self._input.is_closing():
            self._input.abort()
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(None)

    def notify(self, method: str, params: Any) -> None:
        self._send({"method": method, "params": params})

    async def request(self, method: str, params: Any) -> Any:
        """Send a request and return its result. The caller sets the deadline."""
        for attempt in range(_ATTEMPTS):
            await asyncio.sleep(0.1 * attempt)
            answer = await self._exchange(method, params)
            if not (error := answer.get("error")):
                return answer.get("result")
            if error.get("code") not in _RETRY_CODES:
                break
        raise ResponseError(self._name, answer["error"])

    async def _exchange(self, method: str, params: Any) -> dict[str, Any]:
        id = next(self._ids)
        waiting = self._waiting[id] = asyncio.get_running_loop().create_future()
        self._send({"id": id, "method": method, "params": params})
        try:
            if self.ending or not (answer := await waiting):
                raise ToolError(f"{self._name} {self.ending}.")
            return dict(answer)
        except asyncio.CancelledError:
            self.notify("$/cancelRequest", {"id": id})
            raise
        finally:
            del self._waiting[id]

    def _send(self, message: dict[str, Any]) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message})  # ASCII, so characters are bytes
        frame = f"Content-Length: {len(body)}\r\n\r\n{body}"
        if self._input is None:
            self._unsent += frame
        elif not self._input.is_closing():
            self._input.write(frame.encode())

    def _read(self, chunk: bytes) -> None:
        self._output += chunk
        # Searched for, because a shell's start-up or a wrapper script may print first.
        while header := _HEADER.search(self._output, 0, _MAX_STRAY_BYTES):
            start = header.end()
            size = int(header[1])
            if size > _MAX_MESSAGE_BYTES:
                raise OmkError(f"it sent a message of over {_MAX_MESSAGE_BYTES >> 20} MB")
            if len(self._output) < start + size:
                return
            body = self._output[start : start + size]
            del self._output[: start + size]
            try:
                self._take(json.loads(body))
            except (ValueError, TypeError, LookupError, AttributeError):
                raise OmkError("it sent a malformed message") from None
        if len(self._output) > _MAX_STRAY_BYTES:
            raise OmkError("its output is not the language server protocol")

    def _take(self, message: dict[str, Any]) -> None:
        if "method" not in message:
            if (waiting := self._waiting.get(message["id"])) and not waiting.done():
                waiting.set_result(message)
        elif listener := self._listeners.get(message["method"]):
            result = listener(message.get("params"))
            if "id" in message:
                self._send({"id": message["id"], "result": result})
        elif "id" in message:
            error = {"code": _NO_SUCH_METHOD, "message": "omk does not offer this"}
            self._send({"id": message["id"], "error": error})

    def _read_errors(self, chunk: bytes) -> None:
        for line in filter(str.strip, chunk.decode(errors="replace").split("\n")):
            # A stack trace often follows the line that says what is wrong.
            if line.lower().startswith("error") or not self._last_words.lower().startswith("error"):
                self._last_words = one_line(line)[:200]
