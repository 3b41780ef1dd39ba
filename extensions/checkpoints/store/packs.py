"""A store's snapshots as git objects, to move to another machine's store and back."""

import re
from collections.abc import Iterable, Sequence

from omk.api import Git, OmkError
from omk.api.services.snapshots import SnapshotExchange

from .store import WITH_IGNORED, Store

_ANY_SIZE = 1 << 40


class StoreExchange(SnapshotExchange):
    """`omk.api.services.snapshots` says what each call does."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def has(self, id: str) -> bool:
        return self._store.has(id)

    def has_ignored_files(self, id: str) -> bool:
        return id.endswith(WITH_IGNORED)

    async def files(self, id: str) -> dict[str, str]:
        self._store.touch(id)
        lines = Git.split_paths(await self._store.git("ls-tree", "-r", "-z", id[:40]))
        return {path: head for head, path in (line.split("\t", 1) for line in lines)}

    async def objects(self, id: str, beyond: Sequence[str]) -> list[str]:
        self._store.touch(id)
        trees = _lines([id[:40], *(f"^{x[:40]}" for x in beyond if self.has(x))])
        options = ("--objects", "--no-object-names", "--stdin")
        return (await self._store.git.reader()("rev-list", *options, stdin=trees)).decode().split()

    async def lacking(self, objects: Sequence[str]) -> list[str]:
        with self._store.busy():
            found = await self._store.git.reader()(
                "cat-file", "--batch-check", stdin=_lines(objects)
            )
        return re.findall(r"(?m)^(\w+) missing$", found.decode())

    async def pack(self, objects: Sequence[str]) -> bytes:
        options = ("--stdout", "-q", "--window=0")
        return await self._store.git.reader()(
            "pack-objects", *options, stdin=_lines(objects), limit=_ANY_SIZE
        )

    async def unpack(self, pack: bytes) -> None:
        with self._store.busy():
            await self._store.git("unpack-objects", "-q", stdin=pack)
        self._store.objects.added += len(pack)

    def adopt(self, id: str) -> None:
        if self.has(id):
            return
        if not re.fullmatch(r"[0-9a-f]{40}", id):
            raise OmkError(f'"{id}" is not the id of a snapshot.')
        with self._store.busy():
            self._store.adopt(id)


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
