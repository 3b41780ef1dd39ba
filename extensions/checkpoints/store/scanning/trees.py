"""Reads and changes a few paths of a git tree, at a cost that does not grow with its size."""

import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping

from ..blobs import Blob, ObjectFiles

_ENTRY = re.compile(rb"((\d+) ([^\0]+)\0.{20})", re.DOTALL)
_FOLDER_MODE = b"40000"

_Entries = dict[bytes, bytes]
"""A tree's entries as git writes them, by name. A folder's name ends in a slash, as git sorts."""
ReadObjects = Callable[[Collection[str]], Awaitable[dict[str, bytes]]]


class TreeEditor:
    """The folders of one tree that have been looked at. It follows that tree through `change`."""

    def __init__(self, id: str, objects: ObjectFiles, read: ReadObjects) -> None:
        self.id = id
        self._objects = objects
        self._read = read
        self._folders: dict[bytes, _Entries] = {}

    async def find(self, paths: Collection[str]) -> dict[str, Blob | None]:
        """The files at these paths."""
        places = {path: _split(os.fsencode(path)) for path in paths}
        wanted = {x for folder, _ in places.values() for x in _upwards(folder)}
        for level in _by_depth(wanted - self._folders.keys()):
            ids = {folder: self._id_of(folder) for folder in level}
            contents = await self._read([id for id in ids.values() if id])
            for folder, id in ids.items():
                self._folders[folder] = _parse(contents[id]) if id else {}
        entries = {path: self._folders[folder].get(name) for path, (folder, name) in places.items()}
        return {
            path: Blob(entry[:6].decode(), entry[-20:].hex()) if entry else None
            for path, entry in entries.items()
        }

    def change(self, files: Mapping[str, Blob | None]) -> None:
        """Write the tree that has these files, which `find` has been asked for. It blocks."""
        changed: set[bytes] = set()
        for path, blob in files.items():
            folder, name = _split(os.fsencode(path))
            self._set(folder, name, (blob.mode.encode(), blob.id) if blob else None)
            changed.update(_upwards(folder))
        for folder in sorted(changed, key=len, reverse=True):
            entries = self._folders[folder]
            content = b"".join(map(entries.__getitem__, sorted(entries)))
            if not folder:
                self.id = self._objects.put(content, b"tree")
            elif content:
                self._set(*_split(folder), (_FOLDER_MODE, self._objects.put(content, b"tree")))
            else:
                self._set(*_split(folder), None)

    def _set(self, folder: bytes, name: bytes, entry: tuple[bytes, str] | None) -> None:
        if entry is None:
            self._folders[folder].pop(name, None)
        else:
            mode, id = entry
            self._folders[folder][name] = b"%b %b\0%b" % (
                mode,
                name.rstrip(b"/"),
                bytes.fromhex(id),
            )

    def _id_of(self, folder: bytes) -> str:
        """Empty if the tree has no such folder."""
        if not folder:
            return self.id
        parent, name = _split(folder)
        return self._folders[parent].get(name, b"")[-20:].hex()


def _parse(content: bytes) -> _Entries:
    return {
        name + b"/" if mode == _FOLDER_MODE else name: entry
        for entry, mode, name in _ENTRY.findall(content)
    }


def _split(path: bytes) -> tuple[bytes, bytes]:
    """The folder that holds a file or folder, and its name in there."""
    at = path.rfind(b"/", 0, -1) + 1
    return path[:at], path[at:]


def _upwards(folder: bytes) -> list[bytes]:
    """It and the folders above it."""
    found = [folder]
    while found[-1]:
        found.append(_split(found[-1])[0])
    return found


def _by_depth(folders: Collection[bytes]) -> list[list[bytes]]:
    depths = sorted({folder.count(b"/") for folder in folders})
    return [[x for x in folders if x.count(b"/") == depth] for depth in depths]
