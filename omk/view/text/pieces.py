"""The unit of layout: an immutable value that turns into a modest number of rows.

Everything long is a list of pieces, so only the pieces in sight are ever laid out, and equal
pieces share one entry of the cache.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec import Struct

from omk.system.patterns import lazy_pattern
from omk.system.text import printable
from omk.view.text.highlight import highlight
from omk.view.text.rows import (
    Run,
    Runs,
    TextRow,
    add_gutter,
    clip,
    split_lines,
    text_of_runs,
    width_of,
    wrap,
)

CACHED_PIECES = 512
LINES_PER_PIECE = 40
_MAX_LINES_PER_PIECE = 160
_LINES_PER_FLAT_PIECE = 6
_FLAT = lazy_pattern("python|py|javascript|js|typescript|ts|go|rust|rs|java|c|cpp|h|sql|json")
"""Languages whose colours need no context but strings and comments. A growing piece is coloured
anew in every frame, so theirs are kept short."""
_MAX_LINE_LENGTH = 4000
"""A longer line is laid out in parts, each of which starts a new row."""
_MIN_WIDTH = 4


class Piece(Struct, frozen=True):
    """The base class of everything that is laid out in rows. It draws one empty row itself."""

    def lay_out(self, width: int) -> list[TextRow]:
        return [TextRow([])]

    @property
    def text(self) -> str:
        """What a search looks at before it lays the piece out."""
        return ""

    @property
    def revision(self) -> int:
        """Changes when something outside the piece changes its layout."""
        return 0


GAP = Piece()


def rows_of(piece: Piece, width: int) -> list[TextRow]:
    """At least one row. The list is shared: do not change it."""
    return _cached_rows(piece, max(width, _MIN_WIDTH), piece.revision)


@lru_cache(CACHED_PIECES)
def _cached_rows(piece: Piece, width: int, revision: int) -> list[TextRow]:
    return piece.lay_out(width)


class Inset(Piece, frozen=True):
    """A piece behind a margin: `first` on its first row, `rest` on the others."""

    inner: Piece
    first: Runs
    rest: Runs
    fill: str = ""

    def lay_out(self, width: int) -> list[TextRow]:
        rows = self.inner.lay_out(max(width - width_of(self.first), _MIN_WIDTH))
        for row in rows:
            row.fill = f"{self.fill} {row.fill}"
        return add_gutter(rows, self.first, self.rest)

    @property
    def text(self) -> str:
        return self.inner.text

    @property
    def revision(self) -> int:
        return self.inner.revision


def indented(pieces: Iterable[Piece], by: int, fill: str = "") -> list[Piece]:
    margin = ((" " * by, ""),)
    return [Inset(piece, margin, margin, fill) for piece in pieces]


def marked(pieces: Iterable[Piece], mark: Run, fill: str = "") -> list[Piece]:
    """With `mark` before the first row, and as much space before the others."""
    blank = ((" " * width_of([mark]), ""),)
    return [Inset(piece, blank if i else (mark,), blank, fill) for i, piece in enumerate(pieces)]


class Styled(Piece, frozen=True):
    """A piece of printable runs, which may hold line breaks."""

    runs: Runs
    clipped: bool = False

    def lay_out(self, width: int) -> list[TextRow]:
        lines = split_lines(self.runs)
        if self.clipped:
            return [clip(line, width) for line in lines]
        return [row for line in lines for row in wrap(line, width)]

    @property
    def text(self) -> str:
        return text_of_runs(self.runs)


class Border(Piece, frozen=True):
    """The top or bottom of a frame."""

    runs: Runs
    source: str

    def lay_out(self, width: int) -> list[TextRow]:
        return [TextRow(clip(self.runs, width).runs, source=self.source, frame=True)]


class Listing(Piece, frozen=True):
    """Lines of outside text, shown as they are."""

    lines: tuple[str, ...]
    style: str = ""
    language: str | None = None
    """None for prose. Code is marked where it wraps, and coloured if the language is known."""
    number: int | None = None
    """The number of the first line, if lines are numbered."""
    digits: int = 0
    clipped: bool = False
    joins: bool = False

    def lay_out(self, width: int) -> list[TextRow]:
        sources = [printable(line) for line in self.lines]
        lines = highlight([s.expandtabs(4) for s in sources], self.language or "", self.style)
        blank: list[Run] = [] if self.number is None else [(" " * (self.digits + 2), "")]
        room = max(width - width_of(blank), _MIN_WIDTH)
        rows = []
        for index, (runs, source) in enumerate(zip(lines, sources, strict=True)):
            if self.clipped:
                made = [clip(runs, room, source)]
            else:
                made = wrap(runs, room, source, code=self.language is not None)
            if self.number is not None:
                add_gutter(made, [(f"{self.number + index:>{self.digits}}  ", "dim")], blank)
            rows += made
        rows[0].joins = self.joins
        return rows

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def is_full(lines: list[str], language: str) -> bool:
    """Whether a piece of code should end here.

    Each piece is coloured on its own, so it runs on while a long string or comment is open.
    """
    min_lines = (
        _LINES_PER_FLAT_PIECE if _FLAT.fullmatch(language.rpartition(".")[2]) else LINES_PER_PIECE
    )
    if not min_lines <= len(lines) < _MAX_LINES_PER_PIECE:
        return len(lines) >= _MAX_LINES_PER_PIECE
    if not language:
        return True
    text = "\n".join(lines)
    quoted = any(text.count(quote) % 2 for quote in ('"""', "'''", "`"))
    return not quoted and text.rfind("/*") <= text.rfind("*/")


def listing(
    lines: Sequence[str],
    style: str = "",
    language: str | None = None,
    *,
    number: int | None = None,
    clipped: bool = False,
) -> list[Piece]:
    """Any number of lines, as pieces."""
    digits = max(3, len(str((number or 0) + len(lines) - 1)))
    pieces: list[Piece] = []
    for group, joins in _groups(lines, language or "", clipped):
        first = number - 1 if joins and number is not None else number
        pieces.append(Listing(tuple(group), style, language, first, digits, clipped, joins))
        if first is not None:
            number = first + len(group)
    return pieces


def _groups(lines: Sequence[str], language: str, clipped: bool) -> Iterator[tuple[list[str], bool]]:
    """Each group of lines, and whether it goes on with the last line of the one before."""
    group: list[str] = []
    for line in lines:
        long = len(line) > _MAX_LINE_LENGTH
        if group and (long or is_full(group, language)):
            yield group, False
            group = []
        if long and not clipped:
            for start in range(0, len(line), _MAX_LINE_LENGTH):
                yield [line[start : start + _MAX_LINE_LENGTH]], start > 0
        else:
            group.append(line)
    if group:
        yield group, False
