"""The proxies and certificates that the environment names."""

import ipaddress
import os
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from omk import __version__

if TYPE_CHECKING:
    import ssl

USER_AGENT = f"omk/{__version__}"
"""omk's name and version, for the `User-Agent` header of a request."""


def proxy_for(scheme: str, host: str, port: int | None = None) -> str | None:
    """The address of the proxy on the way to a server, or None to connect directly."""
    # urllib.request is slow to import, and only macOS has proxies outside the environment.
    if sys.platform != "darwin" and not any(x.lower().endswith("_proxy") for x in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host) or (port and proxy_bypass(f"{host}:{port}")):
        return None
    if any(_holds(entry, host) for entry in proxies.get("no", "").replace(",", " ").split()):
        return None
    given, mark, rest = proxy.strip().rpartition("://")
    # Desktop settings write socks:// for SOCKS 5.
    return f"{'socks5' if given == 'socks' else given if mark else 'http'}://{rest}"


def _holds(entry: str, host: str) -> bool:
    """For the entries of NO_PROXY that urllib does not read: `10.0.0.0/8`, `[::1]`, `*.lan`."""
    if entry.startswith("*"):
        return host.lower().endswith(entry[1:].lower())
    try:
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ipaddress.ip_address(host) in network
    except ValueError:
        return entry.lower() == host.lower()


def tls_context() -> "ssl.SSLContext":
    """Trusts the system's certificates, or those of SSL_CERT_FILE and SSL_CERT_DIR in their place,
    and those of NODE_EXTRA_CA_CERTS. Raises OSError."""
    # Node only warns of a file that is gone, so such a variable may have been stale for years.
    extra = None if missing_certificates() else os.environ.get("NODE_EXTRA_CA_CERTS")
    return _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"), extra)


@cache
def _context(file: str | None, folder: str | None, extra: str | None) -> "ssl.SSLContext":
    import ssl

    if file or folder:
        context = ssl.create_default_context(cafile=file or None, capath=folder or None)
    else:
        context = _system_context()
    if extra:
        context.load_verify_locations(extra)
    return context


def missing_certificates() -> str | None:
    """The file that NODE_EXTRA_CA_CERTS names, if it does not exist."""
    extra = os.environ.get("NODE_EXTRA_CA_CERTS")
    return extra if extra and not Path(extra).is_file() else None


def _system_context() -> "ssl.SSLContext":
    import ssl

    if sys.platform == "darwin":  # OpenSSL does not read the keychain
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.create_default_context()
    if not context.cert_store_stats()["x509_ca"]:  # as in a slim container
        import certifi

        context.load_verify_locations(certifi.where())
    return context
