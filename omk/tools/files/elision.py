"""Finds a comment such as `# ... rest unchanged ...` that stands where a file had content."""

import re
from collections.abc import Sequence

from omk.system.patterns import lazy_pattern
from omk.tools.files.diffs import compare

_MAX_LENGTH = 200
_REMARK = lazy_pattern(
    r"""(?:#|//|/\*|<!--|^\s*(?:--|[;%*\[(<_>]|"{3}|'{3}|rem\b|(?=\.{3}\W|…)))(.*)"""
)
_DOTS = r"(?:\.{3}|…)"
_WHICH = r"(?:rest|remainder|remaining|existing|previous|original|other|everything|all else)"
_WHAT = (
    r"(?:code|functions?|methods?|class(?:es)?|implementations?|contents?|imports|tests|logic"
    r"|lines|sections?|file|body|config\w*|settings|styles|fields|routes|handlers|entries|cases)"
)
_KEPT = (
    r"(?:unchanged|unmodified|untouched|omitted|elided|truncated|as before|as[ -]is|as above"
    r"|no changes?|not changed|(?:remains?|stays?|is|are) the same|for brevity)"
)
# Not compiled here, which would cost every start some milliseconds.
_PLACEHOLDER = "|".join(
    [
        rf"^\W*{_DOTS}\W*$",
        rf"^\W*(?:(?:the|same|keep|left|kept) )?(?:{_KEPT}|{_WHICH} {_WHAT}|snip)\W*$",
        rf"^\W*(?:the )?(?:rest|remainder) of (?:\w+ ){{0,2}}{_WHAT}\W*$",
        rf"\b(?:{_WHICH}|{_WHAT})\b.{{0,50}}\b{_KEPT}\W*(?:above|below)?\W*$",
        rf"^\W*{_DOTS}.*\b(?:{_WHICH}|{_WHAT}|{_KEPT}|same|more)\b",
        rf"\b(?:{_WHICH}|{_KEPT})\b.*{_DOTS}\W*$",
        rf"^\W*(?:\w+ )?{_WHICH} (?:\w+ ){{0,3}}here\W*$",
        r"\bfor brevity\b",
    ]
)


def find_placeholder(old: Sequence[str], new: Sequence[str]) -> int | None:
    """The index of a new line that speaks of content left out, if lines have indeed gone."""
    familiar = {line.strip() for line in old}
    suspects = [
        index
        for index, line in enumerate(new)
        if line.strip() not in familiar and _is_placeholder(line)
    ]
    if not suspects:
        return None
    if len(new) < len(old):
        return suspects[0]
    # What is added elsewhere can hide the loss.
    shift = 0
    for start, end, added in compare(old, new):
        first = start + shift
        shift += len(added) - (end - start)
        inside = [index for index in suspects if first <= index < first + len(added)]
        if inside and len(added) < end - start:
            return inside[0]
    return None


def _is_placeholder(line: str) -> bool:
    remark = _REMARK.search(line.lower()) if len(line) <= _MAX_LENGTH else None
    if remark is None or line.strip() == "...":  # a statement in Python, an end mark in YAML
        return False
    return re.search(_PLACEHOLDER, remark[1].strip()) is not None
