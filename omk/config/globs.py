"""Glob patterns as rule files and package filters write them: `*`, `**`, `?`, `[]` and `{a,b}`."""

import re
from fnmatch import fnmatchcase

MAX_ALTERNATIVES = 256


def is_glob(text: str) -> bool:
    return any(mark in text for mark in "*?[{")


def matches(pattern: str, path: str) -> bool:
    """Whether all of `path` fits. `*` stops at a slash and `**` spans folders."""
    names = path.split("/")
    return any(_fits(x.split("/"), names) for x in expand_braces(pattern.removeprefix("./")))


def expand_braces(pattern: str) -> list[str]:
    """Raises ValueError for a pattern with too many alternatives."""
    done: list[str] = []
    waiting = [pattern]
    while waiting:
        text = waiting.pop()
        if group := re.search(r"\{([^{},]*+,[^{}]*+)\}", text):
            before, after = text[: group.start()], text[group.end() :]
            waiting += [before + x.strip() + after for x in group[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(waiting) > MAX_ALTERNATIVES:
            raise ValueError(f"a pattern has more than {MAX_ALTERNATIVES} alternatives in braces")
    return done


def _fits(parts: list[str], names: list[str]) -> bool:
    # Follows every way to match at once; a regular expression could take exponential time.
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            # The equality is for folders such as `[id]`, which web frameworks use.
            reached = {
                i + 1
                for i in reached
                if i < len(names) and (names[i] == part or fnmatchcase(names[i], part))
            }
        if not reached:
            return False
    return len(names) in reached
