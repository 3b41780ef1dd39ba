"""One working tree's private git object store. A snapshot is a tree id in it.

Beside each id lies a file in `snapshots/`. It lists what the snapshot did not see, and its date
says when the snapshot was last taken.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import time
import zlib
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from omk.api import OmkError, data_dir, in_thread

from .git import SECONDS, Git, join, split
from .limits import MB, Limits
from .scan import Scanner, covers, replace
from .scope import Scope

MOST_SNAPSHOTS = 5000
LONGEST_DIFF = 16 * MB
_DAY = 86400
_RAW = re.compile(r"([0-9a-f]{40} [0-9a-f]{40})\n|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")


class Blob(NamedTuple):
    mode: str
    """100644, 100755, or 120000 for a link."""
    id: str


Pair = tuple[str, str]
Edits = dict[str, tuple[Blob | None, Blob | None]]
"""By path: what was there and what is there. None is no file."""


class Expired(OmkError):
    def __init__(self) -> None:
        super().__init__("That snapshot has been pruned, or was taken in another folder.")


class Store:
    def __init__(self, scope: Scope, limits: Limits, warn: Callable[[str], None]) -> None:
        self.scope, self.root, self.limits, self._warn = scope, scope.root, limits, warn
        self.folder = data_dir() / "checkpoints" / hashlib.sha256(bytes(self.root)).hexdigest()[:24]
        self.git = Git(self.folder, self.root)
        self.scanner = Scanner(self.git, scope, limits)
        self.scan_seconds = 0.0
        self._turn = asyncio.Lock()
        self._edits: dict[Pair, Edits] = {}
        scope.leave_out(self.folder.parent)

    async def take(self) -> str:
        """Snapshot the working tree."""
        async with self._locked():
            try:
                scan = await self.scanner.scan()
            except OmkError as error:
                if type(error) is not OmkError:
                    raise
                self.scanner.start_over()  # a file changed under git's hands, or a damaged index
                scan = await self.scanner.scan()
            self._keep(scan.tree, scan.unseen)
            await self._prune_daily()
        self.scan_seconds = scan.seconds
        if scan.newly_large:
            self._warn(
                f"Over {self.limits.max_file_mb:g} MB, so /undo cannot restore: "
                f"{listed(scan.newly_large)}. The setting is checkpoints.maxFileMb."
            )
        return scan.tree

    async def trees_of(self, edits: Edits) -> Pair:
        """Two small trees that hold only the paths in `edits`, before and after."""
        index, trees = self.folder / "scratch-index", []
        async with self._locked():
            for side in (0, 1):
                index.unlink(missing_ok=True)
                index.with_suffix(".lock").unlink(missing_ok=True)
                blobs = ((path, pair[side]) for path, pair in edits.items())
                lines = (f"{blob.mode} {blob.id}\t{path}" for path, blob in blobs if blob)
                await self.git("update-index", "-z", "--index-info", stdin=join(lines), index=index)
                trees.append((await self.git("write-tree", index=index)).decode().strip())
                self._keep(f"{trees[-1]}.part", ())
        return f"{trees[0]}.part", f"{trees[1]}.part"

    def has(self, id: str) -> bool:
        """Ids come from session files, which anyone may have written."""
        return bool(re.fullmatch(r"[0-9a-f]{40}(\.part)?", id)) and self._note(id).exists()

    async def edits(self, pairs: Sequence[Pair]) -> list[Edits]:
        """How each pair of snapshots differs. A file that one of them could not see is left out."""
        if not all(self.has(id) for pair in pairs for id in pair):
            raise Expired
        if wanted := [pair for pair in dict.fromkeys(pairs) if pair not in self._edits]:
            asked = "".join(f"{old[:40]} {new[:40]}\n" for old, new in wanted).encode()
            output = await self.git("diff-tree", "--stdin", "-r", "-z", stdin=asked)
            found = await in_thread(_parse, output)
            if len(found) != len(wanted):
                raise Expired
            for pair, edits in zip(wanted, found, strict=True):
                self._edits[pair] = await in_thread(self._both_saw, pair, edits)
        return [self._edits[pair] for pair in pairs]

    async def files(self, id: str) -> list[str]:
        if not self.has(id):
            raise Expired
        return split(await self.git("ls-tree", "-r", "-z", "--name-only", id[:40]))

    async def blobs_at(self, id: str, paths: Collection[str]) -> dict[str, Blob]:
        # Many paths would not fit on a command line, and one listing is cheaper than many.
        named = ("--", *paths) if len(paths) <= 200 else ()
        lines = split(await self.git("ls-tree", "-r", "-z", id[:40], *named)) if paths else []
        rows = (line.split("\t", 1) for line in lines)
        return {path: Blob(head[:6], head[-40:]) for head, path in rows if path in paths}

    async def read(self, ids: Iterable[str]) -> dict[str, bytes]:
        asked = "".join(f"{id}\n" for id in set(ids)).encode()
        output = await self.git("cat-file", "--batch", stdin=asked, limit=1 << 40) if asked else b""
        found, at = {}, 0
        while at < len(output):
            end = output.index(b"\n", at)
            id, kind, *size = output[at:end].decode().split()
            if kind != "blob":
                raise OmkError(f"The snapshots in {self.folder} are damaged: {id} is {kind}.")
            at = end + 2 + int(size[0])
            found[id] = output[end + 1 : at - 1]
        return found

    async def merge(self, base: str, ours: str, theirs: str) -> str | None:
        """The id of a text with both sides' changes, or None if they clash."""
        texts = await self.read((base, ours, theirs))
        if any(b"\0" in text for text in texts.values()):
            return None
        async with self._locked():
            files = [self.folder / f"merge-{side}" for side in ("ours", "base", "theirs")]
            try:
                for file, id in zip(files, (ours, base, theirs), strict=True):
                    file.write_bytes(texts[id])
                try:
                    await self.git("merge-file", "-q", *map(str, files))
                except OmkError:
                    return None
                written = await self.git("hash-object", "-w", "--no-filters", str(files[0]))
            finally:
                for file in files:
                    file.unlink(missing_ok=True)
        return written.decode().strip()

    async def diff(self, edits: Edits) -> str:
        old, new = await self.trees_of(edits)
        try:
            text = await self.git("diff-tree", "-r", "-p", old[:40], new[:40], limit=LONGEST_DIFF)
        except OmkError as error:
            raise OmkError(f"{error} Ask for one file or folder.") from None
        return text.decode(errors="replace")

    async def line_counts(self, edits: Edits) -> Mapping[str, tuple[int, int]]:
        """Lines added and removed, by path. Binary files have none."""
        old, new = await self.trees_of(edits)
        lines = split(await self.git("diff-tree", "-r", "-z", "--numstat", old[:40], new[:40]))
        rows = (line.split("\t", 2) for line in lines)
        return {path: (int(more), int(less)) for more, less, path in rows if more != "-"}

    def unseen(self, id: str) -> set[str]:
        try:
            return set(split(zlib.decompress(self._note(id).read_bytes())))
        except (OSError, zlib.error):
            raise Expired from None

    def _both_saw(self, pair: Pair, edits: Edits) -> Edits:
        """Otherwise undoing a change to .gitignore would delete the files that it had hidden."""
        before, after = map(self.unseen, pair)
        return {
            path: (old, new)
            for path, (old, new) in edits.items()
            if (old or not covers(before, path))
            and (new or not covers(after, path))
            and not self.scope.is_own(path)
        }

    def _note(self, id: str) -> Path:
        return self.folder / "snapshots" / id

    def _keep(self, id: str, unseen: Iterable[str]) -> None:
        replace(self._note(id), zlib.compress(join(unseen), 1))

    @contextlib.asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        """Several omk processes share the store. The kernel unlocks it when one of them dies."""
        async with self._turn:
            try:
                deadline = time.monotonic() + SECONDS
                while (descriptor := _try_lock(self.folder)) is None:
                    if time.monotonic() > deadline:
                        raise OmkError(f"Another omk has kept {self.folder} busy for too long.")
                    await asyncio.sleep(0.02)
                try:
                    if not (self.folder / "HEAD").exists():
                        self.scanner.start_over()
                    yield
                finally:
                    os.close(descriptor)
            except OSError as error:
                raise OmkError(f"Cannot write to {self.folder}: {error.strerror}.") from None

    async def _prune_daily(self) -> None:
        mark, now = self.folder / "pruned", time.time()
        if mark.exists() and now - mark.stat().st_mtime < _DAY:
            return
        mark.write_text(str(self.limits.keep_days))
        oldest = now - self.limits.keep_days * _DAY
        notes = [(file.stat().st_mtime, file) for file in self._note("").glob("[0-9a-f]*")]
        notes.sort(reverse=True)
        kept = [file.name for date, file in notes[:MOST_SNAPSHOTS] if date >= oldest]
        for _, file in notes[len(kept) :]:
            file.unlink()
        if len(kept) < len(notes):
            refs = "".join(f"{id[:40]} refs/snapshots/{id}\n" for id in sorted(kept))
            replace(self.folder / "packed-refs", refs.encode())
            with contextlib.suppress(OmkError):  # it only frees space
                # The last hour is spared: another process may hold a merged text without a tree.
                await self.git("prune", "--expire=1.hour.ago")
        await in_thread(_remove_unused, self.folder.parent)


def listed(paths: Sequence[str], most: int = 5) -> str:
    names = ", ".join(map(shown, paths[:most]))
    return names + (f" and {len(paths) - most:,} more" if len(paths) > most else "")


def shown(path: str) -> str:
    """A name on one line, whatever bytes it has."""
    return re.sub(r"[\x00-\x1f]", "?", os.fsencode(path).decode(errors="replace"))


def _parse(output: bytes) -> list[Edits]:
    found: list[Edits] = []
    for header, old_mode, new_mode, old, new, path in _RAW.findall(os.fsdecode(output)):
        if header:
            found.append({})
        else:
            found[-1][path] = _blob(old_mode, old), _blob(new_mode, new)
    return found


def _blob(mode: str, id: str) -> Blob | None:
    return Blob(mode, id) if mode in ("100644", "100755", "120000") else None


def _try_lock(folder: Path) -> int | None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(folder / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The store may have been removed between the open and the lock.
        if os.fstat(descriptor).st_nlink:
            return descriptor
    except BlockingIOError:
        pass
    except OSError:
        os.close(descriptor)
        raise
    os.close(descriptor)
    return None


def _remove_unused(stores: Path) -> None:
    """Each store names its own term, since projects may differ in the setting."""
    for folder in stores.iterdir():
        with contextlib.suppress(OSError, ValueError):
            mark = folder / "pruned"
            days = float(mark.read_text()) if mark.exists() else Limits().keep_days
            unused = (folder / "snapshots").stat().st_mtime < time.time() - days * _DAY
            if unused and (descriptor := _try_lock(folder)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(descriptor)
