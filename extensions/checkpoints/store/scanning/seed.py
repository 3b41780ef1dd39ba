"""Starts a private index from the user's, so that a first snapshot reads only what git has not.

An entry is taken only if its object is the file's very bytes. The scan that follows reads the rest.
"""

import asyncio
import hashlib
import os
import re
import stat
import struct
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from omk.api import Git, in_thread

from ...settings import MB, CheckpointSettings
from ..borrowed import copy_tree, link_objects
from ..git import StoreGit
from ..scope import Scope
from .notes import IndexNotes

MIN_FILES = 200
"""Fewer are read in less time than it takes to start the programs."""
_HEADER = struct.Struct(">4sII")
_STAT = struct.Struct(">IIII4xII8xI")
"""The start of an entry: ctime and mtime in two parts each, inode, mode and size."""
_ID_AT = 40
_FLAGS_AT = 60
_NAME_AT = 62
_EXTENDED = 0x40
_NOT_PLAIN = 0xF0
"""In the first byte of the flags: assumed unchanged, extended, or a side of a conflict."""
_SECOND = 1_000_000_000
# These can keep a file's size. Line endings cannot, so the sizes give those away.
_CONVERTED = re.compile(rb"([^\0]*)\0(?:(filter|ident|working-tree-encoding)|[^\0]*)\0[^\0]*\0")

_Entries = dict[bytes, bytes]
"""By path and in git's order: the fixed part of each entry."""


async def seed(git: StoreGit, scope: Scope, settings: CheckpointSettings) -> str | None:
    """Write an index and its notes, and return their tree. None if too little would be gained.

    Raises OmkError or OSError, and has then written no index.
    """
    began = time.time_ns()
    entries, written = await in_thread(_read_index, scope.user_index())
    if not (MIN_FILES <= len(entries) <= settings.max_files and scope.uses_sha1()):
        return None
    with tempfile.TemporaryDirectory(dir=git.objects.parent, prefix="tmp_") as scratch:
        index = Path(scratch, "index")
        links = Path(scratch, "objects")
        ids = [entry[_ID_AT:_FLAGS_AT].hex().encode() for entry in entries.values()]
        linked = await in_thread(_try_linking, scope.user_objects(), links, ids)
        source = links if linked else scope.user_objects()
        seeing = git.seeing([source])
        notes = IndexNotes()
        sizes, converted, unchanged = await asyncio.gather(
            seeing("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=b"\n".join(ids)),
            _converted(git.root, entries),
            in_thread(_unchanged, entries, written, scope, settings, notes),
        )
        entries = {
            path: entry
            for (path, entry), size in zip(entries.items(), sizes.splitlines(), strict=True)
            if unchanged.get(path) == size and path not in converted
        }
        if len(entries) < MIN_FILES or sum(map(int, unchanged.values())) > settings.max_new_mb * MB:
            return None
        await in_thread(_write_index, index, entries)
        tree = (await seeing("write-tree", "--missing-ok", index=index)).decode().strip()
        if linked:
            await _copy_folders(seeing, tree)
            git.borrow(links, tree)
        else:
            await copy_tree(git, tree, source)
        notes.write(git.folder)
        os.utime(index, ns=(began, began))  # git reads again what is no older than its index
        index.replace(git.folder / "index")
    return tree


def _read_index(file: Path) -> tuple[_Entries, int]:
    """Its plain entries, and when it was written. What is misread fits no file, so is not used."""
    with file.open("rb") as opened:
        written = os.fstat(opened.fileno()).st_mtime_ns
        data = opened.read()
    entries: _Entries = {}
    try:
        signature, version, count = _HEADER.unpack_from(data)
        if signature != b"DIRC" or version > 4 or count < MIN_FILES:
            return {}, 0
        at = _HEADER.size
        path = b""
        for _ in range(count):
            flags = data[at + _FLAGS_AT]
            start = at + _NAME_AT + (2 if flags & _EXTENDED else 0)
            shared = b""
            if version == 4:  # a path is written as a change to the one before
                dropped, start = _read_number(data, start)
                shared = path[: len(path) - dropped]
            end = data.index(0, start)
            path = shared + data[start:end]
            if not flags & _NOT_PLAIN:
                entries[path] = data[at : at + _FLAGS_AT]
            at = end + 1 if version == 4 else at + (end - at + 8 & ~7)
    except (struct.error, ValueError, IndexError):
        return {}, 0
    return entries, written


def _read_number(data: bytes, at: int) -> tuple[int, int]:
    """A number in git's variable-width form, and where it ends."""
    number = data[at] & 0x7F
    while data[at] & 0x80 and number < len(data):
        at += 1
        number = (number + 1) << 7 | data[at] & 0x7F
    return number, at + 1


def _write_index(file: Path, entries: _Entries) -> None:
    parts = [_HEADER.pack(b"DIRC", 2, len(entries))]
    for path, entry in entries.items():
        size = len(path)
        parts += entry, min(size, 0xFFF).to_bytes(2), path, bytes(8 - (_NAME_AT + size) % 8)
    data = b"".join(parts)
    file.write_bytes(data + hashlib.sha1(data, usedforsecurity=False).digest())


def _try_linking(source: Path, target: Path, ids: list[bytes]) -> bool:
    target.mkdir()
    try:
        link_objects(source, target, set(ids))
    except OSError:  # as from another file system
        return False
    return True


def _unchanged(
    entries: _Entries, written: int, scope: Scope, settings: CheckpointSettings, notes: IndexNotes
) -> dict[bytes, bytes]:
    """The sizes of the files that nothing has touched since git read them. It fills `notes`."""
    sizes = {}
    max_bytes = settings.max_file_mb * MB
    own = {os.fsencode(x) for x in scope.own_among(Git.split_paths(b"\0".join([*entries, b""])))}
    root = os.open(scope.root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for path, entry in entries.items():
            try:
                found = os.lstat(path, dir_fd=root)
            except OSError:
                continue
            ctime, ctime_ns, mtime, mtime_ns, inode, mode, size = _STAT.unpack_from(entry)
            actual = found.st_mode
            if (
                # A file as new as the index may have changed again within one tick of the clock.
                written > found.st_ctime_ns == ctime * _SECOND + ctime_ns
                and written > found.st_mtime_ns == mtime * _SECOND + mtime_ns
                and found.st_ino & 0xFFFFFFFF == inode
                and max_bytes >= found.st_size == size
                and actual & ~0o277 == mode & ~0o277  # its kind, and its owner's r and x
                and stat.S_ISREG(actual)
                and path not in own
            ):
                sizes[path] = b"%d" % size
                if actual != mode or found.st_nlink > 1:
                    notes.note(os.fsdecode(path), found)
    finally:
        os.close(root)
    notes.nested = _nested(scope.root, sizes)
    return sizes


def _nested(root: Path, paths: Collection[bytes]) -> set[str]:
    """Git does not point out a repository in a folder of which the index has files."""
    folders: set[bytes] = set()
    for folder in {path.rpartition(b"/")[0] for path in paths}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition(b"/")[0]
    return {x for x in map(os.fsdecode, folders) if os.path.lexists(f"{root}/{x}/.git")}


async def _converted(root: Path, paths: Collection[bytes]) -> set[bytes]:
    """The files that the user's git changes on their way into the repository, as LFS does."""
    asked = b"\0".join(paths)
    output = await Git(root, timeout=30).output("check-attr", "-a", "-z", "--stdin", stdin=asked)
    return {path for path, converts in _CONVERTED.findall(output) if converts}


async def _copy_folders(git: StoreGit, tree: str) -> None:
    """Pack the tree's own objects in the store, which leaves only files' contents borrowed."""
    ids = await git("rev-list", "--objects", "--no-object-names", "--filter=blob:none", tree)
    await git("pack-objects", "-q", "--window=0", str(git.objects / "pack" / "pack"), stdin=ids)
