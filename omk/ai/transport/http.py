"""Kept-alive HTTP connections, through the proxies that the environment names."""

import asyncio
import base64
import contextlib
import re
import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple, Self

from omk.ai.request import ProviderError
from omk.ai.transport import routing
from omk.ai.transport.addresses import public_address
from omk.ai.transport.connection import Connection, Response
from omk.ai.transport.routing import Origin, Target
from omk.system import network

if TYPE_CHECKING:
    from omk.ai.transport.httpx_pools import HttpxPools

_MAX_ANSWER = 8 * 1024 * 1024
_UNPACKED_CHUNK = 256 * 1024


class FetchedResponse(NamedTuple):
    """The status and the whole body of a small response."""

    status: int
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Connections:
    """A pool of HTTP connections for each server. Requests are never retried or redirected."""

    def __init__(self, *, proxy_loopback: bool = True) -> None:
        self._proxy_loopback = proxy_loopback
        self._has_proxy: dict[Origin, bool] = {}
        self._idle: dict[Origin, list[Connection]] = {}
        self._busy: set[Connection] = set()
        self._proxied: HttpxPools | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def fetch(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None, *, seconds: float
    ) -> FetchedResponse:
        """A small answer, whole. With a `body` the request is a POST."""
        self.prepare(url)  # not on the server's time
        try:
            async with (
                asyncio.timeout(seconds),
                self.open("POST" if body else "GET", url, headers, body) as response,
            ):
                return FetchedResponse(
                    response.status, await read_start(response, _MAX_ANSWER, seconds)
                )
        except TimeoutError as error:
            raise routing.unreachable(public_address(url), error) from None

    def prepare(self, url: str) -> None:
        """Do the slow parts of a first request to `url`, ahead of its deadline."""
        origin = routing.parse_url(url).origin
        self._proxy_pools(origin)
        if origin.scheme == "https":
            routing.tls_context()

    @asynccontextmanager
    async def open(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        join: bool = False,
    ) -> AsyncIterator[Response]:
        """Send a request. With `join`, chunks that have piled up may come as one.

        Network failures raise ProviderError.
        """
        target = routing.parse_url(url)
        headers = _all_headers(target, headers, body)
        if pools := self._proxy_pools(target.origin):
            async with pools.open(method, target, headers, body) as response:
                yield _unpacking(response, target.origin)
            return
        connection = self._reuse(target.origin) or await Connection.open(target.origin)
        self._busy.add(connection)
        try:
            response = await connection.request(method, target.path, headers, body, join=join)
            yield _unpacking(response, target.origin)
        finally:
            self._release(target.origin, connection)

    def _proxy_pools(self, origin: Origin) -> "HttpxPools | None":
        if origin not in self._has_proxy:
            exempt = not self._proxy_loopback and re.fullmatch(
                r"localhost|127\.[\d.]+|::1", origin.host
            )
            self._has_proxy[origin] = not exempt and bool(network.proxy_for(*origin))
        if not self._has_proxy[origin]:
            return None
        from omk.ai.transport.httpx_pools import HttpxPools

        self._proxied = self._proxied or HttpxPools()
        return self._proxied

    def _reuse(self, origin: Origin) -> Connection | None:
        idle = self._idle.get(origin)
        while idle:
            if (connection := idle.pop()).reusable:
                return connection
            connection.close()
        return None

    def _release(self, origin: Origin, connection: Connection) -> None:
        self._busy.discard(connection)
        idle = self._idle.setdefault(origin, [])
        if connection.reusable and len(idle) < routing.MAX_IDLE_CONNECTIONS:
            idle.append(connection)
        else:
            connection.close()

    async def aclose(self) -> None:
        for connections in (self._busy, *self._idle.values()):
            for connection in connections:
                connection.close()
        self._idle.clear()
        self._has_proxy.clear()
        await asyncio.sleep(0)  # asyncio closes the sockets in its next round
        if self._proxied:
            await self._proxied.aclose()


def _all_headers(target: Target, given: Mapping[str, str], body: bytes | None) -> dict[str, str]:
    headers = {
        "host": target.origin.authority,
        "user-agent": network.USER_AGENT,
        "accept-encoding": "identity",
    }
    if target.login:
        headers["authorization"] = f"Basic {base64.b64encode(target.login.encode()).decode()}"
    for name, value in given.items():
        sendable = value.isascii() and value.isprintable()
        if not (sendable and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise ProviderError(
                "invalid",
                f"Cannot send the header {name!r}: it holds a character that headers may not.",
            )
        headers[name.lower()] = value.strip()
    if body is not None:
        headers["content-length"] = str(len(body))
    return headers


def _unpacking(response: Response, origin: Origin) -> Response:
    """Some gateways compress an answer although they were asked not to."""

    async def unpack() -> AsyncIterator[bytes]:
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            async for chunk in response.chunks:
                while part := unpacker.decompress(chunk, _UNPACKED_CHUNK):
                    yield part
                    chunk = unpacker.unconsumed_tail
        except zlib.error:
            raise routing.broken(str(origin), OSError("its answer cannot be unpacked")) from None

    packed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    return response._replace(chunks=unpack()) if packed else response


async def read_start(response: Response, limit: int, seconds: float) -> bytes:
    """As much of a body as arrives in time, up to `limit` bytes."""
    body = bytearray()
    with contextlib.suppress(TimeoutError, ProviderError):
        async with asyncio.timeout(seconds):
            async for chunk in response.chunks:
                body += chunk
                if len(body) >= limit:
                    break
    return bytes(body[:limit])
