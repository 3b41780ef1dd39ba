"""Changes the working tree. It never writes through a link, or over what no snapshot holds."""

import contextlib
import errno
import hashlib
import itertools
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from omk.api import in_thread

from .store import Blob, Edits, Store

_FILES_AT_ONCE = 100
_LINK = "120000"


async def write(store: Store, edits: Edits, cwd: Path) -> dict[str, str]:
    """Make every edit that can be made. Returns, by path, why the others were not."""
    # Removals come first, since a file may have to make way for a folder, or the reverse.
    paths = iter(sorted(edits, key=lambda path: (edits[path][1] is not None, path)))
    disk = _Disk(store.root, cwd.resolve(), store.scanner.notes().modes)
    problems: dict[str, str] = {}
    while batch := {path: edits[path] for path in itertools.islice(paths, _FILES_AT_ONCE)}:
        contents = await store.read(new.id for _, new in batch.values() if new)
        problems |= await in_thread(disk.change_all, batch, contents)
    return problems


class _Disk:
    def __init__(self, root: Path, cwd: Path, modes: Mapping[str, int]) -> None:
        self._root, self._cwd, self._modes = root, cwd, modes

    def change_all(self, edits: Edits, contents: Mapping[str, bytes]) -> dict[str, str]:
        problems = {}
        for path, (old, new) in edits.items():
            try:
                self._change(path, old, new, contents[new.id] if new else b"")
            except OSError as error:
                problems[path] = (error.strerror or str(error)).lower()
        return problems

    def _change(self, path: str, old: Blob | None, new: Blob | None, content: bytes) -> None:
        file = self._root / path
        if os.path.realpath(file.parent) != str(file.parent):
            raise OSError(errno.ELOOP, "its folder is now a link")
        try:
            found = file.lstat()
        except FileNotFoundError:
            found = None
        if found and stat.S_ISDIR(found.st_mode) and old is None:
            _remove_empty(file)
            found = None
        if (found and _id_of(file, found)) != (old and old.id):
            raise OSError(errno.EBUSY, "it has changed meanwhile")
        if new is None:
            file.unlink()
            self._tidy(file.parent)
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        # A rename, even over a hard link: its other name may lie outside the project.
        draft = file.with_name(f".omk-{os.urandom(6).hex()}.tmp")
        try:
            if new.mode == _LINK:
                draft.symlink_to(os.fsdecode(content))
            else:
                regular = found if found and stat.S_ISREG(found.st_mode) else None
                self._fill(draft, path, content, new.mode == "100755", regular)
            draft.replace(file)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise

    def _fill(
        self, draft: Path, path: str, content: bytes, runs: bool, old: os.stat_result | None
    ) -> None:
        mode = stat.S_IMODE(old.st_mode) if old else self._modes.get(path)
        at_first = 0o600 if mode is not None else 0o777 if runs else 0o666
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, at_first)) as file:
            file.write(content)
            if old:
                with contextlib.suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            if mode is not None:
                if runs != bool(mode & 0o100):
                    mode = mode | 0o100 | (mode & 0o044) >> 2 if runs else mode & ~0o111
                os.fchmod(file.fileno(), mode)

    def _tidy(self, folder: Path) -> None:
        with contextlib.suppress(OSError):
            while not self._cwd.is_relative_to(folder):
                folder.rmdir()
                folder = folder.parent


def _remove_empty(folder: Path) -> None:
    try:
        for inner, _, _ in os.walk(folder, topdown=False):
            Path(inner).rmdir()
    except OSError:
        raise OSError(errno.EISDIR, "a folder with other files is in its place") from None


def _id_of(file: Path, found: os.stat_result) -> str:
    if stat.S_ISLNK(found.st_mode):
        content = os.readlink(bytes(file))  # noqa: PTH115
    elif stat.S_ISREG(found.st_mode):
        content = file.read_bytes()
    else:
        return "no file"
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
