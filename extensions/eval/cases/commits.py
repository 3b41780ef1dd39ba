"""Reads the commits of the project's repository as changes between snapshots."""

import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NamedTuple

from omk.api import Git, GitError, OmkError, short_path
from omk.api.services.snapshots import Snapshots

_SUBMODULE = "160000 "
_INSTALLED = re.compile(r"(.*?/)?node_modules/|.+/(?=pyvenv\.cfg$)")
_PAGE = 200


class Commit(NamedTuple):
    """A commit that has one parent."""

    id: str
    parent: str
    message: str


class History:
    """The commits behind HEAD. It only reads the repository."""

    def __init__(self, root: Path, snapshots: Snapshots) -> None:
        self._root = root
        self._git = Git(root, config={"log.showSignature": "false"})
        self._snapshots = snapshots
        self._now: str | None = None
        self._files_now: list[str] = []
        self._installed: set[str] = set()

    async def commits(self) -> AsyncIterator[Commit]:
        """The newest first, without merges."""
        try:
            head = await self._git.text("rev-parse", "--verify", "HEAD")
        except GitError:
            head = ""
        if not (head and (self._root / ".git").exists()):
            raise OmkError(f"{short_path(self._root)} is not a git repository with commits.")
        if len(head) > 40:
            raise OmkError("Cases cannot be made from a repository with SHA-256 ids.")
        log = ("log", "--no-merges", "--min-parents=1", "--encoding=UTF-8", "--format=%H %P %B")
        skipped = 0
        while page := await self._git.paths(*log, f"-{_PAGE}", f"--skip={skipped}", head):
            skipped += len(page)
            for entry in page:
                id, parent, message = entry.split(" ", 2)
                yield Commit(id, parent, _without_trailers(message))

    async def changes(self, commit: Commit) -> dict[str, bool]:
        """Each path that it changes, and whether the file is there afterwards."""
        words = await self._git.paths("diff-tree", "-r", "--name-status", commit.parent, commit.id)
        return {path: status != "D" for status, path in zip(words[::2], words[1::2], strict=True)}

    async def snapshot(self, commit: str) -> str:
        """With submodules, and installed packages that git does not ignore, as they are now."""
        snapshots = self._snapshots
        objects = self._root / await self._git.text("rev-parse", "--git-path", "objects")
        tree = await self._git.text("rev-parse", f"{commit}^{{tree}}")
        snapshot = await snapshots.adopt(tree, objects)
        if self._now is None:
            self._now = await snapshots.current()
            self._files_now = await snapshots.files(self._now)
            untracked = await self._git.paths("ls-files", "--others", "--exclude-standard")
            self._installed = {found[0] for x in untracked if (found := _INSTALLED.match(x))}
        entries = await self._git.paths("ls-tree", "-r", tree) if snapshot != tree else []
        submodules = (x.partition("\t")[2] + "/" for x in entries if x.startswith(_SUBMODULE))
        folders = (*submodules, *self._installed)
        inside = [path for path in self._files_now if path.startswith(folders)]
        return await snapshots.combine(snapshot, self._now, inside)


def _without_trailers(message: str) -> str:
    text = message.encode(errors="surrogateescape").decode(errors="replace")
    return re.sub(r"(?im)^[\w-]+-by: .*\n?", "", text).strip()
