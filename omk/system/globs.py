"""Globs of ignore files, tools, rules and filters: `*`, `?`, `[a-z]`, `{a,b}` and `**`."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from omk.system.patterns import lazy_pattern

_MAX_ALTERNATIVES = 256
_BRACES = lazy_pattern(r"(?<!\\)\{([^{},]*+,[^{}]*+)\}")

_Segment = Callable[[str], object] | None
"""None stands for `**`."""


class Glob:
    """A compiled pattern for paths, which are given as their parts.

    Unless `anchored`, any folders may come first.
    """

    def __init__(self, pattern: str, *, anchored: bool, braces: bool = True) -> None:
        alternatives = expand_braces(pattern) if braces else [pattern]
        self._alternatives = [_segments(x if anchored else f"**/{x}") for x in alternatives]

    def matches(self, parts: Sequence[str]) -> bool:
        for segments in self._alternatives:
            last = segments[-1]
            if last and last(parts[-1]) and len(parts) in _ends(segments, parts):
                return True
        return False

    def matches_start(self, parts: Sequence[str]) -> bool:
        """Whether the path matches, or one of the folders above it does."""
        for segments in self._alternatives:
            last = segments[-1]
            if last and any(map(last, parts)) and _ends(segments, parts):
                return True
        return False


def typed_glob(pattern: str) -> Glob:
    """A tool's argument, which matches at any depth unless it starts with `./` or `/`."""
    return Glob(pattern.removeprefix("./").strip("/"), anchored=pattern.startswith(("./", "/")))


def is_glob(text: str) -> bool:
    return any(mark in text for mark in "*?[{")


def matches(pattern: str, path: str) -> bool:
    """Whether all of `path` fits. `*` stops at a slash and `**` spans folders."""
    return _anchored(pattern).matches(path.split("/"))


@lru_cache(maxsize=1024)
def _anchored(pattern: str) -> Glob:
    return Glob(pattern.removeprefix("./"), anchored=True)


def expand_braces(pattern: str) -> list[str]:
    """Raises ValueError for a pattern with too many alternatives."""
    done: list[str] = []
    todo = [pattern]
    while todo:
        if len(todo) + len(done) > _MAX_ALTERNATIVES:
            raise ValueError(f"the glob has over {_MAX_ALTERNATIVES} alternatives")
        text = todo.pop()
        if match := _BRACES.search(text):
            todo += [
                text[: match.start()] + x.strip() + text[match.end() :] for x in match[1].split(",")
            ]
        else:
            done.append(text)
    return done


def _segments(pattern: str) -> list[_Segment]:
    names = pattern.split("/")
    if names[-1] == "**":  # everything inside, but not the folder itself
        names.append("*")
    return [None if name == "**" else _name_matcher(name) for name in names]


def _name_matcher(name: str) -> Callable[[str], object]:
    # fnmatch has neither backslashes nor `[^`, but it never backtracks without bound.
    def respell(match: re.Match[str]) -> str:
        if match[1] is None:
            return "[!"
        return f"[{match[1]}]" if match[1] in "*?[" else match[1]

    pattern = fnmatch.translate(re.sub(r"\\(.)|\[\^", respell, name))
    # A name also matches itself, for folders such as `[id]`, which web frameworks use.
    return re.compile(rf"{pattern}|{re.escape(name)}\Z" if "[" in name else pattern).match


def _ends(segments: list[_Segment], parts: Sequence[str]) -> list[int]:
    """The length of each start of the path that the segments match."""
    reached = [0]
    for segment in segments:
        if segment is None:
            reached = list(range(reached[0], len(parts) + 1))
        else:
            reached = [at + 1 for at in reached if at < len(parts) and segment(parts[at])]
        if not reached:
            break
    return reached
