"""Where a request goes, and the errors for when it does not get there."""

import os
import re
import ssl
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from omk.ai.request import ProviderError
from omk.system import network

CONNECT_SECONDS = 20
KEEP_ALIVE_SECONDS = 55
MAX_IDLE_CONNECTIONS = 16
_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    """A server, by the parts of its address that a connection depends on."""

    scheme: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


class Target(NamedTuple):
    """A URL, taken apart for a request."""

    origin: Origin
    path: str
    login: str | None
    """`user:password`, if the URL has them."""


@lru_cache(maxsize=16)
def parse_url(url: str) -> Target:
    try:
        parts = urlsplit(url)
        if not url.isprintable():
            raise ValueError("it holds a control character")
        if parts.scheme not in _PORTS or not parts.hostname:
            raise ValueError("it must start with http:// or https://")
        host = parts.hostname
        host = host if host.isascii() else host.encode("idna").decode()
    except ValueError as error:
        raise _invalid(str(error)) from None
    try:
        port = parts.port or _PORTS[parts.scheme]
    except ValueError:
        raise _invalid("the port is out of range") from None
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    login = None
    if parts.username or parts.password:
        login = unquote(f"{parts.username}:{parts.password or ''}")
    return Target(Origin(parts.scheme, host, port), quote(path, "%/?:@!$&'()*+,;=[]|^"), login)


def _invalid(reason: str) -> ProviderError:
    return ProviderError("invalid", f"The server's address is not valid: {reason}.")


def tls_context() -> ssl.SSLContext:
    try:
        return network.tls_context()
    except OSError as error:
        names = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
        named = " or ".join(name for name in names if os.environ.get(name)) or "the system"
        raise ProviderError(
            "invalid", f"Cannot load the certificates in {named}: {error}"
        ) from None


def unreachable(where: str, error: BaseException) -> ProviderError:
    cause = _cause(error)
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        advice = "If you trust its issuer, name that certificate in NODE_EXTRA_CA_CERTS."
        if missing := network.missing_certificates():
            advice = f"NODE_EXTRA_CA_CERTS names {missing}, which does not exist."
    elif "proxy" in where:
        advice = "Check the proxy, or list the host in NO_PROXY."
    else:
        advice = "Check that the server is running, your network, and the address that you set."
    return ProviderError("unreachable", f"Cannot connect to {where}: {cause}. {advice}")


def broken(where: str, error: BaseException) -> ProviderError:
    return ProviderError("network", f"The connection to {where} broke: {_cause(error)}. Try again.")


def _cause(error: BaseException) -> str:
    """The innermost reason: the outer ones only say that all attempts failed."""
    reason = str(error)
    inner: BaseException | None = error
    for _ in range(16):
        if isinstance(inner, BaseExceptionGroup):
            inner = inner.exceptions[0]
        if inner is None:
            break
        if isinstance(inner, ConnectionError) and inner.errno:
            return os.strerror(inner.errno).lower()
        # asyncio keeps only the texts when each of a name's addresses fails.
        if several := re.match(r"Multiple exceptions: .*\[Errno (\d+)\]", str(inner)):
            return os.strerror(int(several[1])).lower()
        if isinstance(inner, TimeoutError):
            return "timed out"
        reason = str(inner) if isinstance(inner, OSError) and str(inner) else reason
        inner = inner.__cause__ or inner.__context__
    return reason.rstrip(".") or "closed by the server"
