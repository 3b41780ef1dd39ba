"""Keeps a store small: packs its objects, and drops what is old or does not fit."""

import asyncio
import contextlib
import math
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from omk.api import FileLock, in_thread
from omk.api.services.snapshots import SnapshotExpired

from ..settings import MB, CheckpointSettings
from .blobs import on_disk, replace
from .borrowed import copy_now
from .markers import live_markers
from .store import Store

MAX_NOTES = 20_000
_LOOSE_BYTES = 4 * MB
_PACKING_SECONDS = 2
_DAY = 86400
_NOTES = ("snapshots", "listings", "changes", "unsaved", "marks")
_PACKING = ("-c", "pack.threads=1", "-c", "pack.windowMemory=128m", "-c", "repack.writeBitmaps=no")
# It may outlive omk, and it holds the lock that it gets as its input.
_RUN_DETACHED = 'exec 3<&0; nice "$@" <&3 >/dev/null 2>&1 &'


async def maintain(store: Store, keep_since: float) -> int | None:
    """Pack and trim, sparing all since `keep_since`. Returns the size if still too large."""
    folder = store.folder
    cap = store.settings.max_store_mb * MB
    added = _number(folder / "added") + store.objects.added
    if store.objects.added:
        store.objects.added = 0
        replace(folder / "added", b"%d" % added)
    size = _number(folder / "size")
    mark = folder / "pruned"
    if not mark.exists():
        replace(mark, str(store.settings.keep_days).encode())
    daily = time.time() - mark.stat().st_mtime > _DAY
    packed = sum(file.stat().st_size for file in folder.glob("objects/pack/*.pack"))
    # A store that could not be trimmed to the cap is tried again once it has grown by a tenth.
    full = max(size, packed) + added > max(cap, size * 1.1)
    # Packing rewrites every object, so a larger store waits for more new data.
    if not (daily or full or added > max(_LOOSE_BYTES, packed / 4)):
        return None
    lock = await FileLock.acquire(folder / "packing", _PACKING_SECONDS if full else 0)
    if lock is None:
        return None
    try:
        await copy_now(store.git)  # git packs no store that lacks objects
        if not packed:  # older git packs loose objects that no ref names only beside a pack
            await store.git("pack-objects", "-q", str(store.git.objects / "pack/pack"), stdin=b"")
        if daily or full:
            if not (size := await _trim(store, keep_since, cap)):
                return None
            replace(mark, str(store.settings.keep_days).encode())
            replace(folder / "size", b"%d" % size)
            await in_thread(_remove_unused, folder.parent)
        else:
            await store.git.detach(_RUN_DETACHED, [], [*_PACKING, "repack", "-adknq"], lock)
        replace(folder / "added", b"0")
    finally:
        lock.release()
    return size if full and size > cap else None


async def _trim(store: Store, keep_since: float, cap: float) -> int:
    """The store's size afterwards, or 0 if an omk is at work in it."""
    notes = await in_thread(_notes, store.folder)
    oldest = time.time() - store.settings.keep_days * _DAY
    count = min(MAX_NOTES, sum(date >= oldest for date, _ in notes))
    needed = sum(date >= keep_since for date, _ in notes)
    size = await in_thread(_size, store.folder)
    while count < len(notes) or size > cap * 0.8:
        # Git compares whole seconds. It spares what is written or used again after this one.
        began = math.floor(time.time())
        await asyncio.sleep(began + 1.05 - time.time())
        if _in_use(store.folder):
            return 0
        count = max(count, needed)
        await in_thread(_drop, store, notes[count:], began)
        del notes[count:]
        await store.git(*_PACKING, "repack", "-Adnq", f"--unpack-unreachable=@{began} +0000")
        await store.git("prune", f"--expire=@{began} +0000")
        size = await in_thread(_size, store.folder)
        if count <= needed or size <= cap * 0.8:
            break
        count = int(count * cap * 0.6 / size)
    return size


def _drop(store: Store, notes: list[tuple[float, Path]], began: float) -> None:
    """Remove notes, and give a ref to every object that the others need."""
    folder = store.folder
    for date, file in notes:
        with contextlib.suppress(FileNotFoundError):
            if file.stat().st_mtime == date:
                file.unlink()
    ids: set[str] = set()
    for _, file in _notes(folder):
        with contextlib.suppress(SnapshotExpired):
            if file.parent.name == "snapshots":
                ids.add(file.name[:40])
            elif file.parent.name == "listings":
                ids.update(blob.id for blob in store.listings.read(file.name).files.values())
            elif file.parent.name == "changes":
                ids |= store.records.read(file.name).blob_ids()
    refs = "".join(f"{id} refs/kept/{id}\n" for id in sorted(ids))
    replace(folder / "packed-refs", refs.encode())
    (folder / "journal").unlink(missing_ok=True)
    for left in (*folder.glob("tmp_*"), *folder.glob("indexes/*/HEAD")):
        with contextlib.suppress(OSError):
            if left.stat().st_mtime < began and not FileLock.is_held(left.with_name("lock")):
                shutil.rmtree(left) if left.is_dir() else left.unlink()


def _notes(folder: Path) -> list[tuple[float, Path]]:
    """Newest first."""
    files = (x for name in _NOTES for x in _files(folder / name))
    found = [(status.st_mtime, file) for file, status in files if not file.name.startswith("tmp_")]
    return sorted(found, reverse=True)


def _size(folder: Path) -> int:
    return sum(on_disk(status.st_size) for _, status in _files(folder))


def _files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for inner, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                yield Path(inner, name), Path(inner, name).lstat()


def _in_use(folder: Path) -> bool:
    return bool(live_markers(folder / "running")) or FileLock.is_held(folder / "lock")


def _number(file: Path) -> int:
    try:
        return int(file.read_bytes())
    except (OSError, ValueError):
        return 0


def _remove_unused(stores: Path) -> None:
    """Delete other projects' stores that have gone unused for their own `keepDays`."""
    for folder in stores.iterdir():
        with contextlib.suppress(OSError, ValueError):
            mark = folder / "pruned"
            days = float(mark.read_text()) if mark.exists() else CheckpointSettings().keep_days
            used = max(x.stat().st_mtime for x in folder.iterdir() if x.name in _NOTES)
            if used < time.time() - days * _DAY and not _in_use(folder):
                shutil.rmtree(folder, ignore_errors=True)
