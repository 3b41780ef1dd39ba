"""Reads and writes files so that an odd file cannot hang omk and a failure cannot cost data."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TextIO


def open_regular(path: Path) -> BinaryIO:
    """Open for reading. Raises OSError for a folder, pipe, socket or device."""
    _require_regular(path, path.stat())
    # Some files under /proc look regular and still block.
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def read_head(path: Path, limit: int) -> bytes:
    """The first `limit` bytes of a regular file. Empty if it is unreadable or no such file."""
    try:
        with open_regular(path) as file:
            return file.read(limit)
    except OSError:
        return b""


def write_safely(path: Path, data: bytes | str, *, mode: int | None = None) -> None:
    """Make `data` the content of `path`, or raise OSError and leave the file as it was.

    Missing folders are created. Links, owner and extended attributes are kept, and so are the
    permissions unless `mode` is given. Text is written as UTF-8.
    """
    content = data.encode() if isinstance(data, str) else data
    target = Path(os.path.realpath(path))
    try:
        old = target.stat()
    except FileNotFoundError:
        target.parent.mkdir(parents=True, exist_ok=True)
        _replace(target, content, mode, None)
        return
    _require_regular(path, old)
    if not os.access(target, os.W_OK):  # a rename would get past a read-only file
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    if old.st_nlink == 1:
        try:
            _replace(target, content, mode, old)
            return
        except OSError as error:
            # A read-only folder, another user's file and a bind mount can only be overwritten.
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
                raise
    _overwrite(target, content, mode)


def open_private(path: Path) -> TextIO:
    """Open for appending UTF-8 text. A new file can be read only by its owner."""
    return open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600))


def _require_regular(path: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Is a device, pipe or socket", str(path))


def _replace(target: Path, content: bytes, mode: int | None, old: os.stat_result | None) -> None:
    temporary = target.with_name(f".omk-{os.urandom(6).hex()}.tmp")
    permissions = 0o666 if old is None and mode is None else 0o600
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions)
    try:
        _write_at(descriptor, content, 0)
        if old is not None:
            _inherit(temporary, target, old)
        if mode is not None:
            os.fchmod(descriptor, mode)
        os.fsync(descriptor)
        temporary.replace(target)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    finally:
        os.close(descriptor)


def _inherit(temporary: Path, target: Path, old: os.stat_result) -> None:
    import shutil

    new = temporary.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        os.chown(temporary, old.st_uid, old.st_gid)
    shutil.copystat(target, temporary)
    os.utime(temporary)  # build tools must see the change


def _overwrite(target: Path, content: bytes, mode: int | None) -> None:
    """Write in place, which keeps hard links."""
    with target.open("r+b") as file:
        descriptor = file.fileno()
        size = os.fstat(descriptor).st_size
        covered = file.read(len(content))
        if mode is not None:
            os.fchmod(descriptor, mode)
        try:
            # Grow first, so that a full disk shows before any old byte is lost.
            _write_at(descriptor, content[size:], size)
            os.fsync(descriptor)
            _write_at(descriptor, content[:size], 0)
            os.fsync(descriptor)
        except BaseException:
            os.ftruncate(descriptor, size)
            with contextlib.suppress(OSError):  # it stops where the failed write stopped
                _write_at(descriptor, covered, 0)
            raise
        os.ftruncate(descriptor, len(content))


def _write_at(descriptor: int, content: bytes, offset: int) -> None:
    view, done = memoryview(content), 0
    while done < len(view):
        done += os.pwrite(descriptor, view[done:], offset + done)


def prompts_beside(module: str) -> Callable[..., str]:
    """Given `__file__`, a function from a name and values to `prompts/NAME.md`, filled in."""

    texts: dict[str, str] = {}

    def read(name: str, /, **values: object) -> str:
        if name not in texts:
            file = Path(module).with_name("prompts") / f"{name}.md"
            texts[name] = file.read_text("utf-8").strip()
        return texts[name].format(**values) if values else texts[name]

    return read
