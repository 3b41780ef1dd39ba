"""Takes snapshots: from the last one and the kernel's list of changes, or else by a scan."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Collection

from msgspec import structs

from omk.api import Git, OmkError, in_thread

from ...settings import MB, CheckpointSettings
from ...watch.feed import ChangeFeed
from ..blobs import Blob, Edits, ObjectFiles
from ..git import StoreGit
from ..ignored import is_regenerable
from ..scope import Scope
from .indexes import IndexPool
from .notes import Forced
from .rules import IgnoreRules, is_rules, paths_of
from .scan import Scan, can_store, covers
from .trees import ReadObjects, TreeEditor

# Past either, git does it faster.
_MAX_FILES = 200
_MAX_BYTES = 16 * MB
_MAX_GUESSED_FOLDERS = 5000
"""Until the first scan it is not known which folders are ignored, and those can be vast."""
_SCAN_SHARE = 0.05


class _NeedsScan(Exception):
    """Something has changed that only a scan gets right."""


class Tracker:
    """The latest state of a working tree, and what it takes to bring that up to date.

    Its calls must not overlap, but for `close`.
    """

    def __init__(
        self,
        git: StoreGit,
        scope: Scope,
        settings: CheckpointSettings,
        objects: ObjectFiles,
        read: ReadObjects,
    ) -> None:
        self.indexes = IndexPool(git, scope, settings)
        self.last: Scan | None = None
        self.last_edits: dict[tuple[str, str], Edits] = {}
        """What the last `update` has changed, by its two trees, unless it was a scan."""
        self._git = git
        self._scope = scope
        self._settings = settings
        self._objects = objects
        self._read = read
        self._feed: ChangeFeed | None = None
        self._can_watch = not git.ignores_case  # an event has the name as the writer spelled it
        self._tree: TreeEditor | None = None
        """The tree of `last`, but only while the feed has heard all that happened since."""
        self._touched: set[str] = set()
        """The files that the feed has named since the last scan."""
        self._rules = b""
        self._next_scan = 0.0

    @property
    def scan_is_due(self) -> bool:
        """Whether a scan can be afforded, for the little that the kernel does not report."""
        return time.monotonic() >= self._next_scan

    async def update(self) -> Scan:
        """Read only what the kernel has named, if that is all that can have changed."""
        tree = self._tree
        self._tree = None
        if tree and self.last:
            with contextlib.suppress(_NeedsScan, OmkError, OSError):
                self.last = await self._follow(self.last, tree)
                self._tree = tree
                return self.last
        # Where every step is a scan, it cannot afford to look twice.
        return await self._scan(after_a_gap=self._can_watch and not self._feed)

    async def scan(self) -> Scan:
        """Look at every file."""
        return await self._scan(after_a_gap=self._tree is None)

    async def _scan(self, *, after_a_gap: bool) -> Scan:
        began = time.monotonic()
        tree = self._tree
        self._tree = None
        await in_thread(self._watch_before_scan)
        self._rules = self._scope.rules(self.last.notes.nested if self.last else ())
        self.last = scan = await self.indexes.scan(self._touched, after_a_gap=after_a_gap)
        self._touched = set()
        if await in_thread(self._watch_after_scan, scan):
            same = tree and tree.id == scan.tree
            self._tree = tree if same else TreeEditor(scan.tree, self._objects, self._read)
        self._next_scan = began + (time.monotonic() - began) / _SCAN_SHARE
        return scan

    def close(self) -> None:
        """Give the watches back until the next scan."""
        feed = self._feed
        self._feed = self._tree = None
        if feed:
            feed.close()

    def _watch_before_scan(self) -> None:
        """The watches come first, so that nothing falls between them and the scan."""
        if self._can_watch and not self._feed:
            try:
                self._feed = ChangeFeed(self._git.root)
            except OSError:
                self._can_watch = False
        if feed := self._feed:
            self._touched |= feed.changes()[0]
            with contextlib.suppress(OSError):
                feed.cover(self._likely_ignored(), feed.size + _MAX_GUESSED_FOLDERS)

    def _watch_after_scan(self, scan: Scan) -> bool:
        """Whether the feed will name every file that changes from that scan on."""
        if not (feed := self._feed):
            return False
        try:
            feed.drop(_ignored_folders(scan) - _holding_forced(scan))
            complete = feed.cover(_skipping(scan, self._scope))
        except OSError:
            self._can_watch = self._feed is None  # which means that it was closed meanwhile
            self.close()
            return False
        root = self._git.root
        # Git lists what else an ignored folder has only from the scan after it got a tracked file.
        hidden = (path for path in scan.forced - scan.skipped if covers(scan.unseen, path))
        if any(os.path.lexists(f"{root}/{path}") for path in hidden):
            return False
        return complete and not any(_has_links(f"{root}/{path}") for path in scan.notes.linked)

    def _likely_ignored(self) -> Callable[[str], bool]:
        """A wrong guess costs a second scan, or a walk that was not needed."""
        if self.last:
            return _skipping(self.last, self._scope)
        root = self._git.root
        return lambda x: _is_never_scanned(x, self._scope) or is_regenerable(root / x, True)

    async def _follow(self, last: Scan, tree: TreeEditor) -> Scan:
        if not self._feed:
            raise _NeedsScan
        paths, complete = self._feed.changes()
        self._touched |= paths
        if not complete or len(paths) > _MAX_FILES or any(map(_changes_coverage, paths)):
            raise _NeedsScan
        notes = structs.replace(last.notes, forced=await self._same_forced(last))
        scan = structs.replace(last, notes=notes, newly_large=[], added=0)
        if not paths:
            return scan
        old = await tree.find(paths)
        new = [
            path
            for path in paths
            if not (old[path] or path in last.forced or covers(last.unseen, path))
            and os.path.lexists(f"{self._git.root}/{path}")
        ]
        scan.unseen = last.unseen | await self._ignored(new)
        notes.modes = dict(notes.modes)
        edits = await in_thread(self._store_files, scan, old, tree)
        self.last_edits = {(last.tree, scan.tree): edits}
        return scan

    async def _same_forced(self, last: Scan) -> dict[str, Forced]:
        """The rules outside the tree must be as they were, and what is tracked against them."""
        nested = last.notes.nested
        if self._scope.rules(nested) != self._rules:
            raise _NeedsScan
        forced = await IgnoreRules(self._git, self._scope, nested).forced(last.notes.forced)
        if paths_of(forced) != last.forced:
            raise _NeedsScan
        return forced

    async def _ignored(self, paths: Collection[str]) -> set[str]:
        if not paths:
            return set()
        git = self._git.launcher
        git = dataclasses.replace(git, env={**git.env, "GIT_LITERAL_PATHSPECS": None})
        asked = Git.join_paths(f"./{path}" for path in paths)  # so no name is read as magic
        done = await git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
        if done.code not in (0, 1):  # 1 means that none is
            raise _NeedsScan
        return {path.removeprefix("./") for path in Git.split_paths(done.stdout)}

    def _store_files(self, scan: Scan, old: dict[str, Blob | None], tree: TreeEditor) -> Edits:
        """Bring these files up to date in `scan` and `tree`. It blocks."""
        settings = self._settings
        paths = [path for path in old if self._belongs_in_tree(path, old[path], scan)]
        known = {blob.id for blob in old.values() if blob}
        sizes = (found.st_size for x in paths if (found := _lstat(f"{self._git.root}/{x}")))
        if sum(sizes) > min(_MAX_BYTES, settings.max_new_mb * MB):
            raise _NeedsScan
        saved = self._objects.save(paths, settings.max_file_mb * MB, known)
        edits = {path: (old[path], new) for path, new in saved.files.items() if new != old[path]}
        scan.count += sum(bool(new) - bool(was) for was, new in edits.values())
        if saved.missed or scan.count > settings.max_files:
            raise _NeedsScan
        for path, blob in saved.files.items():
            if blob:
                scan.notes.modes.pop(path, None)
        scan.notes.modes |= saved.modes
        tree.change({path: new for path, (_, new) in edits.items()})
        scan.tree = tree.id
        return edits

    def _belongs_in_tree(self, path: str, old: Blob | None, scan: Scan) -> bool:
        """Whether the tree must follow what is at a path now. It keeps `scan.unseen` true."""
        file = f"{self._git.root}/{path}"
        if (found := _lstat(file)) is None:
            if path in scan.notes.large:
                raise _NeedsScan
            scan.unseen.discard(path)
            scan.skipped = scan.skipped - {path}
            return old is not None
        if found.st_nlink > 1:  # its other names have changed too, and nothing was said of them
            raise _NeedsScan
        is_large = found.st_size > self._settings.max_file_mb * MB
        fits = can_store(file, path, found.st_mode) and not is_large
        if path in scan.skipped:
            if fits or is_large != (path in scan.notes.large):
                raise _NeedsScan
            return False
        if not old and covers(scan.unseen, path):
            if path in scan.forced:
                raise _NeedsScan
            return False
        if (is_own := self._scope.is_own(path)) and not old:
            return False
        if is_own or not fits:
            raise _NeedsScan
        return True


def _skipping(scan: Scan, scope: Scope) -> Callable[[str], bool]:
    """Tells the folders in which no change can reach a snapshot's tree."""
    ignored = _ignored_folders(scan)
    holding = _holding_forced(scan)
    return lambda x: _is_never_scanned(x, scope) or (covers(ignored, x) and x not in holding)


def _ignored_folders(scan: Scan) -> set[str]:
    return {path for path in scan.unseen if path.endswith("/")}


def _holding_forced(scan: Scan) -> set[str]:
    return {path[: at + 1] for path in scan.forced for at, x in enumerate(path) if x == "/"}


def _is_never_scanned(folder: str, scope: Scope) -> bool:
    return f"/{folder}".endswith("/.git/") or scope.is_own(folder[:-1])


def _changes_coverage(path: str) -> bool:
    return is_rules(path) or path.rpartition("/")[2] == ".git"


def _has_links(file: str) -> bool:
    return (found := _lstat(file)) is not None and found.st_nlink > 1


def _lstat(file: str) -> os.stat_result | None:
    try:
        return os.lstat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
