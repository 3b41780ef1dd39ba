"""Lays out runs that must stay on one row: a footer, a row of a list, a line of key hints."""

from collections.abc import Iterable, Sequence

from rich.cells import set_cell_size

from omk.system.text import printable
from omk.view.text.rows import Run, TextRow, cells, width_of


def flatten(runs: Iterable[Run]) -> list[Run]:
    """`runs` made printable, with a space for each line break and tab."""
    return [run if run[0].isprintable() else (_flat(run[0]), run[1]) for run in runs]


def _flat(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


def cut(runs: Iterable[Run], width: int) -> list[Run]:
    """Flattened and at most `width` cells. An ellipsis takes the style of the text it replaces."""
    whole = flatten(runs)
    if width_of(whole) <= width:
        return whole
    if width <= 0:
        return []
    kept: list[Run] = []
    room = width - 1
    for text, style in whole:
        if cells(text) > room:
            kept.append((set_cell_size(text, room) + "…", style))
            break
        kept.append((text, style))
        room -= cells(text)
    return kept


def row_of(runs: Iterable[Run], width: int, fill: str = "") -> TextRow:
    return TextRow(cut(runs, width), fill=fill)


def padded(runs: Iterable[Run], width: int, fill: str = "") -> list[Run]:
    """Exactly `width` cells, for a column of a row. `fill` lies beneath all of them."""
    kept = cut(runs, width)
    return [
        (text, f"{fill} {style}") for text, style in (*kept, (" " * (width - width_of(kept)), ""))
    ]


def spread(left: Iterable[Run], right: Iterable[Run], width: int) -> list[Run]:
    """`left` and `right` at the two edges. `left` is cut first, down to a third of the row."""
    left = flatten(left)
    right = cut(right, width - min(width_of(left), width // 3) - 1)
    right_width = width_of(right)
    left = cut(left, width - right_width - 1 if right_width else width)
    return [*left, (" " * (width - width_of(left) - right_width), "text"), *right]


def joined(parts: Iterable[Sequence[Run]], gap: str = "  ") -> list[Run]:
    """The parts that are not empty, with a dim `gap` between them."""
    line: list[Run] = []
    for part in filter(None, parts):
        if line:
            line.append((gap, "dim"))
        line += flatten(part)
    return line


def flowed(parts: Iterable[Sequence[Run]], width: int, gap: str = "  ") -> list[list[Run]]:
    """As many parts in each row as fit."""
    rows: list[list[Run]] = []
    for part in filter(None, parts):
        if rows and width_of(longer := joined([rows[-1], part], gap)) <= width:
            rows[-1] = longer
        else:
            rows.append(cut(part, width))
    return rows


def hint(key: str, meaning: str) -> list[Run]:
    """A key and what it does. Empty for an action that has no key."""
    return [(key, "muted"), (f" {meaning}", "dim")] if key else []
