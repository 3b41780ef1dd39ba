"""Turns a program's arguments into paths, also those that another command prints."""

import glob
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from omk.api import repository_root, safe_path
from omk.api.shell import read_arguments
from omk.api.trace import PLACEHOLDER, Run, find_search

from .change import CertainLoss, Change, Effect, How

_FIND_SECONDS = 10
_SEARCHERS = ("grep", "egrep", "rg", "fd", "fdfind", "ag")


class ArgumentPaths:
    """Resolves the arguments of one program's run to the paths that they name."""

    def __init__(self, run: Run, sources: Sequence[Run], new_folders: set[Path]) -> None:
        self._run = run
        self._sources = sources
        self.new_folders = new_folders
        """Those that earlier commands of the same call make."""

    def is_folder(self, path: Path) -> bool:
        return path.is_dir() or Path(os.path.realpath(path)) in self.new_folders

    def path(self, word: str) -> Path | None:
        folder = self._run.folder
        if not word or "\0" in word or PLACEHOLDER.search(word):
            return None
        if folder is None and not word.startswith("/"):
            return None
        path = (folder or Path()) / word
        # A final slash makes a link stand for its target.
        return Path(os.path.realpath(path)) if word.endswith(("/", "/.")) else path

    def paths(self, words: Sequence[str]) -> list[Path]:
        """Those that are known."""
        return [path for word in words for x in self._filled(word) or () if (path := self.path(x))]

    def change(self, how: How, words: Sequence[str], *, deep: bool = True) -> Iterator[Effect]:
        """Without `deep`, the program leaves folders alone."""
        paths = []
        for word in filter(None, words):
            filled = self._filled(word)
            if filled is None and (roots := self._searched(word)):
                yield Change(how, roots, somewhere=True)
                continue
            if filled is None and how == "delete":
                filled = self._like(word)
            found = [self.path(x) for x in filled or ()]
            if how == "delete" and deep and (filled is None or None in found):
                yield CertainLoss("delete folders whose names are not known until it runs")
            paths += [x for x in found if x and (deep or x.is_symlink() or not x.is_dir())]
        yield Change(how, paths)

    def _source(self, word: str) -> Run | None:
        numbers = PLACEHOLDER.findall(word)
        return self._sources[int(numbers[0])] if len(set(numbers)) == 1 and numbers[0] else None

    def _filled(self, word: str) -> list[str] | None:
        if not PLACEHOLDER.search(word):
            return [word]
        source = self._source(word)
        lines = _output(source) if source else None
        if lines is None:
            return None
        return [line.join(PLACEHOLDER.split(word)[::2]) for line in lines]

    def _searched(self, word: str) -> list[Path]:
        """The folders in which the search that prints this word looks."""
        source = self._source(word)
        if source is None or source.folder is None or not PLACEHOLDER.match(word):
            return []
        if source.program not in (*_SEARCHERS, "git"):
            return []
        named = ArgumentPaths(source, self._sources, self.new_folders).paths(
            read_arguments("", source.args).operands[1:]
        )
        return [x for x in named if os.path.lexists(x)] or [source.folder]

    def _like(self, word: str) -> list[str] | None:
        """All that a partly known name such as `build/$x` could be."""
        parts = PLACEHOLDER.split(word)[::2]
        if (not parts[0] and parts[1][:1] in ("", "/")) or not self.path(parts[0] or "."):
            return None
        return glob.glob("*".join(map(glob.escape, parts)), root_dir=self._run.folder)  # noqa: PTH207


def _output(run: Run) -> list[str] | None:
    """The names that a command prints, or None. Only `find` is run, and without its actions."""
    if run.folder is None or any("\0" in x or PLACEHOLDER.search(x) for x in run.args):
        return None
    operands = read_arguments("", run.args).operands
    if run.program in ("echo", "printf"):
        texts = operands[1:] if run.program == "printf" else operands
        return [x for text in texts for x in text.split()]
    if run.program in ("realpath", "readlink"):
        return [os.path.realpath(run.folder / x) for x in operands]
    if run.program == "git" and run.args == ["rev-parse", "--show-toplevel"]:
        return [str(repository_root(run.folder) or "")]
    if run.program == "ls":
        return _listed(run.folder, run.args)
    if run.program != "find":
        return None
    if not run.folder.is_dir():
        return []
    try:
        done = subprocess.run(
            ["find", *find_search(run.args)],
            env=os.environ | {"PATH": safe_path()},
            cwd=run.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_FIND_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(done.stdout).splitlines()


def _listed(folder: Path, args: Sequence[str]) -> list[str]:
    given = read_arguments("ls", args)
    names = []
    for name in given.operands or ["."]:
        if given.has("d") or not (folder / name).is_dir():
            names.append(name)
        else:
            hidden = given.has("a", "A")
            names += glob.glob("*", root_dir=folder / name, include_hidden=hidden)  # noqa: PTH207
    return names
