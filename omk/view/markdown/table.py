"""Tables: columns that share the width fairly, and records when there is no room for columns."""

import re
from itertools import zip_longest

from omk.system.patterns import lazy_pattern
from omk.view.markdown.inline import inline_runs
from omk.view.text.pieces import Piece
from omk.view.text.rows import Run, TextRow, cells, split_lines, text_of_runs, width_of, wrap

_BAR = lazy_pattern(r"(?<!\\)\|")
_DELIMITER = lazy_pattern(r":?-+:?")
_BREAK = lazy_pattern(r"<br\s*/?>", re.IGNORECASE)
_MAX_UNBROKEN_WORD = 24
_MIN_COLUMN_WIDTH = 7
_SEPARATOR = (" │ ", "mdHr")


def split_cells(line: str) -> list[str]:
    parts = _BAR.split(line.strip().expandtabs(1))
    if not parts[0]:
        del parts[0]
    if parts and not parts[-1]:
        del parts[-1]
    return [part.strip().replace("\\|", "|") for part in parts]


class Table:
    """A Markdown table that may still be growing. Each row is measured once, on first use."""

    def __init__(self, header: list[str], delimiters: list[str], style: str) -> None:
        self.rows = [header]
        self.style = style
        self.aligns = [_alignment(delimiter) for delimiter in delimiters]
        self._measured = 0
        self._lines = [1] * len(header)
        self._words = [1] * len(header)

    @classmethod
    def opened_by(cls, header: str, delimiter: str, style: str) -> "Table | None":
        if "|" not in header or "|" not in delimiter or delimiter.strip(" \t|:-"):
            return None
        titles = split_cells(header)
        delimiters = split_cells(delimiter)
        if titles and len(titles) == len(delimiters) and all(map(_DELIMITER.fullmatch, delimiters)):
            return cls(titles, delimiters, style)
        return None

    def add(self, line: str) -> int:
        """Returns the row's index. Surplus cells, as from a bar inside code, join the last."""
        count = len(self.aligns)
        found = split_cells(line)
        found[count - 1 :] = ["|".join(found[count - 1 :])]
        self.rows.append(found + [""] * (count - len(found)))
        return len(self.rows) - 1

    def cell(self, row: int, column: int) -> list[list[Run]]:
        style = self.style if row else f"{self.style} bold"
        parts = _BREAK.split(self.rows[row][column])
        return [line for part in parts for line in split_lines(inline_runs(part.strip(), style))]

    def widths(self, width: int) -> list[int] | None:
        """The width of each column, or None if they cannot stand side by side."""
        self._measure()
        room = width - width_of([_SEPARATOR]) * (len(self._lines) - 1)
        for narrowest in (_MAX_UNBROKEN_WORD, _MIN_COLUMN_WIDTH):
            widths = [
                min(line, narrowest, max(word, _MIN_COLUMN_WIDTH))
                for line, word in zip(self._lines, self._words, strict=True)
            ]
            if sum(widths) <= room:
                break
        else:
            return None
        spare = room - sum(widths)
        while spare and (short := [i for i, w in enumerate(widths) if w < self._lines[i]]):
            widths[min(short, key=widths.__getitem__)] += 1
            spare -= 1
        return widths

    def wraps(self, widths: list[int]) -> bool:
        return widths != self._lines

    def _measure(self) -> None:
        for row in range(self._measured, len(self.rows)):
            for column in range(len(self._lines)):
                for line in map(text_of_runs, self.cell(row, column)):
                    self._lines[column] = max(self._lines[column], cells(line))
                    self._words[column] = max([self._words[column], *map(cells, line.split())])
        self._measured = len(self.rows)


class TableRow(Piece, frozen=True):
    """One row of a table, which is laid out again whenever the table grows."""

    table: Table
    index: int
    source: str
    """For the header, its own line and the delimiter line."""

    def lay_out(self, width: int) -> list[TextRow]:
        widths = self.table.widths(width)
        rows = self._record(width) if widths is None else self._columns(widths)
        for row in rows:
            row.source = ""
            row.joins = True
        leading = next(row for row in rows if not row.frame)
        leading.source = self.source
        leading.joins = False
        return rows

    def _columns(self, widths: list[int]) -> list[TextRow]:
        columns = [
            [row.runs for line in self.table.cell(self.index, column) for row in wrap(line, width)]
            for column, width in enumerate(widths)
        ]
        rows = []
        for parts in zip_longest(*columns, fillvalue=()):
            runs: list[Run] = []
            for part, width, align in zip(parts, widths, self.table.aligns, strict=True):
                spare = max(width - width_of(part), 0)
                before = int(spare * align)
                runs += [(" " * before, ""), *part, (" " * (spare - before), ""), _SEPARATOR]
            rows.append(_row(runs[:-2]))
        rule = "─┼─".join("─" * width for width in widths)
        if self.index == 0:
            rows.append(TextRow([(rule, "mdHr")], frame=True))
        elif self.index > 1 and self.table.wraps(widths):
            rows.insert(0, TextRow([(rule.replace("─", "┄"), "mdHr")], frame=True))
        return rows

    def _record(self, width: int) -> list[TextRow]:
        titles = self.table.rows[0]
        if self.index == 0:
            return wrap(inline_runs(" · ".join(titles), f"{self.table.style} bold"), width)
        rows = [TextRow([("┄" * width, "mdHr")], frame=True)]
        for column, title in enumerate(titles):
            label = [*inline_runs(title, "muted"), (": ", "muted")]
            for line in self.table.cell(self.index, column):
                rows += [_row(row.runs) for row in wrap(label + line, width)]
                label = [("  ", "")]
        return rows

    @property
    def text(self) -> str:
        return self.source

    @property
    def revision(self) -> int:
        return len(self.table.rows)


def _alignment(delimiter: str) -> float:
    """The share of a cell's spare room that goes before its text."""
    if not delimiter.endswith(":"):
        return 0
    return 0.5 if delimiter.startswith(":") else 1


def _row(runs: list[Run]) -> TextRow:
    line = text_of_runs(runs)
    return TextRow([run for run in runs if run[0]], line, 0, len(line))
