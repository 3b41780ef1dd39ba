"""Keeps what a server offered, so that the next start of omk need not start the server."""

import contextlib
import hashlib
import os
import time

import msgspec

from omk.api import Context, agent_dir, write_safely

from ..config.variables import ExpandedEntry
from ..convert.catalogue import Catalogue
from .fingerprint import fingerprint

MAX_AGE_SECONDS = 12 * 3600
"""A remote server, or a package that `npx` updates, changes without a trace on this machine."""
_KEPT_SECONDS = 14 * 24 * 3600


class _Record(msgspec.Struct):
    """The file of one server."""

    fingerprint: str
    time: float
    catalogue: Catalogue
    steady: bool
    """False if it differed from the one before, although the fingerprint was the same."""


class RememberedLists:
    """The stored lists of one server, as its entry, program and credentials are at this moment."""

    def __init__(self, expanded: ExpandedEntry, ctx: Context) -> None:
        self._expanded = expanded
        self._cwd = ctx.cwd
        self._mask = ctx.mask
        # A server sees the working folder, and whether it may ask the user, and may offer more.
        whose = repr((expanded.entry.name, expanded.entry.source, ctx.cwd, ctx.ui.interactive))
        name = hashlib.blake2b(whose.encode(), digest_size=16).hexdigest()
        # Not with the caches, which commands may write: this goes into the prompt and to guards.
        self._path = agent_dir() / "mcp-lists" / f"{name}.json"
        self._fingerprint = fingerprint(expanded, ctx.cwd)
        self._before = self._read()

    def recall(self) -> Catalogue | None:
        record = self._before
        if record and record.steady and 0 <= time.time() - record.time < MAX_AGE_SECONDS:
            return record.catalogue
        return None

    def keep(self, catalogue: Catalogue) -> None:
        if self._expanded.entry.url:  # connecting may have renewed its tokens
            self._fingerprint = fingerprint(self._expanded, self._cwd)
        # A server that offers nothing would never be needed, so it must be there for running.
        offers = catalogue.tools or catalogue.prompts or catalogue.resources
        with contextlib.suppress(OSError, ValueError):  # then it is started next time too
            if self._fingerprint is None or not offers or self._holds_secret(catalogue):
                self.forget()
                return
            steady = self._before is None or self._before.catalogue == catalogue
            record = _Record(self._fingerprint, time.time(), catalogue, steady)
            write_safely(self._path, msgspec.json.encode(record), mode=0o600)
            for entry in os.scandir(self._path.parent):
                if entry.stat().st_mtime < record.time - _KEPT_SECONDS:
                    os.unlink(entry)  # noqa: PTH108

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _read(self) -> _Record | None:
        try:
            record = msgspec.json.decode(self._path.read_bytes(), type=_Record)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError):
            return None
        return record if record.fingerprint == self._fingerprint else None

    def _holds_secret(self, catalogue: Catalogue) -> bool:
        text = "\n".join(_strings(msgspec.to_builtins(catalogue)))
        return self._mask(text) != text or any(x in text for x in self._expanded.secrets())


def _strings(value: object) -> list[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []
