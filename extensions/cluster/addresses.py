"""Where a cluster is, and whether it may be reached without TLS."""

import importlib.util
import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from omk.api import UsageError, offline

DEFAULT_PORT = 8786
MAX_LOCAL_WORKERS = 64


class Address(NamedTuple):
    """That of a scheduler or a worker."""

    host: str
    port: int
    tls: bool

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'tls' if self.tls else 'tcp'}://{host}:{self.port}"


def parse_address(text: str) -> Address:
    """Without a scheme, it is TLS unless the host is this machine. Raises UsageError."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("", "tcp", "tls") or parts.path.strip("/"):
        raise UsageError(f'"{text}" is not an address such as tls://10.0.0.5:{DEFAULT_PORT}.')
    if host == "localhost":
        host = "127.0.0.1"
    ip = _as_ip(host)
    if ip and ip.is_unspecified:
        raise UsageError(f"Name the address that other machines reach this one at, not {host}.")
    is_loopback = bool(ip and ip.is_loopback)
    if parts.scheme == "tcp" and not is_loopback:
        raise UsageError(
            f"{text} is not on this machine, so it needs mutual TLS: whoever reaches a Dask "
            "cluster can run code on it. Use tls://, with the files of `omk cluster certs`."
        )
    if offline() and not is_loopback:
        raise UsageError(f"--offline forbids reaching {text}.")
    tls = parts.scheme == "tls" or not is_loopback
    return Address(host, DEFAULT_PORT if port is None else port, tls)


def parse_cluster(text: str) -> Address | int:
    """A scheduler's address, or the number of workers to start here. Raises UsageError."""
    kind, _, count = text.strip().lower().partition(":")
    if kind != "local":
        return parse_address(text)
    if not re.fullmatch(r"[0-9]{1,2}", count) or not 1 <= int(count) <= MAX_LOCAL_WORKERS:
        raise UsageError(f"--cluster local:N takes from 1 to {MAX_LOCAL_WORKERS} workers.")
    return int(count)


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("distributed", "cryptography"))):
        raise UsageError(
            "A cluster needs Dask. In omk's clone, run: pipx install --force '.[cluster]'"
        )


def _as_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
