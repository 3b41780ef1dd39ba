"""The results as a table, and as text for the terminal."""

from rich.cells import cell_len

from omk.api import one_line, short_time

from ..wording import money
from .advice import advice
from .results import Results, Row

HEADINGS = ["model", "passed", "rate", "95% interval", "cost", "per solved", "time a case"]
_NONE = "–"


def cells(row: Row) -> list[str]:
    low, high = row.interval
    return [
        one_line(row.label),
        f"{round(row.passed, 1):g}/{row.cases}",
        _NONE if row.rate is None else f"{row.rate:.0%}",
        _NONE if row.rate is None else f"{low:.0%}–{high:.0%}",
        money(row.cost, row.unpriced),
        _NONE if row.cost_per_solved is None else money(row.cost_per_solved),
        _NONE if row.seconds_per_case is None else short_time(row.seconds_per_case),
    ]


def text_report(results: Results) -> str:
    table = columns([HEADINGS, *map(cells, results.rows)], left=1)
    parts = (table, results.warnings(), advice(results))
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def columns(rows: list[list[str]], *, left: int) -> list[str]:
    """The first `left` columns are aligned to the left, and the others to the right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (x + gaps[at] if at < left else gaps[at] + x for at, x in enumerate(row))
        lines.append("  ".join(padded).rstrip())
    return lines
