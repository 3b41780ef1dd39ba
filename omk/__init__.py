"""omk, a terminal coding harness. Extensions use `omk.api`; programs start at `create_session`."""

import importlib

TYPE_CHECKING = False  # importing typing would double the time of `omk --version`
if TYPE_CHECKING:
    from omk.errors import OmkError
    from omk.runtime.session import Session
    from omk.sdk import create_session

__version__ = "0.2.0"
__all__ = ["OmkError", "Session", "__version__", "create_session"]

_HOMES = {"OmkError": "errors", "Session": "runtime.session", "create_session": "sdk"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'omk' has no attribute {name!r}")
    return getattr(importlib.import_module(f"omk.{_HOMES[name]}"), name)
