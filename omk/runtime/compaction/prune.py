"""Drops old bulky tool output from the context, leaving the model a way to read it again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from omk.ai.messages import Message, Text, ToolResultMessage, text_of
from omk.runtime.meter import estimate
from omk.sessions.entries import ContextEdit, Entry, Replacement
from omk.system.files import write_safely

if TYPE_CHECKING:
    from omk.runtime.session import Session

BULKY_TOKENS = 300
POINTER_TOKENS = 60


class Pruner:
    def __init__(self, session: "Session") -> None:
        self._session = session

    def candidates(self, old: Sequence[tuple[Entry, Message]]) -> dict[str, ToolResultMessage]:
        if not {"read", "bash"} & self._session.toolbox.active().keys():
            return {}  # the model could not follow a pointer
        return {
            entry.id: message
            for entry, message in old
            if isinstance(message, ToolResultMessage) and estimate(message) >= BULKY_TOKENS
        }

    def prune(self, results: dict[str, ToolResultMessage]) -> None:
        """All in one go, so that the provider's cache is lost once. Raises OSError."""
        folder = self._session.tree.outputs.folder()
        paths = {id: folder / f"{id.encode().hex()}.txt" for id in results}
        for id, result in results.items():
            data = self._session.secrets.text(text_of(result.content)).encode(errors="replace")
            write_safely(paths[id], data, mode=0o600)
        for id, path in paths.items():
            pointer = f"[Old output, dropped to save context. Its text is in {path}]"
            self._session.tree.append(ContextEdit(id, Replacement([Text(pointer)])))
