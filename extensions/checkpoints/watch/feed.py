"""Names the files of a working tree that have changed, or says that it cannot."""

import os
import re
import threading
from collections.abc import Callable
from pathlib import Path

from ..store.blobs import within
from . import inotify
from .inotify import Inotify

MAX_FOLDERS = 50_000
_EVENTS = (
    inotify.MODIFY
    | inotify.ATTRIB
    | inotify.CLOSE_WRITE  # all that is heard of a write through a memory map
    | inotify.MOVED_FROM
    | inotify.MOVED_TO
    | inotify.CREATE
    | inotify.DELETE
)
# On any other, files can change without this kernel's knowledge.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")
_MOUNTS = Path("/proc/self/mounts")
_USER_LIMIT = Path("/proc/sys/fs/inotify/max_user_watches")


class ChangeFeed:
    """A watch on each folder of a tree. Making one raises OSError where that cannot work.

    A folder is named from the root, with a trailing slash. The root itself is the empty string.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._mounts = _mounts_below(root)
        self._limit = min(MAX_FOLDERS, int(_USER_LIMIT.read_text()) // 4)  # editors need theirs
        self._inotify = Inotify()
        self._identity = self._root_identity()
        self._watched: dict[int, str] = {}
        self._unwatched = {""}
        """Folders that were skipped or are new. Their parents are watched."""
        self._lock = threading.Lock()  # a thread that was abandoned may still be at work

    @property
    def size(self) -> int:
        return len(self._watched)

    def changes(self) -> tuple[set[str], bool]:
        """The files that were touched since the last call, and whether those are all for certain.

        They are not after an overflow, or once a folder has been made, moved or removed.
        """
        files: set[str] = set()
        folders: set[str] = set()
        with self._lock:
            for watch, mask, name in self._inotify.events():
                if mask & inotify.OVERFLOW:
                    folders.add("")
                elif (folder := self._watched.get(watch)) is None:
                    continue
                elif not name:
                    folders.add(folder)
                elif mask & inotify.IS_FOLDER:
                    folders.add(f"{folder}{name}/")
                else:
                    files.add(folder + name)
            if (identity := self._root_identity()) != self._identity:
                self._identity = identity
                folders.add("")
            self._forget(folders)
        return files, not folders

    def cover(self, skip: Callable[[str], bool], at_most: int = MAX_FOLDERS) -> bool:
        """Watch all folders but those to `skip`. It blocks.

        Returns whether they were all watched already. Raises OSError if some cannot be.
        """
        with self._lock:
            waiting = [folder for folder in self._unwatched if not (folder and skip(folder))]
            complete = True
            while waiting:
                if len(self._watched) >= min(at_most, self._limit):
                    raise OSError("there are too many folders to watch")
                folder = waiting.pop()
                try:
                    inside = self._watch(folder)
                    complete = False
                except (FileNotFoundError, NotADirectoryError):
                    if not folder:
                        raise
                    inside = []  # its parent's watch has heard of that
                self._unwatched.discard(folder)
                self._unwatched.update(inside)
                waiting += [x for x in inside if not skip(x)]
            # What is mounted can be changed from where it came from.
            if any(not skip(f"{mount}/") for mount in self._mounts):
                raise OSError("something is mounted in the tree")
        return complete

    def drop(self, folders: set[str]) -> None:
        """Stop watching these, and all below them."""
        with self._lock:
            self._forget(folders.intersection(self._watched.values()))

    def close(self) -> None:
        self._limit = 0  # which ends a `cover` that is under way
        with self._lock:
            self._inotify.close()

    def _watch(self, folder: str) -> list[str]:
        """Returns the folders in it. The watch comes first, so that no new one is missed."""
        path = f"{self._root}/{folder}".removesuffix("/")
        self._watched[self._inotify.watch(path, _EVENTS)] = folder
        if os.lstat(path).st_nlink == 2:  # each folder in it would add a link
            return []
        with os.scandir(path) as entries:
            return [f"{folder}{x.name}/" for x in entries if x.is_dir(follow_symlinks=False)]

    def _forget(self, folders: set[str]) -> None:
        """Stop watching these folders and all below them, until `cover` is next called."""
        if not folders:
            return
        tops = {folder[:-1] or "." for folder in folders}
        for watch, folder in list(self._watched.items()):
            if within(folder[:-1], tops):
                self._inotify.unwatch(watch)
                del self._watched[watch]
        parents = set(self._watched.values())
        self._unwatched = {x for x in self._unwatched | folders if not x or _parent(x) in parents}

    def _root_identity(self) -> tuple[int, int] | None:
        """A folder above the root may be moved, of which no watch hears."""
        try:
            found = self._root.lstat()
        except OSError:
            return None
        return found.st_dev, found.st_ino


def _parent(folder: str) -> str:
    return folder[: folder.rfind("/", 0, -1) + 1]


def _mounts_below(root: Path) -> list[str]:
    """Raises OSError unless the root is on a local file system."""
    kinds = {}
    for line in _MOUNTS.read_bytes().splitlines():
        _, place, kind, *_ = line.split(b" ")
        place = re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), place)
        kinds[os.fsdecode(place)] = kind.decode(errors="replace")
    if next((kinds[x] for x in map(str, (root, *root.parents)) if x in kinds), "") not in _LOCAL:
        raise OSError(f"{root} is on no local file system")
    return [x.removeprefix(f"{root}/") for x in kinds if x.startswith(f"{root}/")]
