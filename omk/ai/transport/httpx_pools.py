"""httpx's connections, for requests that go through a proxy and for those that litellm makes."""

import importlib
import sys
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from omk.ai.request import ProviderError
from omk.ai.transport import routing
from omk.ai.transport.connection import Response
from omk.ai.transport.routing import Origin, Target, tls_context
from omk.system import network

if TYPE_CHECKING:
    import httpx

_importing = threading.Lock()


def load_httpx() -> None:
    """Import httpx without its command line, which outweighs the rest."""
    modules: dict[str, Any] = sys.modules
    with _importing:
        if "httpx" not in modules:
            modules["httpx._main"] = None
            try:
                importlib.import_module("httpx")
            finally:
                del modules["httpx._main"]


class HttpxPools:
    """An httpx transport for each server, by way of the proxy that the environment names."""

    def __init__(self) -> None:
        load_httpx()
        self._pools: dict[Origin, tuple[httpx.AsyncHTTPTransport, str]] = {}

    @asynccontextmanager
    async def open(
        self, method: str, target: Target, headers: Mapping[str, str], body: bytes | None
    ) -> AsyncIterator[Response]:
        import httpx

        _, where = self._pool_for(target.origin)
        timeout = {"timeout": {"connect": routing.CONNECT_SECONDS}}

        async def read(response: httpx.Response) -> AsyncIterator[bytes]:
            try:
                async for chunk in response.aiter_raw():
                    yield chunk
            except httpx.TransportError as error:
                raise routing.broken(where, error) from None

        try:
            url = f"{target.origin}{target.path}"
            response = await self.send(
                httpx.Request(method, url, headers=headers, content=body, extensions=timeout)
            )
        except (
            httpx.ConnectError,
            httpx.ConnectTimeout,
            httpx.ProxyError,
            httpx.InvalidURL,
        ) as error:
            raise routing.unreachable(where, error) from None
        except httpx.TransportError as error:
            raise routing.broken(where, error) from None
        try:
            yield Response(response.status_code, dict(response.headers), read(response))
        finally:
            await response.aclose()

    async def send(self, request: "httpx.Request") -> "httpx.Response":
        """Send a request as an httpx transport would. It raises httpx's exceptions."""
        import httpx

        pool, _ = self._pool_for(routing.parse_url(str(request.url)).origin)
        try:
            return await pool.handle_async_request(request)
        except _socks_errors() as error:
            raise httpx.ProxyError(f"it does not speak SOCKS 5 ({error})") from None

    def _pool_for(self, origin: Origin) -> tuple["httpx.AsyncHTTPTransport", str]:
        if origin not in self._pools:
            self._pools[origin] = _pool(origin)
        return self._pools[origin]

    async def aclose(self) -> None:
        pools = self._pools
        self._pools = {}
        for pool, _ in pools.values():
            await pool.aclose()


def _pool(origin: Origin) -> tuple["httpx.AsyncHTTPTransport", str]:
    """A transport for a server, and words for that server and the way to it."""
    import httpx

    address = network.proxy_for(*origin)
    # httpx passes None through, so that a plain connection loads no certificates.
    verify: Any = tls_context() if origin.scheme == "https" else None
    limits = httpx.Limits(
        max_connections=None,
        max_keepalive_connections=routing.MAX_IDLE_CONNECTIONS,
        keepalive_expiry=routing.KEEP_ALIVE_SECONDS,
    )
    if not address:
        return httpx.AsyncHTTPTransport(verify, limits=limits), str(origin)
    try:
        secure = address.startswith("https:")
        proxy = httpx.Proxy(address, ssl_context=tls_context() if secure else None)
        transport = httpx.AsyncHTTPTransport(verify, limits=limits, proxy=proxy)
    except (ValueError, httpx.InvalidURL):
        raise ProviderError(
            "invalid",
            f"Cannot use the proxy in {origin.scheme.upper()}_PROXY or ALL_PROXY. Give an address "
            "that starts with http://, https:// or socks5://.",
        ) from None
    return transport, f"{origin} through the proxy {proxy.url.netloc.decode()}"


def _socks_errors() -> tuple[type[Exception], ...]:
    """httpx lets these through when a proxy does not speak SOCKS."""
    socks = sys.modules.get("socksio")
    return (socks.SOCKSError,) if socks else ()
