"""One HTTP/1.1 connection straight to a server. llhttp parses what comes back.

Importing httpx takes a quarter of a short run, and its parser most of the time of a fast stream.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple, Self, cast

import httptools

from omk.ai.transport import routing
from omk.ai.transport.routing import Origin

_MAX_HEAD = 256 * 1024
_MAX_UNREAD = 256 * 1024


class Response(NamedTuple):
    """A response whose body is yet to be read. Reading it may raise ProviderError."""

    status: int
    headers: dict[str, str]
    """By their names in lower case."""
    chunks: AsyncIterator[bytes]

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class _Incoming:
    """One response as it arrives. The parser calls the methods named `on_…`."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.unread: deque[bytes] = deque()
        self.complete = False
        self.keeps_alive = False
        self.parser = httptools.HttpResponseParser(self)
        # These are dangers to a server. Clients accept them, so small servers get away with them.
        self.parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("a second response")

    def on_header(self, name: bytes, value: bytes) -> None:
        key = name.decode("latin-1").lower()
        text = value.decode(errors="replace").strip()
        self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) >= 200:
            self.status = status
        else:  # "100 Continue" and the like come ahead of the response
            self.headers.clear()

    def on_body(self, body: bytes) -> None:
        self.unread.append(body)

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)
        self.keeps_alive = self.complete and self.parser.should_keep_alive()

    @property
    def ends_with_connection(self) -> bool:
        return bool(self.status) and not {"content-length", "transfer-encoding"} & set(self.headers)


class Connection(asyncio.Protocol):
    """A connection that carries one request at a time."""

    _transport: asyncio.Transport

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._incoming = _Incoming()
        self._received = 0
        """Bytes since the reader last had nothing left to read."""
        self._failure: Exception | None = None
        self._changed = asyncio.Event()
        self._last_heard = 0.0

    @classmethod
    async def open(cls, origin: Origin) -> Self:
        context = routing.tls_context() if origin.scheme == "https" else None
        try:
            async with asyncio.timeout(routing.CONNECT_SECONDS):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: cls(origin),
                    origin.host,
                    origin.port,
                    ssl=context,
                    happy_eyeballs_delay=0.25,
                )
        except (OSError, ValueError) as error:
            raise routing.unreachable(str(origin), error) from None
        return connection

    @property
    def reusable(self) -> bool:
        fresh = time.time() - self._last_heard < routing.KEEP_ALIVE_SECONDS  # counts a suspend
        return fresh and self._incoming.keeps_alive and not self._transport.is_closing()

    async def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None, *, join: bool
    ) -> Response:
        """With `join`, the chunks of the body that have piled up come as one."""
        incoming = self._incoming = _Incoming()
        self._received = 0
        lines = [f"{method} {path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
        self._transport.resume_reading()
        self._transport.write("\r\n".join(lines).encode() + (body or b""))
        while not incoming.status:
            await self._more()
        return Response(incoming.status, incoming.headers, self._read(incoming, join))

    def close(self) -> None:
        self._transport.abort()

    async def _read(self, incoming: _Incoming, join: bool) -> AsyncIterator[bytes]:
        unread = incoming.unread
        while unread or not incoming.complete:
            if not unread:
                self._received = 0
                self._transport.resume_reading()
                await self._more()
            elif join:
                backlog = b"".join(unread)
                unread.clear()
                yield backlog
            else:
                yield unread.popleft()

    async def _more(self) -> None:
        if self._failure:
            raise routing.broken(str(self._origin), self._failure)
        self._changed.clear()
        await self._changed.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._last_heard = time.time()
        self._received += len(data)
        try:
            self._incoming.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(OSError("its answer is not valid HTTP"))
        if not self._incoming.status and self._received > _MAX_HEAD:
            self._fail(OSError("its answer's headers are over 256 KB"))
        elif self._received > _MAX_UNREAD and not self._incoming.complete:
            self._transport.pause_reading()
        self._changed.set()

    def connection_lost(self, error: Exception | None) -> None:
        if not (error or self._failure) and self._incoming.ends_with_connection:
            self._incoming.complete = True
        self._fail(error or OSError("closed by the server"))

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._transport.abort()
        self._changed.set()
