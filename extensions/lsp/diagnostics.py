"""Gets the problems of an open file, as it is now, in whichever way the server allows."""

import asyncio
from pathlib import Path

from msgspec import Struct

from omk.api import ToolError, one_line

from .connection import Connection
from .documents import Documents
from .source import Json, Source, path_of

ERROR, WARNING = 1, 2
_TSSERVER = "typescript.tsserverRequest"
_TSSERVER_SEVERITIES = {"error": ERROR, "warning": WARNING}
_SETTLE_SECONDS = 0.15
"""Seconds after a published list in which a fuller one may follow."""
_MAX_MESSAGE_LENGTH = 400


def severity(diagnostic: Json) -> int:
    return int(diagnostic.get("severity") or ERROR)


def describe(name: str, source: Source, diagnostic: Json) -> str:
    line, column = source.place(diagnostic["range"]["start"])
    code = f" [{diagnostic['code']}]" if diagnostic.get("code") else ""
    kind = "error" if severity(diagnostic) == ERROR else "warning"
    message = one_line(diagnostic["message"])[:_MAX_MESSAGE_LENGTH]
    return f"{name}:{line}:{column} {kind}: {message}{code}"


class _Published(Struct):
    """The problems that a server last published for a file, and for which version of it."""

    version: int
    revision: int
    items: list[Json]


class Diagnostics:
    """The source of one server's errors and warnings."""

    def __init__(self, connection: Connection, documents: Documents, capabilities: Json) -> None:
        self._connection = connection
        self._documents = documents
        self._capabilities = capabilities
        self._published: dict[Path, _Published] = {}
        self._versioned = False

    @property
    def on_request(self) -> bool:
        """Whether the server can be asked, which is quick and exact."""
        return self._has_tsserver or self._capabilities.get("diagnosticProvider") is not None

    async def of(self, path: Path) -> list[Json]:
        """An open file's problems, sorted by position. The caller sets the deadline."""
        items: list[Json] | None
        if self._has_tsserver:
            items = await self._from_tsserver(path)
        else:
            items = None if self.on_request else await self._await_published(path)
        if items is None:
            document = {"textDocument": {"uri": path.as_uri()}}
            report = await self._connection.request("textDocument/diagnostic", document)
            items = (report or {}).get("items") or []
        return sorted(items, key=lambda x: [x["range"]["start"][k] for k in ("line", "character")])

    def take(self, params: Json) -> None:
        path = path_of(params["uri"])
        version = params.get("version")
        self._versioned |= version is not None
        if path and (document := self._documents.open.get(path)):
            current = version == document.version if self._versioned else True
            if current:
                revision = self._documents.revision
                self._published[path] = _Published(
                    document.version, revision, params["diagnostics"]
                )

    async def _await_published(self, path: Path) -> list[Json] | None:
        """None if the server has meanwhile said that it can be asked."""
        documents = self._documents
        old = self._published.get(path)
        if old and old.version == documents.open[path].version:
            if old.revision == documents.revision:
                return old.items
            # Another file has changed, and a server need not say that this one is unaffected.
            text = documents.open[path].source.text
            documents.close(path)
            documents.present(path, text)
        self._published.pop(path, None)
        latest = None
        while latest is None or latest is not self._published[path]:
            if self.on_request:
                return None
            if self._connection.ending:
                raise ToolError(f"The language server {self._connection.ending}.")
            latest = self._published.get(path)
            await asyncio.sleep(_SETTLE_SECONDS if latest else 0.02)
        return latest.items

    @property
    def _has_tsserver(self) -> bool:
        offered = self._capabilities.get("executeCommandProvider") or {}
        return _TSSERVER in offered.get("commands", ())

    async def _from_tsserver(self, path: Path) -> list[Json]:
        """typescript-language-server publishes in rounds, with no version and no last word."""
        items = []
        for request in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            command = {"command": _TSSERVER, "arguments": [request, {"file": path.as_uri()}]}
            answer = await self._connection.request("workspace/executeCommand", command)
            for found in (answer or {}).get("body") or []:
                ends = {
                    key: {"line": found[key]["line"] - 1, "character": found[key]["offset"] - 1}
                    for key in ("start", "end")
                }
                level = _TSSERVER_SEVERITIES.get(found["category"], WARNING + 1)
                items.append(
                    {"range": ends, "severity": level, "message": found["text"]}
                    | {"code": found.get("code"), "source": "typescript"}
                )
        return items
