"""The proxies and certificates that omk's own requests use, for extensions that make requests."""

from omk.system.network import proxy_for, tls_context

__all__ = ["proxy_for", "tls_context"]
