"""What a scan has learned that a git index cannot hold. It is kept beside that index."""

import json  # it takes the lone surrogates of names that are not UTF-8
import os
import stat
from pathlib import Path

import msgspec
from msgspec import Struct

from ..blobs import USUAL_PERMISSIONS, replace


class Forced(Struct):
    """The files that one repository tracks although a rule ignores them."""

    index: tuple[int, int, int]
    """The stamp of the index that they were read from."""
    paths: set[str]


class IndexNotes(Struct):
    """The notes of one private index."""

    nested: set[str] = set()
    """Repositories inside the root."""
    modes: dict[str, int] = {}
    """Unusual permissions, by path. Git keeps only the executable bit."""
    large: set[str] = set()
    linked: set[str] = set()
    """Files that had another hard link when they were last looked at."""
    forced: dict[str, Forced] = {}
    """By the repository's folder. The root's is the empty string."""
    rules: str = ""
    """A digest of the ignore rules that the index and `forced` follow, but for those it holds."""

    @classmethod
    def read(cls, folder: Path) -> "IndexNotes":
        try:
            return msgspec.convert(json.loads((folder / "notes").read_bytes()), cls)
        except (OSError, ValueError):
            return cls()

    def note(self, path: str, found: os.stat_result) -> None:
        """Keep what is unusual about a file that the index has."""
        self.modes.pop(path, None)
        self.linked.discard(path)
        if stat.S_ISREG(found.st_mode) and found.st_mode & 0o777 not in USUAL_PERMISSIONS:
            self.modes[path] = found.st_mode & 0o777
        if found.st_nlink > 1:
            self.linked.add(path)

    def encode(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self, order="sorted")).encode()

    def write(self, folder: Path) -> None:
        replace(folder / "notes", self.encode())
