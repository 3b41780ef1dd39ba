"""Takes the user's secrets out of a snapshot before it travels, and puts them back in the work."""

import asyncio
import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from omk.api import Context, Git, GitError, in_thread, listed
from omk.api.services.snapshots import Snapshots
from omk.api.worker import may_hold_secrets

_FILES_AT_A_TIME = 2000
_MIN_VALUE_LENGTH = 12
"""In a file that git tracks. A shorter match, such as `password: postgres`, is part of the code."""
_MAX_NAMED = 5


@dataclass
class Altered:
    """A file that does not travel as it is."""

    content: bytes | None
    """With placeholders. None if the whole file stays here."""
    values: dict[bytes, bytes] = field(default_factory=dict)
    """By placeholder."""


@dataclass
class Outgoing:
    """A snapshot of the user's, and the one that a worker has in its place."""

    original: str
    sent: str
    altered: dict[str, Altered] = field(default_factory=dict)


class SecretFilter:
    """Searches each version of a file once, however many snapshots have it."""

    def __init__(self, snapshots: Snapshots, ctx: Context) -> None:
        self._snapshots = snapshots
        self._ctx = ctx
        self._searched: dict[tuple[str, str], Altered | None] = {}
        self._cleaned: dict[str, Outgoing] = {}
        self._named: set[str] = set()
        self._one_at_a_time = asyncio.Lock()

    async def clean(self, snapshot: str) -> Outgoing:
        async with self._one_at_a_time:
            if snapshot not in self._cleaned:
                files = await (await self._snapshots.exchange()).files(snapshot)
                await self._search(
                    snapshot, {x: files[x] for x in files if (x, files[x]) not in self._searched}
                )
                altered = {path: x for path in files if (x := self._searched[path, files[path]])}
                contents = {path: x.content for path, x in altered.items()}
                sent = await self._snapshots.amend(snapshot, contents)
                self._cleaned[snapshot] = Outgoing(snapshot, sent, altered)
                self._tell(altered)
        return self._cleaned[snapshot]

    async def restore(self, outgoing: Outgoing, result: str) -> str:
        """The user's snapshot, with what a worker changed between `outgoing.sent` and `result`."""
        store = await self._snapshots.exchange()
        before = await store.files(outgoing.sent)
        after = await store.files(result)
        changed = {path for path, _ in before.items() ^ after.items()}
        # A file that the agent never saw is not replaced by one that it made under the same name.
        changed -= {path for path, x in outgoing.altered.items() if x.content is None}
        work = await self._snapshots.combine(outgoing.original, result, changed)
        contents = await self._snapshots.read(work, changed & outgoing.altered.keys())
        for path in contents:
            for placeholder, value in outgoing.altered[path].values.items():
                contents[path] = contents[path].replace(placeholder, value)
        return await self._snapshots.amend(work, contents)

    async def _search(self, snapshot: str, files: dict[str, str]) -> None:
        if not files:
            return
        root = await self._snapshots.root()
        tracked: set[str] = set()
        with contextlib.suppress(GitError):  # there may be no repository
            tracked = set(await Git(root).paths("ls-files"))
        await in_thread(self._ctx.redactor.refresh)
        paths = list(files)
        for start in range(0, len(paths), _FILES_AT_A_TIME):
            contents = await self._snapshots.read(snapshot, paths[start : start + _FILES_AT_A_TIME])
            found = await in_thread(self._search_all, contents, root, tracked)
            self._searched |= {(path, files[path]): x for path, x in found.items()}

    def _search_all(
        self, contents: dict[str, bytes], root: Path, tracked: set[str]
    ) -> dict[str, Altered | None]:
        found: dict[str, Altered | None] = {}
        for path, content in contents.items():
            is_private = path not in tracked and os.path.lexists(root / path)
            if is_private and may_hold_secrets(path.rpartition("/")[2]):
                found[path] = Altered(None)
            else:
                found[path] = self._masked(content, is_private=is_private)
        return found

    def _masked(self, content: bytes, *, is_private: bool) -> Altered | None:
        """In committed files and in an agent's work, only known values count."""
        is_text = b"\0" not in content
        text = content.decode("utf-8", "surrogateescape")
        spans = self._ctx.redactor.spans(text, shapes=is_private and is_text)
        if not (is_private and is_text):
            spans = [(start, end, x) for start, end, x in spans if end - start >= _MIN_VALUE_LENGTH]
        if not spans:
            return None
        if not is_text:
            return Altered(None)
        values = {
            secret.placeholder.encode(): text[start:end].encode("utf-8", "surrogateescape")
            for start, end, secret in spans
        }
        for start, end, secret in reversed(spans):
            text = text[:start] + secret.placeholder + text[end:]
        return Altered(text.encode("utf-8", "surrogateescape"), values)

    def _tell(self, altered: dict[str, Altered]) -> None:
        new = sorted(altered.keys() - self._named)
        self._named.update(new)
        kept = [path for path in new if altered[path].content is None]
        masked = [path for path in new if path not in kept]
        if kept:
            self._ctx.ui.notify(f"Workers do not get {listed(kept, _MAX_NAMED)}, for its secrets.")
        if masked:
            names = listed(masked, _MAX_NAMED)
            self._ctx.ui.notify(f"Workers get placeholders for the secrets in {names}.")
