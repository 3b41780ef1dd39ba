"""Finds the text that an edit means, and words its replacement in the file's own style."""

import bisect
import re
import unicodedata
from array import array
from collections import Counter
from functools import cached_property

from omk.system.patterns import lazy_pattern
from omk.tools.files.diffs import compare, readable

Span = tuple[int, int]

_NEAREST_LINES = 12
_SHOWN_WIDTH = 200
_BREAKS = r"\r\n?"
LINES = lazy_pattern(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
)


class _NormalizedText:
    """A text with line ends and look-alike characters unified, and a map back to the original's
    offsets.
    """

    def __init__(self, original: str, *, loose: bool) -> None:
        # For each piece that changed its length: where it starts and ends here, and ends there.
        self._starts = array("i", [-1])
        self._ends = array("i", [0])
        self._sources = array("i", [0])
        self.text = re.sub(_loose_pattern(original) if loose else _BREAKS, self._fold, original)

    def find(self, needle: str, limit: int, overlapping: bool) -> list[Span]:
        spans: list[Span] = []
        at = 0
        while len(spans) < limit and (at := self.text.find(needle, at)) >= 0:
            start = self._original(at)
            end = self._original(at + len(needle))
            if start is None or end is None:
                at += 1
            else:
                spans.append((start, end))
                at += 1 if overlapping else len(needle)
        return spans

    def _fold(self, match: re.Match[str]) -> str:
        piece = match[0]
        folded = "\n" if piece[-1] in "\r\n" else plain(piece[-1])
        if len(folded) != len(piece):
            start = self._ends[-1] + match.start() - self._sources[-1]
            self._starts.append(start)
            self._ends.append(start + len(folded))
            self._sources.append(match.end())
        return folded

    def _original(self, offset: int) -> int | None:
        """None inside a piece, such as between the `e` and the accent of `é`."""
        index = bisect.bisect_left(self._starts, offset) - 1
        beyond = offset - self._ends[index]
        return self._sources[index] + beyond if beyond >= 0 else None


def plain(text: str) -> str:
    """With one spelling for characters that look the same."""
    return unicodedata.normalize("NFKD", readable(text)).translate(_LOOKALIKES)


def _loose_pattern(text: str) -> str:
    odd = "".join(sorted(c for c in set(text) if not c.isascii() and plain(c) != c))
    pattern = rf"(?<![ \t])[ \t]++(?:\r\n?|\n)|{_BREAKS}|[\udc80-\udcff\ufffd]+"
    return f"{pattern}|[{odd}]" if odd else pattern


class TextMatcher:
    """The text of the file that is being edited, in which an edit's `oldText` is looked up."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._exact = _NormalizedText(text, loose=False)

    @cached_property
    def _loose(self) -> _NormalizedText:
        return _NormalizedText(self._text, loose=True)

    def find(self, old: str, limit: int, *, overlapping: bool) -> list[Span]:
        """Exact matches, line ends aside. Failing those, the ones that only look the same."""
        exact = self._exact.find(_NormalizedText(old, loose=False).text, limit, overlapping)
        return exact or self._loose.find(_NormalizedText(old, loose=True).text, limit, overlapping)

    def line_at(self, offset: int) -> int:
        return self._text.count("\n", 0, offset) + 1

    def replacement(self, span: Span, old: str, new: str) -> str:
        """`new` for the match at `span`. Lines that it repeats from `old` stay as the file has
        them, and the others get the file's line ends.
        """
        matched = LINES.findall(self._text, *span)
        old_lines, new_lines = (LINES.findall(re.sub(_BREAKS, "\n", text)) for text in (old, new))
        line_end = self._line_end(span[0])
        parts: list[str] = []
        done = 0
        for start, end, added in compare(old_lines, new_lines):
            parts += matched[done:start]
            ends = [line[len(line.rstrip("\r\n")) :] for line in matched[start:end]]
            for index, line in enumerate(added):
                own_end = ends[index] if index < len(ends) else None
                parts.append(line.replace("\n", own_end or line_end))
            done = end
        return "".join(parts + matched[done:])

    def nearest(self, old: str) -> str:
        """The numbered lines that look most like `old`, or nothing if none does."""
        lines = self._exact.text.removesuffix("\n").split("\n")
        wanted = re.sub(_BREAKS, "\n", old).strip("\n").split("\n")[:200]
        if (start := _best_start(lines, wanted)) is None:
            return ""
        pairs = enumerate(zip(lines[start:], wanted, strict=False))
        differs = next((index for index, (have, want) in pairs if have != want), 0)
        first = max(start + max(differs - _NEAREST_LINES // 2, 0) - 1, 0)
        last = min(start + len(wanted) + 1, first + _NEAREST_LINES, len(lines))
        rows = [f"{n + 1:{len(str(last))}}|{lines[n][:_SHOWN_WIDTH]}" for n in range(first, last)]
        shown = readable("\n".join(rows))
        legend = " (→ is a tab)" if "\t" in shown else ""
        return f"The nearest lines{legend}:\n" + shown.replace("\t", "→")

    def _line_end(self, offset: int) -> str:
        """The line end used at `offset`. A last line without one takes the previous line's."""
        at = self._text.find("\n", offset)
        if at < 0 and (at := self._text.rfind("\n")) < 0:
            return "\r" if "\r" in self._text else "\n"
        return "\r\n" if self._text[at - 1 : at] == "\r" else "\n"


def _best_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that also occurs in `wanted` votes for a start, a rare one with more weight."""
    import difflib

    keys = ["".join(line[:_SHOWN_WIDTH].split()) for line in lines]
    places = {"".join(line[:_SHOWN_WIDTH].split()): n for n, line in enumerate(wanted)}
    places.pop("", None)
    counts = Counter(key for key in keys if key in places)
    votes: dict[int, float] = {}
    for number, key in enumerate(keys):
        if key in places:
            start = max(number - places[key], 0)
            votes[start] = votes.get(start, 0) + len(key) / counts[key]
    if votes:
        return max(votes, key=votes.__getitem__)
    if not places:
        return None
    longest = max(places, key=len)
    pieces = {longest[at : at + 3] for at in range(0, len(longest), 2)}
    candidates = sorted(
        dict.fromkeys(keys[:50_000]), key=lambda key: -sum(piece in key for piece in pieces)
    )
    close = difflib.get_close_matches(longest, candidates[:50], 1, 0.4)
    return max(keys.index(close[0]) - places[longest], 0) if close else None
