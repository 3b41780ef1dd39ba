"""Finds words in saved sessions by reading them. There is no index to go stale."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from omk.ai.messages import Message
from omk.sessions.context import message_of
from omk.sessions.entries import Entry, iso_to_ms
from omk.sessions.file import read_lines
from omk.sessions.lines import read_entry
from omk.sessions.listing import SessionSummary, header_of, session_files, summarize_file
from omk.sessions.scope import SessionScope
from omk.sessions.store import SessionStore
from omk.sessions.text import full_text, role_of
from omk.system.text import one_line
from omk.system.wire import Record


class SearchHit(Record):
    """An entry that matches a search, and where it is."""

    session_id: str
    timestamp: str
    project_path: str
    source_path: str
    line: int
    role: str
    excerpt: str


class SearchQuery:
    """A search for words in sessions.

    An entry matches if it holds all the words. The excerpt prefers them as a phrase.
    """

    def __init__(self, text: str, case_sensitive: bool = False, context: int = 120) -> None:
        words = text.split()
        flags = 0 if case_sensitive else re.IGNORECASE
        self.words = [re.compile(re.escape(word), flags) for word in words]
        self.phrase = re.compile(r"\s+".join(map(re.escape, words)), flags)
        self.context = context
        # These pieces look the same inside JSON, so most lines need no decoding.
        pieces = re.findall(r"[a-z0-9_]+", text.lower()) if text.isascii() else []
        self.pieces = [piece.encode() for piece in pieces]

    def hits(self, session: SessionSummary, since: int = 0) -> Iterator[SearchHit]:
        for number, entry in _entries(session, self.pieces):
            if since and iso_to_ms(entry.timestamp) < since:
                continue
            if (excerpt := self.excerpt(full_text(entry))) is not None:
                role = role_of(entry)
                yield SearchHit(
                    session.id, entry.timestamp, session.cwd, session.file, number, role, excerpt
                )

    def excerpt(self, text: str) -> str | None:
        if not all(word.search(text) for word in self.words):
            return None
        match = self.phrase.search(text) or self.words[0].search(text)
        assert match is not None
        start = max(0, match.start() - self.context)
        end = match.end() + self.context
        before = "…" if start > 0 else ""
        after = "…" if end < len(text) else ""
        return before + one_line(text[start:end]) + after


class ArchivedMessage(Record):
    """The text of one message of a saved session, with its line in the file."""

    line: int
    role: str
    text: str


class Archive:
    """One project's saved sessions, as far as a model may see them. It blocks.

    They are in the project's folders under `root`, or in `flat_dir` among other projects'.
    """

    def __init__(self, cwd: Path, root: Path, flat_dir: Path | None = None) -> None:
        self._scope = SessionScope(cwd)
        self.folders = [flat_dir] if flat_dir else self._scope.folders(root)
        self.folder = self.folders[0]

    def sessions(self, id_start: str = "") -> Iterator[SessionSummary]:
        """The last written first."""
        for file, status in session_files(*self.folders):
            header = header_of(Path(file))
            if not (header and header.cwd and header.id.startswith(id_start)):
                continue
            wanted = self._scope.checkout_of(header.cwd) is not None
            if wanted and (summary := summarize_file(file, status)):
                yield summary

    def branch(self, session: SessionSummary) -> list[Message]:
        """Every message of its active branch, also those that a summary has replaced."""
        tree = SessionStore(Path(session.cwd), self.folder, persist=False).read(session.path)
        return [message for entry in tree.branch() if (message := message_of(entry))]

    def read(self, session: SessionSummary, words: str = "") -> Iterator[ArchivedMessage]:
        """In the file's order. With `words`, excerpts of the entries that hold them all."""
        query = SearchQuery(words)
        for number, entry in _entries(session, query.pieces):
            message = message_of(entry)
            if message is None or getattr(message, "exclude_from_context", False):
                continue
            text = full_text(entry)
            if shown := query.excerpt(text) if query.words else text:
                yield ArchivedMessage(number, role_of(entry), shown)


def _entries(session: SessionSummary, pieces: Iterable[bytes]) -> Iterator[tuple[int, Entry]]:
    for number, line in enumerate(read_lines(session.path), 1):
        lowered = line.lower()
        if all(piece in lowered for piece in pieces) and (entry := read_entry(line)):
            yield number, entry
