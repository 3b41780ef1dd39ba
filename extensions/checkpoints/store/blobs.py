"""Single files in the store's git objects, without the cost of starting git."""

import contextlib
import errno
import hashlib
import os
import stat
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

LINK = "120000"
EMPTY_FILE = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
USUAL_PERMISSIONS = (0o644, 0o664, 0o755, 0o775)
_TRIES = 5


class Blob(NamedTuple):
    """A file's mode, and the id of its contents in the store."""

    mode: str
    """100644, 100755, or 120000 for a link."""
    id: str


Edits = dict[str, tuple[Blob | None, Blob | None]]
"""By path: what was there and what is there. None is no file."""


class SavedFiles(Struct):
    """Some files at one moment. A path is relative to the root, or absolute if it is outside."""

    files: dict[str, Blob | None] = {}
    modes: dict[str, int] = {}
    """Unusual permissions. Git keeps only the executable bit."""
    missed: set[str] = set()
    """What is there but is too large, unreadable, or no plain file."""


class ObjectFiles:
    """Reads and writes the store's loose objects. Its methods block, and raise OSError."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder = folder
        self._root = root
        self.added = 0
        """About how many bytes were written since this was last reset."""

    def save(
        self, paths: Iterable[str], max_bytes: float, known: Collection[str] = ()
    ) -> SavedFiles:
        """Objects whose ids are `known` are in the store already. A folder counts as no file."""
        saved = SavedFiles()
        for path in paths:
            try:
                found = read_file(self._root / path, max_bytes)
            except OSError:
                saved.missed.add(path)
                continue
            if found is None:
                saved.files[path] = None
                continue
            content, mode = found
            saved.files[path] = blob = blob_of(content, mode)
            if blob.id not in known:
                self._write(blob.id, b"blob", content)
            if stat.S_ISREG(mode) and mode & 0o777 not in USUAL_PERMISSIONS:
                saved.modes[path] = mode & 0o777
        return saved

    def put(self, content: bytes, kind: bytes = b"blob") -> str:
        """Store a file's contents, or another kind of object, and return its id."""
        id = _id(kind, content)
        self._write(id, kind, content)
        return id

    def numbered(self, blobs: Iterable[Blob | None]) -> str:
        """The id of a tree in which each blob's name is its place in the list."""
        rows = ((blob, place) for place, blob in enumerate(blobs) if blob)
        content = b"".join(
            b"%b %09d\0%b" % (x.mode.encode(), n, bytes.fromhex(x.id)) for x, n in rows
        )
        return self.put(content, b"tree")

    def read(self, id: str) -> bytes | None:
        """None if only git can find it, as in a pack."""
        try:
            return zlib.decompress(self._file(id).read_bytes()).partition(b"\0")[2]
        except (OSError, zlib.error):
            return None

    def _write(self, id: str, kind: bytes, content: bytes) -> None:
        file = self._file(id)
        with contextlib.suppress(FileNotFoundError):
            if file.stat().st_size:  # a power cut can leave it empty
                os.utime(file)  # which keeps it from being pruned
                return
        packed = zlib.compress(_header(kind, content) + content, 1)
        # Packing goes on in the background, and removes every object folder that is empty.
        for tries_left in reversed(range(_TRIES)):
            with contextlib.suppress(FileExistsError):
                file.parent.mkdir()
            try:
                replace(file, packed)
                break
            except FileNotFoundError:
                if not tries_left:
                    raise
        self.added += on_disk(len(packed))

    def _file(self, id: str) -> Path:
        return self._folder / id[:2] / id[2:]


def within(path: str, folders: Collection[str]) -> bool:
    """Whether the path is one of `folders`, or below one."""
    above = (path[:end] for end, letter in enumerate(f"{path}/") if letter == "/")
    return bool(folders) and ("." in folders or any(folder in folders for folder in above))


def read_file(file: Path, max_bytes: float) -> tuple[bytes, int] | None:
    """The bytes and the mode of a file or link. None for nothing, a folder, or behind a link."""
    if os.path.realpath(file.parent) != str(file.parent):
        return None
    try:
        found = file.lstat()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            return None
        raise
    if stat.S_ISDIR(found.st_mode):
        return None
    if stat.S_ISLNK(found.st_mode):
        return os.readlink(bytes(file)), found.st_mode  # noqa: PTH115
    if not stat.S_ISREG(found.st_mode) or found.st_size > max_bytes:
        raise OSError(errno.EFBIG, "it is too large, or no plain file")
    # Some files under /proc look regular and still block.
    with open(file, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as f:
        return f.read() or b"", found.st_mode


def blob_of(content: bytes, mode: int) -> Blob:
    kind = LINK if stat.S_ISLNK(mode) else "100755" if mode & 0o100 else "100644"
    return Blob(kind, _id(b"blob", content))


def _id(kind: bytes, content: bytes) -> str:
    id = hashlib.sha1(_header(kind, content), usedforsecurity=False)
    id.update(content)
    return id.hexdigest()


def _header(kind: bytes, content: bytes) -> bytes:
    return b"%b %d\0" % (kind, len(content))


def on_disk(size: int) -> int:
    return size + -size % 4096


def replace(path: Path, data: bytes) -> None:
    """Whole or not at all, and private. It does not wait for the disk."""
    draft = path.with_name(f"tmp_{os.urandom(6).hex()}")
    try:
        with open(draft, "xb", opener=private) as file:
            file.write(data)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
