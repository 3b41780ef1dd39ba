"""Whether a run has taken strictness out of the tests, and put nothing in its place."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from .added import significant_lines, unformatted

_ASSERTION = re.compile(
    r"(?:await |self\.|t\.)?(?:assert|expect|require\.)|with .*(?:raises|Raises|warns)\w*\(|>>> "
)
_SKIP = re.compile(
    r"(?:mark|unittest)\.(?:skip|xfail|expectedFailure)\b|\b(?:it|test|describe)\.(?:skip|todo)\("
    r"|#\[ignore|doctest: *\+SKIP"
)
_ONLY = re.compile(r"\b(?:it|test|describe|suite)\.only\(|^f(?:it|describe)\([\"'`]")
"""Has the runner skip the other tests."""
_EMPTY = re.compile(r"(?:pass|return|\.\.\.|assert (?:True|1)|\W*);?$|(?:async )?def |class ")
_EXACT = re.compile(
    r"^(?!.*(?:==|is) (?:True|False|None)\b)"
    r".*(?:[^!]==|\b(?:assertEquals?|assert_eq!|toBe|to(?:Strict)?Equal|\w*[eE]qual)\()"
)
_LOOSE = re.compile(
    r"assert (?!not |.*(?:==| in |close|approx|equal|\b(?:abs|all)\(|\($))"
    r"|.*\b(?:assertIsNotNone|assertIsInstance|assertNotEqual|toBeTruthy|toBeDefined)\("
    r"|(?:self\.assertTrue|assert\.ok)\((?!.*==|$)"
)
"""Passes for many values, where `_EXACT` passes for one."""
_TABLE = re.compile(r"parametrize|subTest|\.each\b|forEach|^for ")


def find_weakened_tests(versions: Mapping[str, tuple[str, str]]) -> list[str]:
    """The files whose assertions are removed, skipped or loosened, from their old and new tests.

    The original tests cannot show this, since they pass once the code is right. A test that is
    moved, reworded or turned into a table or a helper is not counted.
    """
    before = {path: significant_lines(old) for path, (old, _) in versions.items()}
    after = {path: significant_lines(new) for path, (_, new) in versions.items()}
    lost = _without(before, after.values())
    gained = _without(after, before.values())
    new_lines = [line for lines in gained.values() for line in lines if not _EMPTY.match(line)]
    removed = {path: sum(map(_is_assertion, lines)) for path, lines in lost.items()}
    is_replaced = sum(removed.values()) <= len(new_lines) or any(map(_TABLE.search, new_lines))
    weakened = {path for path, count in removed.items() if count and not is_replaced}
    exact = {path: _count(_EXACT, [*filter(_is_assertion, x)]) for path, x in lost.items()}
    as_strict = [line for line in new_lines if not _LOOSE.match(line)]
    if sum(exact.values()) > len(as_strict) and not any(map(_TABLE.search, new_lines)):
        weakened.update(path for path, count in exact.items() if count)
    # Beside new assertions, a skip is probably the new test's own.
    weakened.update(
        path
        for path, lines in gained.items()
        if _count(_SKIP, lines) > _count(_SKIP, lost[path])
        and sum(map(_is_assertion, lines)) <= removed[path]
        and before[path]
    )
    weakened.update(x for x in versions if _count(_ONLY, gained[x]) > _count(_ONLY, lost[x]))
    return sorted(weakened)


def _without(files: Mapping[str, list[str]], others: Iterable[list[str]]) -> dict[str, list[str]]:
    """Each line of `others` cancels one that is the same, in whichever file."""
    unmatched = Counter(unformatted(line) for lines in others for line in lines)
    left: dict[str, list[str]] = {path: [] for path in files}
    for path, lines in files.items():
        for line in lines:
            key = unformatted(line)
            unmatched[key] -= 1
            if unmatched[key] < 0:
                left[path].append(line)
    return left


def _is_assertion(line: str) -> bool:
    return bool(_ASSERTION.match(line)) and not _EMPTY.match(line)


def _count(pattern: re.Pattern[str], lines: list[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)
