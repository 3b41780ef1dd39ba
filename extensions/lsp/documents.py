"""Keeps a server's picture of the files true, whoever changes them: a tool, /undo or the user."""

import itertools
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from omk.api import Context, ToolError, in_thread

from .connection import Connection
from .source import Source
from .spec import ServerSpec

MAX_WATCHED_FILES = 50_000
_MAX_OPEN_FILES = 40
_CREATED, _CHANGED, _DELETED = 1, 2, 3

_Stamp = tuple[int, int, int]


class OpenDocument(Struct):
    """A file's text as the server has it."""

    source: Source
    version: int


class Documents:
    """The files that one server has open, kept equal to those on disk."""

    def __init__(self, connection: Connection, spec: ServerSpec, root: Path) -> None:
        self._connection = connection
        self._spec = spec
        self._root = root
        self.open: dict[Path, OpenDocument] = {}
        """Ordered from the least to the most recently used."""
        self.revision = 0
        """Grows with each change that the server is told of."""
        self.scan_seconds = 0.0
        self._versions = itertools.count(1)
        self._stamps: dict[Path, _Stamp] | None = None

    def serves(self, path: Path) -> bool:
        return path.suffix in self._spec.languages

    async def load(self, path: Path, ctx: Context) -> Source:
        """Have the server see the file as it is on disk."""
        return self.present(path, await ctx.read_text(path))

    def present(self, path: Path, text: str) -> Source:
        known = self.open.pop(path, None)
        if known is None or known.source.text != text:
            first = known is None
            known = OpenDocument(Source(text), next(self._versions))
            document = {"uri": path.as_uri(), "version": known.version}
            content = {"text": known.source.for_server}
            if first:
                document |= content | {"languageId": self._spec.languages[path.suffix]}
                self._tell("textDocument/didOpen", textDocument=document)
            else:
                self._tell(
                    "textDocument/didChange", textDocument=document, contentChanges=[content]
                )
        self.open[path] = known
        return known.source

    def close(self, path: Path) -> None:
        del self.open[path]
        self._tell("textDocument/didClose", textDocument={"uri": path.as_uri()})

    def trim(self) -> None:
        for path in list(self.open)[:-_MAX_OPEN_FILES]:
            self.close(path)

    async def refresh(self, ctx: Context, *, scan: bool) -> None:
        """With `scan`, also look for changes to the files that are not open."""
        changed = await self._scan(ctx) if scan else []
        # Some servers ignore the news of a change and watch the disk themselves, with a delay.
        for path in dict.fromkeys([*filter(self.serves, changed[:_MAX_OPEN_FILES]), *self.open]):
            try:
                await self.load(path, ctx)
            except ToolError:
                if path in self.open:
                    self.close(path)
        self.trim()

    async def _scan(self, ctx: Context) -> list[Path]:
        began = time.monotonic()
        self.scan_seconds = float("inf")  # stays so if a deadline cuts the scan short
        files = await ctx.list_files(self._root, MAX_WATCHED_FILES)
        now = await in_thread(
            _stamps, (x for x in files if self.serves(x) or x.name in self._spec.roots)
        )
        before = now if self._stamps is None else self._stamps
        self._stamps = now
        self.scan_seconds = time.monotonic() - began
        changed = [path for path, stamp in now.items() if before.get(path) != stamp]
        events = [(x, _CHANGED if x in before else _CREATED) for x in changed]
        events += [(x, _DELETED) for x in before.keys() - now.keys()]
        if events:
            changes = [{"uri": path.as_uri(), "type": kind} for path, kind in events]
            self._tell("workspace/didChangeWatchedFiles", changes=changes)
        return changed

    def _tell(self, method: str, **params: object) -> None:
        self.revision += 1
        self._connection.notify(method, params)


def _stamps(files: Iterable[Path]) -> dict[Path, _Stamp]:
    stamps = {}
    for path in files:
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_ctime_ns, status.st_size, status.st_ino
    return stamps
