"""One working tree's private git object store. A snapshot is a tree id in it.

Beside each id lies a file in `snapshots/`. It lists what the snapshot did not see, and its date
says when the snapshot was last taken. Several omk processes share a store, and none waits for
another: objects are only ever added, and each scan takes an index that is free.
"""

import asyncio
import contextlib
import hashlib
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from omk.api import Git, OmkError, data_dir, in_thread, open_private
from omk.api.services.snapshots import Omitted, SnapshotExpired, SnapshotsUnavailable

from ..settings import MB, CheckpointSettings
from ..watch.saves import SaveCounter
from ..wording import list_paths
from .blobs import Blob, Edits, ObjectFiles, replace
from .borrowed import copy_in_background
from .git import MAX_ARGUMENTS, StoreGit
from .ignored import MAX_FILE_BYTES, select
from .listings import Listing, Listings
from .markers import Marker
from .omitted import sort_omitted
from .records import Records
from .scanning.notes import IndexNotes
from .scanning.rules import IgnoreRules, paths_of
from .scanning.scan import Scan, covers
from .scanning.tracker import Tracker
from .scope import Scope

_FOLDERS = ("objects", "snapshots", "listings", "changes", "running", "indexes", "unsaved")
WITH_IGNORED = ".all"
"""Ends the id of a snapshot that holds ignored files too. What it did not see is listed apart."""
_RAW = re.compile(r"([0-9a-f]{40} [0-9a-f]{40})\n|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")

Pair = tuple[str, str]


class FullSnapshot(NamedTuple):
    """All covered files at one moment."""

    tree: str
    listing: Listing


class Store:
    """One working tree's snapshots, records and file contents."""

    def __init__(
        self, scope: Scope, settings: CheckpointSettings, warn: Callable[[str], None]
    ) -> None:
        self.scope = scope
        self.root = scope.root
        self.settings = settings
        self._warn = warn
        self.folder = store_folder(self.root)
        self.git = StoreGit(self.folder, self.root, self.folder / "objects")
        self.objects = ObjectFiles(self.git.objects, self.root)
        self.records = Records(self.folder)
        self.listings = Listings(self.folder, self.objects)
        self.tracker = Tracker(self.git, scope, settings, self.objects, self.read)
        self.saves = SaveCounter()
        self._one_at_a_time = asyncio.Lock()
        self._edits: dict[Pair, Edits] = {}
        scope.leave_out(self.folder.parent)

    @property
    def notes(self) -> IndexNotes:
        return self.tracker.last.notes if self.tracker.last else IndexNotes.read(self.folder)

    def create(self) -> None:
        """Make the store's folders if they are missing. The user may delete them at any time."""
        if not all((self.folder / name).exists() for name in ("HEAD", _FOLDERS[-1])):
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in ("", *_FOLDERS):
                (self.folder / name).mkdir(mode=0o700, exist_ok=True)
            replace(self.folder / "project", bytes(self.root) + b"\n")
            if not (self.folder / "HEAD").exists():
                self.tracker.indexes.main.start_over()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Keep other processes from pruning objects during the block. OSError becomes OmkError."""
        try:
            self.create()
            marker = Marker(self.folder / "running", os.urandom(6).hex())
            try:
                yield
            finally:
                marker.release()
        except OSError as error:
            raise OmkError(f"Cannot write to {self.folder}: {error.strerror}.") from None

    async def take(self, *, quick: bool = False) -> str:
        """Snapshot the files that are not ignored.

        A `quick` one goes by the kernel's reports where it can, and so looks at no other file.
        """
        with self.busy():
            return (await self._scan(quick)).tree

    async def take_full(self, *, quick: bool = False) -> FullSnapshot:
        """Like `take`, and list the small ignored files too."""
        with self.busy():
            scan = await self._scan(quick)
            return FullSnapshot(scan.tree, await in_thread(self._list, scan))

    def stop_watching(self) -> None:
        """Give the kernel's watches back, until the store is next used."""
        self.tracker.close()
        self.saves.close()

    async def amended(
        self, id: str, files: Mapping[str, Blob | None], *, with_ignored: bool = False
    ) -> str:
        """A snapshot like `id`, but with these files.

        `with_ignored` says that they include every small ignored file.
        """
        unseen = self.unseen(id)
        if not (files or with_ignored):
            return id
        with self.busy():
            tree = await self.write_tree(id[:40], files)
            if with_ignored or id.endswith(WITH_IGNORED):
                tree += WITH_IGNORED
                unseen = {path for path in unseen if not _holds_any(path, files)}
            elif self.has(tree):
                unseen |= self.unseen(tree)
            self._save_note(tree, unseen)
        return tree

    async def only(self, files: Mapping[str, Blob]) -> str:
        """A snapshot of just these files."""
        with self.busy():
            tree = await self.write_tree(None, files)
            self._save_note(tree, self.unseen(tree) if self.has(tree) else ())
        return tree

    async def omitted(self) -> Omitted:
        """What is in the working tree and in no snapshot."""
        with self.busy():
            scan = await self._scan()
        return await in_thread(sort_omitted, self.scope, scan.unseen, scan.notes.large)

    def adopt(self, tree: str) -> None:
        """Make a snapshot of a tree whose objects have come from another store."""
        self._save_note(tree, ())

    def touch(self, id: str) -> None:
        """Keep a snapshot that is in use from being pruned as old."""
        if not self.has(id):
            raise SnapshotExpired
        os.utime(self._note(id))

    async def ignored(self, paths: Collection[str]) -> set[str]:
        """The paths that are outside the root, or that an ignore rule leaves out."""
        outside = {x for x in paths if x.startswith("/") or ".git" in x.lower().split("/")}
        if not (inside := set(paths) - outside):
            return outside
        with self.busy():
            nested = self.notes.nested
            if found := await IgnoreRules(self.git, self.scope, nested).matching(inside):
                holding = {x for x in nested if any(y.startswith(f"{x}/") for y in found)}
                found -= paths_of(await IgnoreRules(self.git, self.scope, holding).forced({}))
        return outside | found

    def log_sessionless(self, name: str, word: str, record: str) -> None:
        with open_private(self.folder / "unsaved" / name) as file:
            file.write(f"\n{word} {record}")

    def has(self, id: str) -> bool:
        """Whether it holds a snapshot. Ids come from session files, so they are checked."""
        return bool(re.fullmatch(r"[0-9a-f]{40}(\.part|\.all)?", id)) and self._note(id).exists()

    async def edits(self, pairs: Sequence[Pair]) -> list[Edits]:
        """How each pair of snapshots differs. A file that one of them could not see is left out."""
        if not all(self.has(id) for pair in pairs for id in pair):
            raise SnapshotExpired
        if wanted := [pair for pair in dict.fromkeys(pairs) if pair not in self._edits]:
            for pair, edits in zip(wanted, await self._differences(wanted), strict=True):
                self._edits[pair] = await in_thread(self._visible_in_both, pair, edits)
        return [self._edits[pair] for pair in pairs]

    async def edits_to_apply(self, old: str, new: str) -> Edits:
        """Like `edits`, but with every file that `new` adds, even where `old` did not look."""
        if not (self.has(old) and self.has(new)):
            raise SnapshotExpired
        edits = await self.differences(old, new)
        unseen = self.unseen(new)
        return {
            path: (before, after)
            for path, (before, after) in edits.items()
            if (after or not covers(unseen, path)) and not self.scope.is_own(path)
        }

    async def differences(self, old: str, new: str) -> Edits:
        if (known := self.tracker.last_edits.get((old, new))) is not None:
            return known
        return {} if old[:40] == new[:40] else (await self._differences([(old, new)]))[0]

    async def files(self, id: str) -> list[str]:
        if not self.has(id):
            raise SnapshotExpired
        return Git.split_paths(await self.git("ls-tree", "-r", "-z", "--name-only", id[:40]))

    async def blobs_at(self, id: str, paths: Collection[str]) -> dict[str, Blob]:
        """At least the files at and below these paths."""
        named = ("--", *paths) if len(paths) <= MAX_ARGUMENTS else ()
        lines = Git.split_paths(await self.git("ls-tree", "-r", "-z", id[:40], *named))
        rows = (line.split("\t", 1) for line in lines)
        return {path: Blob(head[:6], head[-40:]) for head, path in rows}

    async def read(self, ids: Iterable[str]) -> dict[str, bytes]:
        loose = await in_thread(lambda: {id: self.objects.read(id) for id in set(ids)})
        found = {id: content for id, content in loose.items() if content is not None}
        asked = "".join(f"{id}\n" for id in loose.keys() - found.keys()).encode()
        if not asked:
            return found
        output = await self.git.reader()("cat-file", "--batch", stdin=asked, limit=1 << 40)
        at = 0
        while at < len(output):
            end = output.index(b"\n", at)
            id, kind, *size = output[at:end].decode().split()
            if kind not in ("blob", "tree"):
                raise OmkError(f"The snapshots in {self.folder} are damaged: {id} is {kind}.")
            at = end + 2 + int(size[0])
            found[id] = output[end + 1 : at - 1]
        return found

    def unseen(self, id: str) -> set[str]:
        if not self.has(id):
            raise SnapshotExpired
        try:
            return set(Git.split_paths(zlib.decompress(self._note(id).read_bytes())))
        except (OSError, zlib.error):
            raise SnapshotExpired from None

    def _visible_in_both(self, pair: Pair, edits: Edits) -> Edits:
        """Leave out the files that one snapshot did not see.

        Otherwise undoing a change to .gitignore would delete the files that it had hidden.
        """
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

    def _save_note(self, id: str, unseen: Iterable[str]) -> None:
        note = self._note(id)
        data = zlib.compress(Git.join_paths(sorted(unseen)), 1)
        with contextlib.suppress(FileNotFoundError):
            if note.read_bytes() == data:
                os.utime(note)
                return
        replace(note, data)

    async def _differences(self, pairs: Sequence[Pair]) -> list[Edits]:
        asked = "".join(f"{old[:40]} {new[:40]}\n" for old, new in pairs).encode()
        output = await self.git("diff-tree", "--stdin", "-r", "-z", stdin=asked)
        found = await in_thread(_parse, output)
        if len(found) != len(pairs):
            raise SnapshotExpired
        return found

    async def write_tree(self, base: str | None, files: Mapping[str, Blob | None]) -> str:
        """The git tree `base`, or an empty one, with these files. It is no snapshot yet."""
        lines = (f"{' '.join(blob or ('0', '0' * 40))}\t{path}" for path, blob in files.items())
        with self.busy(), tempfile.TemporaryDirectory(dir=self.folder, prefix="tmp_") as folder:
            index = Path(folder, "index")
            if base:
                await self.git("read-tree", base, index=index)
            await self.git(
                "update-index", "-z", "--index-info", stdin=Git.join_paths(lines), index=index
            )
            return await self.git.write_tree(index)

    async def _scan(self, quick: bool = False) -> Scan:
        if self.scope.refusal:
            raise SnapshotsUnavailable(self.scope.refusal)
        async with self._one_at_a_time:
            last = self.tracker.last
            # The last one may have been pruned, or deleted with the store.
            quick = quick and last is not None and self.has(last.tree)
            scan = await (self.tracker.update() if quick else self.tracker.scan())
            self._save_note(scan.tree, scan.unseen)
        if not quick:
            await copy_in_background(self.git)
        self.objects.added += scan.added
        if scan.newly_large:
            self._warn(
                f"Over {self.settings.max_file_mb:g} MB, so /undo cannot restore: "
                f"{list_paths(scan.newly_large)}. The setting is checkpoints.maxFileMb."
            )
        return scan

    def _list(self, scan: Scan) -> Listing:
        max_bytes = min(MAX_FILE_BYTES, self.settings.max_file_mb * MB)
        files, unseen = select(self.root, scan.unseen, self.scope.is_state, max_bytes)
        return self.listings.take(files, unseen, scan.notes.modes)


def store_folder(root: Path) -> Path:
    return data_dir() / "checkpoints" / hashlib.sha256(bytes(root)).hexdigest()[:24]


def _holds_any(unseen: str, paths: Collection[str]) -> bool:
    """Whether an unseen file is one of the paths, or an unseen folder has one of them."""
    if unseen.endswith("/"):
        return any(path.startswith(unseen) for path in paths)
    return unseen in paths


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
