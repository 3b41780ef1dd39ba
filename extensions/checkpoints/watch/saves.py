"""Counts how often files are written. The kernel does not say by whom."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable

from . import inotify
from .inotify import Inotify

_EVENTS = inotify.MODIFY | inotify.CLOSE_WRITE | inotify.MOVED_TO


class SaveCounter:
    """Counts the saves of some files, by their absolute paths. What it cannot hear counts as none.

    A save is all that is written between opening a file and closing it, or a rename onto it.
    """

    def __init__(self) -> None:
        self._inotify: Inotify | None = None
        self._folders: dict[int, str] = {}
        self._saves: Counter[str] = Counter()
        self._being_written: set[str] = set()

    def start(self, files: Iterable[str]) -> None:
        """Count these from zero."""
        self._read()
        fresh = dict.fromkeys(files, 0)
        self._being_written.difference_update(fresh)
        self._saves = Counter({**self._saves, **fresh})
        for folder in {os.path.dirname(file) for file in fresh}:  # noqa: PTH120
            with contextlib.suppress(OSError):
                self._inotify = self._inotify or Inotify()
                self._folders[self._inotify.watch(folder, _EVENTS)] = folder.removesuffix("/")

    def stop(self, files: Iterable[str]) -> dict[str, int]:
        """The counts of these files."""
        self._read()
        counts = {file: self._saves.pop(file, 0) for file in files}
        if self._inotify and not self._saves:
            while self._folders:
                self._inotify.unwatch(self._folders.popitem()[0])
        return counts

    def close(self) -> None:
        """Give the queue back until it is next needed, unless files are being counted."""
        if (queue := self._inotify) and not self._saves:
            self._inotify = None
            self._folders.clear()
            queue.close()

    def _read(self) -> None:
        for watch, mask, name in self._inotify.events() if self._inotify else ():
            if (file := f"{self._folders.get(watch)}/{name}") not in self._saves:
                continue
            if mask & inotify.MOVED_TO or (
                mask & inotify.MODIFY and file not in self._being_written
            ):
                self._saves[file] += 1
            if mask & inotify.MODIFY:
                self._being_written.add(file)
            else:
                self._being_written.discard(file)
