"""Finds the project that a folder belongs to, from git's files and without starting git."""

import os
import re
from itertools import chain
from pathlib import Path

from msgspec import Struct

from omk.system.files import read_head

_MAX_BYTES = 64 * 1024


class ProjectPaths(Struct, frozen=True):
    """Where a project is: its root, the checkout being worked on, and the working folder."""

    root: Path
    """The top of the repository's main checkout. Outside a repository, the working folder."""
    checkout: Path
    """The top of the files being worked on. It differs from `root` only in a linked worktree."""
    cwd: Path

    @property
    def folders(self) -> list[Path]:
        """Those whose configuration counts, from the root down to the working folder.

        In a worktree, each follows its twin in the main checkout, which has the uncommitted files.
        """
        below = self.cwd.relative_to(self.checkout)
        steps = reversed((below, *below.parents))
        return list(dict.fromkeys(top / x for x in steps for top in (self.root, self.checkout)))

    def nearest(self, name: str) -> Path:
        """The nearest of this checkout's folders that has the file `name`, or else its top."""
        own = (x for x in reversed(self.folders) if x.is_relative_to(self.checkout))
        return next((x for x in own if os.path.lexists(x / name)), self.checkout)

    def in_main(self, path: Path) -> Path:
        """The main checkout's twin of a worktree's path. Any other path is its own."""
        if self.root == self.checkout or not path.is_relative_to(self.checkout):
            return path
        return self.root / path.relative_to(self.checkout)

    def in_checkout(self, path: Path) -> Path:
        """The reverse of `in_main`."""
        main = self.in_main(path)
        return (
            self.checkout / main.relative_to(self.root) if main.is_relative_to(self.root) else path
        )


def find_project(cwd: Path) -> ProjectPaths:
    """A submodule, and each worktree of a bare repository, is a project of its own."""
    return _in_repository(cwd) or _in_repository(cwd.resolve()) or ProjectPaths(cwd, cwd, cwd)


def _in_repository(folder: Path) -> ProjectPaths | None:
    top = repository_root(folder)
    if top is None or (top != folder and _holds_dotfiles(top, folder)):
        return None
    main = _main_checkout(top)
    return ProjectPaths(main if main and not _is_home(main) else top, top, folder)


def repository_root(folder: Path) -> Path | None:
    """The nearest folder at or above `folder` that has a `.git`."""
    return next((x for x in chain([folder], folder.parents) if os.path.lexists(f"{x}/.git")), None)


def git_folder(top: Path) -> Path:
    """Where a checkout's HEAD is. Submodules and linked worktrees have a file that points there."""
    pointer = _read(top / ".git")
    return top / (pointer.removeprefix("gitdir:").strip() or ".git")


def git_branch(folder: Path) -> str | None:
    """The branch that is checked out, or the start of the commit's id if none is."""
    top = repository_root(folder)
    head = _read(git_folder(top) / "HEAD").partition("\n")[0] if top else ""
    if not head.startswith("ref: "):
        return head[:7] or None
    # A repository in the reftable format keeps only a stand-in here.
    return None if head.endswith("/.invalid") else head.removeprefix("ref: refs/heads/")


def checkouts(root: Path) -> list[Path]:
    """`root`, then the linked worktrees that it has on record, also those since deleted."""
    linked = (_recorded_checkout(x) for x in sorted(root.glob(".git/worktrees/*")))
    return [root, *filter(None, linked)]


def _holds_dotfiles(top: Path, folder: Path) -> bool:
    """A repository at or above the home folder does not make one project of all in it."""
    return any(_is_home(x) for x in folder.parents if x.is_relative_to(top))


def _is_home(folder: Path) -> bool:
    return folder in (Path.home(), Path.home().resolve())


def _main_checkout(top: Path) -> Path | None:
    """Anyone can write a `.git` file, so the repository that it names must name it back."""
    marker = f"{top}/.git"
    if os.path.isdir(marker) and not os.path.islink(marker):  # noqa: PTH112, PTH114
        return None
    record = Path(os.path.realpath(git_folder(top)))
    if record.parts[-3:-1] != (".git", "worktrees") or _recorded_checkout(record) != top.resolve():
        return None
    if os.lstat(top / ".git").st_uid != record.stat().st_uid:
        return None  # someone else has taken the place of a deleted worktree
    if re.search(r"(?im)^\s*bare\s*=\s*true", _read(record.parents[1] / "config")):
        return None
    return record.parents[2]


def _recorded_checkout(record: Path) -> Path | None:
    pointer = _read(record / "gitdir")
    return Path(os.path.realpath((record / pointer).parent)) if pointer else None


def _read(path: Path) -> str:
    """Empty for anything but a readable text file."""
    data = read_head(path, _MAX_BYTES)
    return "" if b"\0" in data else os.fsdecode(data).strip()
