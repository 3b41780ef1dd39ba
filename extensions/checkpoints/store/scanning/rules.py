"""Asks git which files the ignore rules leave out, and which of those the user's git tracks."""

import contextlib
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from omk.api import Git, GitError, git_folder

from ..git import StoreGit
from ..scope import Scope
from .notes import Forced

_ANY_FILE = ".omk-look-inside"


class IgnoreRules:
    """The rules of a working tree with these nested repositories, as they are on disk now."""

    def __init__(self, git: StoreGit, scope: Scope, nested: Collection[str]) -> None:
        self._git = git
        self._scope = scope
        self._nested = nested

    async def matching(self, paths: Collection[str]) -> set[str]:
        """The paths that a rule ignores. They need not exist."""
        lines = (f"100644 {'1' * 40}\t{path}" for path in paths)
        with self._scratch() as folder:
            index = folder / "index"
            stdin = Git.join_paths(lines)
            await self._git("update-index", "-z", "--index-info", stdin=stdin, index=index)
            return await self._matching_in(index, folder)

    async def forced(self, known: Mapping[str, Forced]) -> dict[str, Forced]:
        """For each repository, the files that it tracks although a rule ignores them.

        What is `known` under the same rules is not asked again, unless that index has changed.
        """
        found = {}
        for name in ("", *sorted(self._nested)):
            index = git_folder(self._scope.root / name) / "index"
            if (now := stamp(index)) is None:
                continue
            same = name in known and known[name].index == now
            found[name] = known[name] if same else Forced(now, await self._forced_in(name, index))
        return found

    async def _forced_in(self, name: str, index: Path) -> set[str]:
        if not name and self._scope.uses_sha1():
            # This is quick, but fails for a split or sparse index.
            with contextlib.suppress(GitError), self._scratch() as folder:
                return await self._matching_in(index, folder)
        try:
            tracked = await Git(self._scope.root / name, timeout=30).paths("ls-files")
        except GitError:  # the user's git cannot read it either
            return set()
        if not name:
            return await self.matching(tracked)
        found = await self.matching([f"{name}/{path}" for path in (_ANY_FILE, *tracked)])
        return set() if f"{name}/{_ANY_FILE}" in found else found  # it is ignored as a whole

    async def _matching_in(self, index: Path, scratch: Path) -> set[str]:
        rules = scratch / "rules"
        rules.write_bytes(self._scope.rules(self._nested))
        ask = ("ls-files", "-zci", f"-X{rules}", "--exclude-per-directory=.gitignore")
        return set(Git.split_paths(await self._git(*ask, index=index)))

    @contextlib.contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._git.objects.parent, prefix="tmp_") as folder:
            yield Path(folder)


def paths_of(forced: Mapping[str, Forced]) -> set[str]:
    return {path for repository in forced.values() for path in repository.paths}


def is_rules(path: str) -> bool:
    return path.endswith(".gitignore")


def stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino
