"""Writes snapshots to a folder other than the project, and takes them from it."""

import asyncio
import os
import re
from collections.abc import Collection
from pathlib import Path

from omk.api import Git, GitError, in_thread
from omk.api.services.snapshots import FileMode, Omitted, SnapshotFolder

from ..settings import MB
from .blobs import LINK, Blob, ObjectFiles, within
from .borrowed import copy_now
from .git import StoreGit
from .omitted import sort_omitted
from .scanning.notes import IndexNotes
from .scanning.scan import Scanner, covers
from .store import Store

_MODES: dict[str, FileMode] = {"100644": "file", "100755": "executable", LINK: "link"}
_WRITE_SECONDS = 600


class OtherFolder(SnapshotFolder):
    """A folder with an index of its own, which shares the store's objects and ignore rules."""

    def __init__(self, store: Store, path: Path, state: Path) -> None:
        self._store = store
        self._scope = store.scope.moved_to(path)
        self._git = StoreGit(state, path, store.git.objects)
        self._one_at_a_time = asyncio.Lock()

    @property
    def index(self) -> Path:
        return self._git.folder / "index"

    @property
    def objects(self) -> Path:
        return self._git.objects

    def tree(self, id: str) -> str:
        return id[:40]

    async def write(self, id: str) -> None:
        async with self._one_at_a_time:
            with self._store.busy():
                self._store.touch(id)
                await copy_now(self._store.git)  # a copy's repository reads `objects` too
                self._git.folder.mkdir(mode=0o700, exist_ok=True)
                self._git.create()
                notes = IndexNotes.read(self._git.folder)
                if notes.rules:  # the files that come may be ignored ones
                    notes.rules = ""
                    notes.write(self._git.folder)
                self.index.with_suffix(".lock").unlink(missing_ok=True)  # its owner was killed
                await self._git("read-tree", "--reset", "-u", self.tree(id), timeout=_WRITE_SECONDS)

    async def clean(self, keep: Collection[str]) -> None:
        patterns = (f"--exclude=/{_as_pattern(path)}" for path in keep)
        await self._git("clean", "-ffdxq", *patterns, timeout=_WRITE_SECONDS)

    async def modes(self) -> dict[str, FileMode]:
        lines = Git.split_paths(await self._git("ls-files", "--stage", "-z"))
        return {line.partition("\t")[2]: _MODES[line[:6]] for line in lines}

    async def search(self, texts: Collection[str]) -> list[str]:
        git = self._git.launcher
        done = await git.run("grep", "-lIFz", *(f"-e{text}" for text in texts))
        if done.code not in (0, 1):  # 1 means that nothing was found
            raise GitError(f"git grep failed: {git.reason(done)}")
        return Git.split_paths(done.stdout)

    async def take(self, base: str) -> str:
        files, _ = await self._scan(base)
        return await self._store.amended(base, files)

    async def omitted(self, base: str) -> Omitted:
        _, omitted = await self._scan(base)
        return omitted

    async def _scan(self, base: str) -> tuple[dict[str, Blob | None], Omitted]:
        """The files that differ from `base`, and what is left out."""
        store = self._store
        async with self._one_at_a_time:
            with store.busy():
                store.touch(base)
                scan = await Scanner(self._git, self._scope, store.settings).scan()
                edits = await store.differences(base, scan.tree)
                files = {path: new for path, (_, new) in edits.items()}
                # A file of the base that is now ignored or too large has not been deleted.
                hidden = {x for x, new in files.items() if not new and covers(scan.unseen, x)}
                objects = ObjectFiles(self.objects, self._git.root)
                saved = await in_thread(objects.save, hidden, store.settings.max_new_mb * MB)
        store.objects.added += scan.added
        files = {path: new for path, new in files.items() if path not in hidden} | saved.files
        unseen = scan.unseen - saved.files.keys()
        omitted = await in_thread(sort_omitted, self._scope, unseen, scan.notes.large)
        # A repository that was made here comes back as plain files, without its history.
        nested = (f"{folder}/.git/" for folder in sorted(scan.notes.nested))
        omitted.ignored += [x for x in nested if os.path.lexists(self._git.root / x)]
        installed = set(omitted.dependencies)
        return {path: new for path, new in files.items() if not within(path, installed)}, omitted


def _as_pattern(path: str) -> str:
    """An ignore pattern that matches just this path."""
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.rstrip("/")).replace("\n", "?")
