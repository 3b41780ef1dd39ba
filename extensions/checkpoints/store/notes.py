"""What a scan has learned that a git index cannot hold. It is kept beside that index."""

import json  # it takes the lone surrogates of names that are not UTF-8
from pathlib import Path

import msgspec
from msgspec import Struct

from .blobs import replace


class IndexNotes(Struct):
    """The notes of one private index."""

    nested: set[str] = set()
    """Repositories inside the root."""
    modes: dict[str, int] = {}
    """Unusual permissions, by path. Git keeps only the executable bit."""
    large: set[str] = set()
    linked: set[str] = set()
    """Files that had another hard link when they were last stored."""

    @classmethod
    def read(cls, folder: Path) -> "IndexNotes":
        try:
            return msgspec.convert(json.loads((folder / "notes").read_bytes()), cls)
        except (OSError, ValueError):
            return cls()

    def encode(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self, order="sorted")).encode()

    def write(self, folder: Path) -> None:
        replace(folder / "notes", self.encode())
