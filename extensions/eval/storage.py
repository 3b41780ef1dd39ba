"""Where a project's cases and evaluations are kept, and how their records are read and written."""

import hashlib
import json  # it takes the lone surrogates of names that are not UTF-8
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from omk.api import Context, FileLock, OmkError, data_dir, short_path, write_safely

VERSION = 1
_LOCK_SECONDS = 5

R = TypeVar("R", bound=Struct)


def project_folder(ctx: Context) -> Path:
    """It is outside the project, since it holds the solutions. It may not exist yet."""
    name = hashlib.sha256(bytes(ctx.project_root.resolve())).hexdigest()[:24]
    return data_dir().resolve() / "evals" / name


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(msgspec.to_builtins(parts)).encode()).hexdigest()


async def lock(file: Path, busy: str) -> FileLock:
    """Raises OmkError, with the message `busy` if another omk has it."""
    try:
        for folder in (file.parents[1], file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        held = await FileLock.acquire(file, _LOCK_SECONDS)
    except OSError as error:
        raise OmkError(f"Cannot write {short_path(file)}: {error.strerror}.") from None
    if held is None:
        raise OmkError(busy)
    return held


def write_file(file: Path, content: bytes | str) -> None:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        write_safely(file, data, mode=0o600)
    except OSError as error:
        raise OmkError(f"Cannot write {short_path(file)}: {error.strerror}.") from None


def write_record(file: Path, record: Struct) -> None:
    fields = {"version": VERSION} | msgspec.to_builtins(record)
    write_file(file, json.dumps(fields, indent=2) + "\n")


def read_record(file: Path, shape: type[R]) -> R:
    """Raises OmkError."""
    try:
        fields = json.loads(file.read_bytes())
        version = fields.get("version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise OmkError(f"{short_path(file)} was written by a newer omk. Run omk update --self.")
        return msgspec.convert(fields, shape)
    except OSError as error:
        raise OmkError(f"Cannot read {short_path(file)}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise OmkError(f"{short_path(file)} is damaged ({error}). Mend it or delete it.") from None
