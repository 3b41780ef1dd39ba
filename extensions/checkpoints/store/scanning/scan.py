"""Brings a private index up to date with the working tree. The caller holds that index's lock."""

import asyncio
import contextlib
import hashlib
import os
import stat
import zlib
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from omk.api import Git, in_thread
from omk.api.services.snapshots import SnapshotsUnavailable

from ...settings import MB, CheckpointSettings
from ..blobs import EMPTY_FILE, on_disk, replace
from ..git import MAX_ARGUMENTS, StoreGit
from ..scope import Scope
from .notes import Forced, IndexNotes
from .rules import IgnoreRules, is_rules, paths_of, stamp

_SCAN_SECONDS = 30
_MAX_NESTING = 20
_IGNORED = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
_STATUS = ("status", "--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames")


class Scan(Struct):
    """The result of scanning the working tree."""

    tree: str
    unseen: set[str]
    """Files that exist but are not in the tree, and such folders with a trailing slash."""
    newly_large: list[str]
    notes: IndexNotes
    added: int
    """At most this many bytes were stored."""
    count: int
    """How many files the tree has."""
    skipped: set[str]
    """The unseen files that no rule ignores: they are too large, unreadable or no plain files."""
    forced: set[str]
    """The files that belong in the tree although a rule ignores them."""


class _Status(Struct):
    """The output of `git status`, sorted by kind."""

    changed: set[str] = set()
    gone: set[str] = set()
    new: set[str] = set()
    ignored: set[str] = set()
    staged: bool = False
    """The index differs from HEAD: an earlier scan was cut short."""


class Scanner:
    """Keeps one private index up to date with a working tree."""

    def __init__(self, git: StoreGit, scope: Scope, settings: CheckpointSettings) -> None:
        self._git = git
        self._scope = scope
        self._settings = settings
        self._seeded: dict[str, Forced] | None = None
        """Set while the index has only what the user's has, to what that has against the rules."""

    def start_over(self) -> None:
        """Forget the index, which is only a cache of what the files hold."""
        (self._git.folder / "index").unlink(missing_ok=True)
        self._git.create()
        self._seeded = None

    async def seed(self) -> None:
        """If there is no index yet, take what can be had from the user's."""
        git = self._git
        if (git.folder / "index").exists() or not self._scope.user_index().is_file():
            return
        from .seed import seed

        tree, forced = await asyncio.gather(
            seed(git, self._scope, self._settings),
            IgnoreRules(git, self._scope, ()).forced({}),
            return_exceptions=True,  # the scan then reads every file
        )
        if isinstance(tree, str):
            self._set_head(tree)
            self._seeded = forced if isinstance(forced, dict) else None

    async def scan(self, touched: Collection[str] = (), *, after_a_gap: bool = False) -> Scan:
        """Files that are known to be `touched` are read even if their sizes and dates are alike.

        `after_a_gap` in what is known, it also looks for changes of permissions and links alone.
        """
        git = self._git
        seeded = self._seeded
        self._seeded = None
        notes = IndexNotes.read(git.folder)
        (git.folder / "index.lock").unlink(missing_ok=True)  # its owner was killed
        if after_a_gap and seeded is None and (git.folder / "index").exists():
            await self._note_changed_inodes(notes)
        known = notes.encode()
        status = await self._status(notes)
        rules = await self._follow_rules(status, notes, seeded)
        forced = paths_of(notes.forced)
        # Git does not list the files of an ignored folder, so status cannot find these.
        status.new |= await in_thread(lambda: {x for x in forced if covers(status.ignored, x)})
        overlooked = await self._overlooked(touched, status)
        status.changed |= overlooked
        was_large = notes.large
        add, skipped, size = await in_thread(self._classify, status, notes)
        remove = status.gone | (status.changed - add)
        if notes.rules != rules:  # so that they are followed again if this is cut short
            notes.write(git.folder)
            known = notes.encode()
        if remove or overlooked:
            dropped = Git.join_paths(remove | overlooked)
            await git("update-index", "--force-remove", "-z", "--stdin", stdin=dropped)
        if add:
            options = ("--add", "--remove", "--replace", "-z", "--stdin")
            await git("update-index", *options, stdin=Git.join_paths(sorted(add)))
        notes.rules = rules
        tree = None if add or remove or status.staged else self._head()
        if tree is None:
            tree = await git.write_tree()
            self._set_head(tree)
        if notes.encode() != known:
            notes.write(git.folder)
        return Scan(
            tree,
            unseen=skipped | (status.ignored - add),
            newly_large=sorted(notes.large - was_large),
            notes=notes,
            added=size,
            count=self._count(),
            skipped=skipped,
            forced=forced,
        )

    async def _note_changed_inodes(self, notes: IndexNotes) -> None:
        """`git status` would pass over these in silence, and so this comes before it."""
        listed = await self._git("diff-files", "--name-only", "-z", timeout=_SCAN_SECONDS)

        def note_all() -> None:
            for path in Git.split_paths(listed):
                with contextlib.suppress(OSError):
                    notes.note(path, os.lstat(f"{self._git.root}/{path}"))
            notes.write(self._git.folder)

        if listed:
            await in_thread(note_all)

    async def _overlooked(self, touched: Collection[str], status: _Status) -> set[str]:
        """The touched files in the index that git takes for unchanged."""
        listed = status.changed | status.new | status.gone | status.ignored
        paths = {x for x in touched if x not in listed and os.path.lexists(self._git.root / x)}
        if not paths:
            return set()
        named = ("--", *paths) if len(paths) <= MAX_ARGUMENTS else ()
        return paths.intersection(Git.split_paths(await self._git("ls-files", "-z", *named)))

    async def _status(self, notes: IndexNotes) -> _Status:
        git = self._git
        exclude = self._git.folder / "info" / "exclude"
        for _ in range(_MAX_NESTING):
            rules = self._scope.rules(notes.nested)
            if not exclude.exists() or exclude.read_bytes() != rules:
                replace(exclude, rules)
            status = await in_thread(_parse, await git(*_STATUS, timeout=_SCAN_SECONDS))
            nested = {path[:-1] for path in status.new if path.endswith("/")}
            # Git does not look into a folder that stands where it knows a file.
            replaced = {p for p in status.changed | status.gone if _is_folder(git.root / p)}
            if not (nested or replaced):
                return status
            # Nor into a nested repository, unless the index has a file in there. So a dummy is
            # added, which the next status reports as deleted.
            lines = [f"0 {EMPTY_FILE}\t{path}" for path in replaced]
            lines += [f"100644 {EMPTY_FILE}\t{folder}/.omk-look-inside" for folder in nested]
            await git("update-index", "-z", "--index-info", stdin=Git.join_paths(lines))
            notes.nested |= nested
        raise SnapshotsUnavailable(
            f"repositories in {git.root} are nested over {_MAX_NESTING} deep."
        )

    async def _follow_rules(
        self, status: _Status, notes: IndexNotes, seeded: dict[str, Forced] | None
    ) -> str:
        """Let go of files that are ignored by now, but keep those that the user's git tracks.

        Returns what `notes.rules` is to be once the index has followed.
        """
        git = self._git
        stamps = [(x, stamp(git.root / x)) for x in sorted(status.ignored) if is_rules(x)]
        outside_index = repr([self._scope.rules(notes.nested), stamps])
        digest = hashlib.sha256(outside_index.encode()).hexdigest()[:24]
        changed = digest != notes.rules
        changed |= any(map(is_rules, (*status.changed, *status.gone, *status.new)))
        was_forced = paths_of(notes.forced)
        known = (seeded or {}) if changed else notes.forced
        notes.forced = await IgnoreRules(git, self._scope, notes.nested).forced(known)
        forced = paths_of(notes.forced)
        if seeded is None and (changed or was_forced - forced):
            notes.rules = ""
            ignored = set(Git.split_paths(await git(*_IGNORED))) - forced - status.gone
            status.changed -= ignored
            status.gone |= ignored
            status.ignored |= ignored
        return digest

    def _count(self) -> int:
        """How many files the index has."""
        try:
            with (self._git.folder / "index").open("rb") as file:
                return int.from_bytes(file.read(12)[8:])
        except FileNotFoundError:
            return 0

    def _classify(self, status: _Status, notes: IndexNotes) -> tuple[set[str], set[str], int]:
        """The paths to store, the paths to skip, and the bytes that storing will take."""
        settings = self._settings
        root = self._git.root
        paths = [path for path in status.changed | status.new if not self._scope.is_own(path)]
        count = self._count() - len(status.gone) + len(paths) - len(status.changed)
        if count > settings.max_files:
            raise SnapshotsUnavailable(
                f"{root} has over {settings.max_files:,} files that are not ignored. "
                "List some in .gitignore, or raise checkpoints.maxFiles."
            )
        add = set()
        unseen = set()
        size = 0
        notes.large = set()
        for path in paths:
            file = f"{root}/{path}"
            try:
                found = os.lstat(file)
            except OSError:
                continue
            if not can_store(file, path, found.st_mode):
                unseen.add(path)
            elif found.st_size > settings.max_file_mb * MB:
                unseen.add(path)
                notes.large.add(path)
            else:
                add.add(path)
                size += found.st_size
                notes.note(path, found)
        if size > settings.max_new_mb * MB:
            raise SnapshotsUnavailable(
                f"{root} has over {settings.max_new_mb:,g} MB of new files. "
                "List some in .gitignore, or raise checkpoints.maxNewMb."
            )
        return add, unseen, size + len(add) * on_disk(1)

    # HEAD is a commit of the last tree, so that status lists only what has changed since.

    def _head(self) -> str | None:
        try:
            id = (self._git.folder / "HEAD").read_text().strip()
            commit = zlib.decompress((self._git.objects / id[:2] / id[2:]).read_bytes())
        except (OSError, zlib.error):
            return None
        return commit.partition(b"\0tree ")[2][:40].decode()

    def _set_head(self, tree: str) -> None:
        body = f"tree {tree}\nauthor omk <> 0 +0000\ncommitter omk <> 0 +0000\n\n".encode()
        commit = b"commit %d\0%b" % (len(body), body)
        id = hashlib.sha1(commit, usedforsecurity=False).hexdigest()
        (self._git.objects / id[:2]).mkdir(exist_ok=True)
        replace(self._git.objects / id[:2] / id[2:], zlib.compress(commit))
        replace(self._git.folder / "HEAD", f"{id}\n".encode())


def covers(unseen: set[str], path: str) -> bool:
    """Whether `unseen` names the path or a folder above it."""
    folders = (path[: end + 1] for end, letter in enumerate(path) if letter == "/")
    return bool(unseen) and (path in unseen or any(folder in unseen for folder in folders))


def _parse(output: bytes) -> _Status:
    status = _Status()
    kinds = {"?": status.new, "!": status.ignored, "D": status.gone}
    for line in Git.split_paths(output):
        status.staged |= line[0] not in " ?!"
        if line[1] != " ":
            kinds.get(line[1], status.changed).add(line[3:])
    return status


def can_store(file: str, path: str, mode: int) -> bool:
    """One path that git refuses would fail the whole snapshot."""
    parts = path.lower().split("/")
    if stat.S_ISLNK(mode):
        return ".git" not in parts and ".gitmodules" not in parts
    return stat.S_ISREG(mode) and ".git" not in parts and os.access(file, os.R_OK)


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == str(path)  # noqa: PTH112
