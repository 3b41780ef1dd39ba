"""Patterns in the syntax of .gitignore, for ignore files, permission rules and protected paths."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from omk.system.files import read_head
from omk.system.globs import Glob
from omk.system.patterns import lazy_pattern

_MAX_FILE_BYTES = 1024**2
_ESCAPE_OR_SET = lazy_pattern(r"\\.|\[[!^]?+(.[^\]]*+)(?:\]|\Z)", re.DOTALL)


class _Pattern(NamedTuple):
    """One line, parsed."""

    glob: Glob
    negated: bool
    folders_only: bool


class GitIgnore:
    """A list of patterns, of which the last that matches decides.

    Matching never backtracks without bound, so the patterns may come from anyone. With `braces`,
    `{a,b}` means either, as it does to ripgrep. Raises ValueError for a malformed pattern.
    """

    def __init__(self, lines: Iterable[str] = (), *, braces: bool = False) -> None:
        self._braces = braces
        self._patterns: list[_Pattern] = []
        for line in lines:
            self._add(line)

    @classmethod
    def read(cls, path: Path, *, braces: bool = False) -> Self:
        """An ignore file. As in git, a malformed line and an unreadable file match nothing."""
        ignore = cls(braces=braces)
        text = read_head(path, _MAX_FILE_BYTES).decode("utf-8-sig", "surrogateescape")
        for line in text.splitlines():
            with contextlib.suppress(ValueError):
                ignore._add(line)
        return ignore

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def verdict(self, parts: Sequence[str], is_folder: bool) -> bool | None:
        """Whether this entry is ignored, or None if no pattern names it.

        It is for a walk, which has already judged the folders above the entry.
        """
        for glob, negated, folders_only in reversed(self._patterns):
            if (is_folder or not folders_only) and glob.matches(parts):
                return not negated
        return None

    def matches(self, path: str) -> bool:
        """Whether a relative path, or a folder above it, is named. End a folder's path with `/`.

        Unlike in git, a later `!` pattern can take a file out of a folder that is named.
        """
        parts = path.removeprefix("./").strip("/").split("/")
        is_folder = path.endswith("/")
        for glob, negated, folders_only in reversed(self._patterns):
            if glob.matches_start(parts if is_folder or not folders_only else parts[:-1]):
                return not negated
        return False

    def _add(self, line: str) -> None:
        if not line.endswith("\\ "):
            line = line.rstrip()
        negated = line.startswith("!")
        folders_only = line.endswith("/")
        pattern = line.removeprefix("!").removesuffix("/")
        if line.startswith("#") or not pattern:
            return
        _require_well_formed(pattern)
        glob = Glob(pattern.removeprefix("/"), anchored="/" in pattern, braces=self._braces)
        self._patterns.append(_Pattern(glob, negated, folders_only))


def _require_well_formed(pattern: str) -> None:
    """These would match nothing, which in a deny rule must not go unnoticed."""
    if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
        raise ValueError("backslash at its end")
    for found in _ESCAPE_OR_SET.finditer(pattern):
        if found[1] and found[0].endswith("]"):
            for first, last in re.findall(r"(.)-(.)", found[1]):
                if first > last:
                    raise ValueError(f"bad character range {first}-{last}")
