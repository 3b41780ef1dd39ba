"""Gives litellm omk's connections. Its own know no SOCKS, address ranges or extra certificates."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import httpx
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

from omk.ai.transport.httpx_pools import HttpxPools

_LINGER_SECONDS = 0.05


class _Body(httpx.AsyncByteStream):
    """A response body that is read to its end on closing. litellm stops at the last event, and a
    connection can be reused only if its body was read out.
    """

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._chunks = response.aiter_raw()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._chunks:
            yield chunk

    async def aclose(self) -> None:
        try:
            with contextlib.suppress(TimeoutError, RuntimeError, httpx.HTTPError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await anext(self._chunks, None)
        finally:
            await self._response.aclose()


class _Transport(httpx.AsyncBaseTransport):
    """An httpx transport over omk's connection pools."""

    def __init__(self) -> None:
        self._pools = HttpxPools()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await self._pools.send(request)
        return httpx.Response(
            response.status_code, headers=response.headers, stream=_Body(response)
        )

    async def aclose(self) -> None:
        await self._pools.aclose()


def install() -> None:
    """Every client that litellm makes, those of the vendors' SDKs too, gets its transport here."""
    AsyncHTTPHandler.create_async_transport = staticmethod(lambda *_, **__: _Transport())
