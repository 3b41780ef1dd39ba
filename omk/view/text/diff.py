"""Diffs with line numbers, syntax colour and the changed words marked."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby, pairwise, takewhile

from msgspec import Struct
from msgspec.structs import replace

from omk.system.patterns import lazy_pattern
from omk.system.text import printable
from omk.view.text.highlight import highlight
from omk.view.text.line import joined
from omk.view.text.pieces import GAP, LINES_PER_PIECE, Piece, Styled, listing
from omk.view.text.rows import Run, TextRow, add_gutter, restyle, wrap

_HUNK = lazy_pattern(r"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
_NUMBERED = lazy_pattern(r"([-+ ]) *(\d{1,12})(?: (.*))?")
_WORD = lazy_pattern(r"\w+|\s+|.")
_IGNORED_HEADERS = ("index ", "--- ", "\\")
_MAX_ALIGNED_WORDS = 60
"""Aligning can take cubic time, so more differing words than this count as one change."""
TONES = {"+": "toolDiffAdded", "-": "toolDiffRemoved", " ": "toolDiffContext"}
BACKGROUNDS = {"+": "on:addedBg", "-": "on:removedBg", " ": ""}
_SIDES = {"+": "added", "-": "removed"}


class DiffLine(Struct, frozen=True):
    """One line of a hunk."""

    sign: str
    """`+`, `-`, a space for context, or nothing for lines left out."""
    old_number: int = 0
    new_number: int = 0
    """On a side that lacks the line, the number of the line that follows there."""
    text: str = ""
    partner: str | None = None
    """The line that this one replaces, or that replaces it."""

    @property
    def number(self) -> int:
        return self.old_number if self.sign == "-" else self.new_number


class FileDiff(Struct):
    """The changes to one file."""

    path: str = ""
    changes: list[DiffLine] = []
    notes: list[str] = []
    """Lines outside the hunks, such as a change of mode."""

    def count(self, sign: str) -> int:
        return sum(change.sign == sign for change in self.changes)

    def stat_runs(self) -> list[Run]:
        return [(f"+{self.count('+')}", TONES["+"]), (f" −{self.count('-')}", TONES["-"])]


def parse_unified(text: str) -> list[FileDiff]:
    files = [FileDiff()]
    old = new = old_left = new_left = 0
    old_path = ""
    for line in text.removesuffix("\n").split("\n"):
        file = files[-1]
        sign = line[:1] or " "
        # The counts tell a removed `-- comment` from the header of the next file.
        if sign in TONES and (old_left > 0 or new_left > 0):
            file.changes.append(DiffLine(sign, old, new, line[1:]))
            if sign != "+":
                old += 1
                old_left -= 1
            if sign != "-":
                new += 1
                new_left -= 1
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            if file.changes:
                file.changes.append(DiffLine(""))
        elif line.startswith("diff --git "):
            files.append(FileDiff(line.rpartition(" b/")[2]))
        elif line.startswith("+++ "):
            if file.changes:
                files.append(FileDiff())
            files[-1].path = _path(line) or old_path
        elif line.startswith(_IGNORED_HEADERS):
            old_path = _path(line)
        elif line.strip():
            file.notes.append(line)
    return [file for file in files if file.path or file.changes or file.notes]


def parse_numbered(text: str) -> FileDiff:
    """The display form that older sessions hold: a sign, a line number and the text."""
    matches = map(_NUMBERED.fullmatch, text.removesuffix("\n").split("\n"))
    return FileDiff(
        "",
        [DiffLine(m[1], int(m[2]), int(m[2]), m[3] or "") if m else DiffLine("") for m in matches],
    )


def _path(header: str) -> str:
    path = header[4:].partition("\t")[0].strip()
    return "" if path == "/dev/null" else re.sub("^[ab]/", "", path)


class Hunk(Piece, frozen=True):
    """A piece that shows consecutive lines of a diff."""

    changes: tuple[DiffLine, ...]
    language: str
    digits: int

    def lay_out(self, width: int) -> list[TextRow]:
        blank = [(" " * (self.digits + 3), "")]
        rows = []
        for change, runs in zip(self.changes, coloured(self.changes, self.language), strict=True):
            if not change.sign:
                rows.append(TextRow([("⋮".rjust(self.digits), "dim")]))
                continue
            made = wrap(runs, max(width - self.digits - 3, 4), printable(change.text), code=True)
            label = f"{change.number:>{self.digits}} {change.sign} "
            for row in add_gutter(made, [(label, TONES[change.sign])], blank):
                row.fill = BACKGROUNDS[change.sign]
            rows += made
        return rows

    @property
    def text(self) -> str:
        return "\n".join(change.text for change in self.changes)


def coloured(changes: Sequence[DiffLine], language: str) -> list[list[Run]]:
    """Each line's text, with syntax colour and its changed words marked."""

    def side(sign: str) -> Iterator[list[Run]]:
        lines = [_shown(change.text) for change in changes if change.sign in (sign, " ")]
        return iter(highlight(lines, language, "text"))

    # Each side is coloured as the consecutive code that it is.
    old, new = side("-"), side("+")
    lines = []
    for change in changes:
        runs: list[Run] = []
        if change.sign in ("-", " "):
            runs = next(old)
        if change.sign in ("+", " "):
            runs = next(new)
        for start, end in _changed_words(change):
            runs = restyle(runs, start, end, f"bold text on:{_SIDES[change.sign]}WordBg")
        lines.append(runs)
    return lines


def stat_runs(added: int, removed: int) -> list[Run]:
    """Such as `+3 −1`, without a count that is zero."""
    more = [(f"+{added:,}", TONES["+"])] if added else []
    fewer = [(f"−{removed:,}", TONES["-"])] if removed else []
    return joined([more, fewer], " ")


def hunks(changes: Sequence[DiffLine], path: str) -> list[Piece]:
    lines = paired(changes)
    digits = max(3, len(str(max((change.number for change in changes), default=0))))
    starts = range(0, len(lines), LINES_PER_PIECE)
    return [Hunk(tuple(lines[at : at + LINES_PER_PIECE]), path, digits) for at in starts]


def near_changes(changes: Sequence[DiffLine]) -> list[DiffLine]:
    """With one line of context around each change."""
    kept: list[DiffLine] = []
    for index, change in enumerate(changes):
        around = changes[max(index - 1, 0) : index + 2]
        if change.sign and any(other.sign in _SIDES for other in around):
            kept.append(change)
        elif kept and kept[-1].sign:
            kept.append(DiffLine(""))
    return kept[:-1] if kept and not kept[-1].sign else kept


def file_heading(file: FileDiff, style: str = "") -> Piece:
    size = file.stat_runs() if file.changes else []
    return Styled(((_shown(file.path), f"bold toolTitle {style}"), ("  ", ""), *size))


def diff_pieces(text: str) -> list[Piece]:
    """A unified diff of any number of files."""
    pieces: list[Piece] = []
    for file in parse_unified(text):
        if pieces:
            pieces.append(GAP)
        if file.path:
            pieces.append(file_heading(file))
        pieces += listing(file.notes, "muted") + hunks(file.changes, file.path)
    return pieces


def paired(changes: Sequence[DiffLine]) -> list[DiffLine]:
    """Gives the lines of a removal, and of the addition after it, their partners in order."""
    groups = [list(group) for _, group in groupby(changes, lambda change: change.sign)]
    for before, after in pairwise(groups):
        if before[0].sign + after[0].sign == "-+":
            for index, (old, new) in enumerate(zip(before, after, strict=False)):
                before[index] = replace(old, partner=new.text)
                after[index] = replace(new, partner=old.text)
    return [change for group in groups for change in group]


def _changed_words(change: DiffLine) -> list[tuple[int, int]]:
    """The character ranges that differ from the partner. Nothing if the lines share too little."""
    if change.partner is None:
        return []
    own, other = (_WORD.findall(_shown(text)) for text in (change.text, change.partner))
    removed = change.sign == "-"
    old, new = (own, other) if removed else (other, own)
    steps = _aligned(old, new)
    shared = sum(_visible_length(old[a:b]) for tag, a, b, _, _ in steps if tag == "equal")
    if shared < 0.4 * min(_visible_length(old), _visible_length(new)) or not shared:
        return []
    offsets = [0, *accumulate(map(len, own))]
    ranges: list[tuple[int, int]] = []
    for tag, *bounds in steps:
        first, last = bounds[:2] if removed else bounds[2:]
        start, end = offsets[first], offsets[last]
        if tag != "equal" and start < end:
            if ranges and start - ranges[-1][1] <= 1:
                start = ranges.pop()[0]
            ranges.append((start, end))
    return ranges


def _aligned(old: list[str], new: list[str]) -> list[tuple[str, int, int, int, int]]:
    """difflib's opcodes."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    middle = [("replace", head, old_end, head, new_end)]
    if max(old_end, new_end) - head <= _MAX_ALIGNED_WORDS:
        steps = SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
        middle = [(tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in steps]
    return [("equal", 0, head, 0, head), *middle, ("equal", old_end, len(old), new_end, len(new))]


def _shared_start(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _visible_length(words: list[str]) -> int:
    return sum(len(word.strip()) for word in words)


def _shown(text: str) -> str:
    return printable(text).expandtabs(4)
