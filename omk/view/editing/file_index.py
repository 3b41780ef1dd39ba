"""The project's files, listed and searched for `@` without holding up the event loop."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from omk.system import process
from omk.system.threads import in_thread
from omk.tools import ripgrep
from omk.view import fuzzy

MAX_FILES = 500_000
MAX_QUERY = 200
LIMIT = 50
_SCORED = 300
_DEADLINE = 20.0
_FRESH_SECONDS = 2.0
_CHUNK = 2048
"""Paths in one string. Searching a string cannot be interrupted, so each must be short."""


class _Chunk(NamedTuple):
    paths: list[str]
    lowered: str
    names: str
    """Like `lowered`, with a line feed around each, but only the last part of each path."""


class Paths:
    """Files and the folders that hold them. A folder ends in `/`. Blocks, so use a thread."""

    def __init__(self, files: Iterable[str]) -> None:
        found = [path for path in files if path.isprintable() and '"' not in path]
        folders = {""}
        for path in found:
            while (path := path.rpartition("/")[0]) not in folders:
                folders.add(path)
        found += [f"{folder}/" for folder in folders if folder]
        # Short paths first, since a search stops early. Buckets, since a sort holds the GIL.
        by_length: dict[int, list[str]] = {}
        for path in found:
            by_length.setdefault(len(path), []).append(path)
        ordered = [path for size in sorted(by_length) for path in sorted(by_length[size])]
        self._chunks = [_chunk(ordered[n : n + _CHUNK]) for n in range(0, len(ordered), _CHUNK)]

    def search(self, query: str, wanted: Callable[[], bool] = lambda: True) -> list[str]:
        """The best matches. Of very many, only the likeliest few hundred are scored."""
        word = query.lower()[:MAX_QUERY]
        exact = re.escape(word)

        def first(pattern: str, in_names: bool) -> dict[str, None]:
            found = self._matching(re.compile(pattern), in_names, wanted)
            return dict.fromkeys(islice(found, _SCORED))

        # Possessive and tied to the start of a line, so that no query is worse than linear.
        loose = "\n" + "".join(f"[^\n{c}]*+{c}" for c in map(re.escape, word))
        candidates = first(loose, False)
        if len(candidates) == _SCORED:
            tiers = [(f"\n{exact}", False), (exact, False)]
            if "/" not in word:
                tiers = [(f"\n{exact}[.\n]", True), (f"\n{exact}", True), (exact, True)]
                tiers += [(exact, False), (loose, True)]
            better: dict[str, None] = {}
            for tier in tiers:
                better |= first(*tier) if len(better) < LIMIT else {}
            candidates = better if len(better) >= LIMIT else better | candidates
        if word.endswith("/"):
            candidates.pop(query, None)
        return sorted(candidates, key=lambda path: (-_score(word, path), len(path)))[:LIMIT]

    def _matching(
        self, pattern: re.Pattern[str], in_names: bool, wanted: Callable[[], bool]
    ) -> Iterator[str]:
        for chunk in self._chunks:
            if not wanted():
                return
            text, line, counted = chunk.names if in_names else chunk.lowered, -1, 0
            while match := pattern.search(text, counted):
                line += text.count("\n", counted, match.start() + 1)
                if line == len(chunk.paths):
                    break
                yield chunk.paths[line]
                counted = text.find("\n", match.start() + 1)


class FileIndex:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths: Paths | None = None
        """None until the first listing has ended."""
        self.partial = False
        """There were too many files, or listing them took too long."""
        self._listing: asyncio.Task[None] | None = None
        self._stale_at = 0.0

    def refresh(self, *, unless_any: bool = False) -> asyncio.Task[None]:
        """List again unless that was just done. The old list serves meanwhile."""
        stale = not unless_any and time.monotonic() > self._stale_at
        if self._listing is None or (stale and self._listing.done()):
            self._listing = asyncio.create_task(self._list())
        return self._listing

    async def search(self, query: str) -> list[str]:
        if self.paths is None:
            return []
        wanted = True
        try:
            return await in_thread(self.paths.search, query, lambda: wanted)
        finally:
            wanted = False  # a cancelled search must not compete with the next one

    async def _list(self) -> None:
        started = time.monotonic()
        files = await self._ask_ripgrep()
        if files is None:
            files = await in_thread(self._walk, started + _DEADLINE)
        self.partial = len(files) > MAX_FILES or time.monotonic() - started >= _DEADLINE
        self.paths = await in_thread(Paths, files[:MAX_FILES])
        now = time.monotonic()
        self._stale_at = now + max(_FRESH_SECONDS, 10 * (now - started))

    async def _ask_ripgrep(self) -> list[str] | None:
        if not (command := ripgrep.command(self.root)):
            return None
        files: list[str] = []
        rest = b""

        def take(data: bytes) -> None:
            nonlocal rest
            whole, found, rest = (rest + data).rpartition(b"\0")
            files.extend(os.fsdecode(whole).split("\0") if found else ())
            if len(files) > MAX_FILES:
                raise ripgrep.Enough

        command = [*command, "--sort=none", "--files"]
        try:
            await process.run(command, timeout=_DEADLINE, cwd=self.root, on_output=take)
        except ripgrep.Enough:
            pass
        except OSError:
            return None
        return files

    def _walk(self, deadline: float) -> list[str]:
        from omk.tools.walk import walk

        files = []
        for path in walk(self.root):
            files.append(path)
            if len(files) > MAX_FILES or time.monotonic() > deadline:
                break
        return files


def name_of(path: str) -> str:
    return path.removesuffix("/").rpartition("/")[2]


def _chunk(paths: list[str]) -> _Chunk:
    lowered = "\n".join(paths).lower()
    names = "\n".join(map(name_of, lowered.split("\n")))
    return _Chunk(paths, f"\n{lowered}\n", f"\n{names}\n")


def _score(word: str, path: str) -> int:
    """A match in the file's own name beats one in its folders, and hidden folders come last."""
    name = name_of(path)
    own = fuzzy.score([word], name) or 0
    stem = 15 * (name.lower().partition(".")[0] == word)
    hidden = 5 * (path.startswith(".") or "/." in path)
    return max(own and own + 45 + stem, fuzzy.score([word], path) or 0) - hidden
