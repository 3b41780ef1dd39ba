"""Tells when a file that a command names may also have been saved by someone else meanwhile.

No system says who wrote a file. But a command's text says how often it does, and a command that
names a file writes it as a rule at its start or at its end, around whatever takes the time.
"""

import contextlib
import os
import re
import time
from collections.abc import Collection

from msgspec import Struct

from ..store.blobs import EMPTY_FILE, Blob
from ..store.records import Edit
from ..store.store import Store
from .claims import Claim

_MARGIN_SECONDS = 1
_WORD = re.compile(rb"[\w\x80-\xff]+")


class _Expected(Struct):
    """What the running calls say that they do to one file."""

    since: float
    fills: int = 0
    formats: int = 0
    declared: bool = False
    """Then hooks may write it too, as often as they like."""


class Doubts:
    """Compares what calls say that they do to files with what happens to those."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._expected: dict[str, _Expected] = {}

    def expect(self, claim: Claim) -> None:
        """Call it just before the call runs."""
        self._store.saves.start(map(self._file, claim.named - self._expected.keys()))
        for path in claim.named | claim.declared:
            expected = self._expected.setdefault(path, _Expected(time.time()))
            expected.fills += claim.fills.get(path, 0)
            expected.formats += claim.formats.get(path, 0)
            expected.declared |= path in claim.declared

    def settle(self, paths: Collection[str], edits: Collection[Edit]) -> set[str]:
        """The calls that named these paths have ended. Returns those whose edits are in doubt."""
        saves = self._store.saves.stop(map(self._file, paths))
        ended = {path: self._expected.pop(path) for path in paths if path in self._expected}
        return {
            edit.path
            for edit in edits
            if edit.path in ended
            and not self._is_explained(edit, ended[edit.path], saves[self._file(edit.path)])
        }

    def close(self) -> None:
        self.settle(list(self._expected), [])

    def _is_explained(self, edit: Edit, expected: _Expected, saves: int) -> bool:
        if expected.declared or edit.new is None:  # undoing a removal takes nothing away
            return True
        if saves > expected.fills + expected.formats:
            return False
        if edit.new.id == (edit.old.id if edit.old else EMPTY_FILE):
            return True
        with contextlib.suppress(OSError):
            changed = os.lstat(self._file(edit.path)).st_ctime
            if expected.since + _MARGIN_SECONDS < changed < time.time() - _MARGIN_SECONDS:
                return False
        if expected.fills:
            return True
        # A formatter often leaves a file alone, so one save proves little. But it adds no words.
        return bool(expected.formats) and self._adds_no_words(edit.old, edit.new)

    def _adds_no_words(self, old: Blob | None, new: Blob) -> bool:
        before = self._store.objects.read(old.id) if old else None
        after = self._store.objects.read(new.id)
        if before is None or after is None:
            return False
        return {*_WORD.findall(after.lower())} <= {*_WORD.findall(before.lower())}

    def _file(self, path: str) -> str:
        return str(self._store.root / path)
