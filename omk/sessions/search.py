"""Finds words in saved sessions by reading them. There is no index to go stale."""

import re
from collections.abc import Iterator

from omk.sessions.entries import iso_to_ms
from omk.sessions.file import read_lines
from omk.sessions.lines import read_entry
from omk.sessions.listing import Summary
from omk.sessions.text import full_text, role_of
from omk.system.text import one_line
from omk.system.wire import Record


class Hit(Record):
    session_id: str
    timestamp: str
    project_path: str
    source_path: str
    line: int
    role: str
    excerpt: str


class Query:
    """An entry matches if it holds all the words. The excerpt prefers them as a phrase."""

    def __init__(self, text: str, case_sensitive: bool = False, context: int = 120) -> None:
        words = text.split()
        flags = 0 if case_sensitive else re.IGNORECASE
        self.words = [re.compile(re.escape(word), flags) for word in words]
        self.phrase = re.compile(r"\s+".join(map(re.escape, words)), flags)
        self.context = context
        # These pieces look the same inside JSON, so most lines need no decoding.
        self._pieces = [piece.encode() for piece in re.findall(r"[a-z0-9_]+", text.lower())]
        self._pieces = self._pieces if text.isascii() else []

    def hits(self, session: Summary, since: int = 0) -> Iterator[Hit]:
        for number, line in enumerate(read_lines(session.path), 1):
            lowered = line.lower()
            if not all(piece in lowered for piece in self._pieces):
                continue
            entry = read_entry(line)
            if entry is None or (since and iso_to_ms(entry.timestamp) < since):
                continue
            if (excerpt := self._excerpt(full_text(entry))) is not None:
                role = role_of(entry)
                yield Hit(
                    session.id, entry.timestamp, session.cwd, session.file, number, role, excerpt
                )

    def _excerpt(self, text: str) -> str | None:
        if not all(word.search(text) for word in self.words):
            return None
        match = self.phrase.search(text) or self.words[0].search(text)
        assert match is not None
        start, end = max(0, match.start() - self.context), match.end() + self.context
        return "…" * (start > 0) + one_line(text[start:end]) + "…" * (end < len(text))
