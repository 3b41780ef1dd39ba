"""Jupyter notebooks as cells, and the way from an edit of the cells back to the stored JSON."""

import json
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from omk.agent.tool import ToolError
from omk.system.patterns import lazy_pattern
from omk.system.text import printable, short_size
from omk.tools.files.diffs import readable, split_lines

_MAX_OUTPUT = 2000
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, RecursionError)
_BASE64 = lazy_pattern(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_HEADING = lazy_pattern(r"^\[(?:cell \d+: \w+|output of cell \d+)\]$", re.M)
CELLS_ONLY = (
    "An edit changes text inside one cell. To add, remove or move cells, use bash with Python's "
    "json or nbformat."
)


class _Cell(NamedTuple):
    """One cell of a notebook, with its output as text."""

    kind: str
    source: str
    output: str


def has_notebook_suffix(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def as_cells(text: str) -> str | None:
    """What `read` shows. None if `text` is not a notebook."""
    if (cells := _cells(text)) is None:
        return None
    shown = "".join(
        _heading(number, cell) + f"{cell.source}\n" + _output_block(number, cell)
        for number, cell in enumerate(cells, 1)
    )
    return readable(_without_base64(shown)) or "(a notebook without cells)"


def is_notebook(path: Path, text: str) -> bool:
    return has_notebook_suffix(path) and _cells(text) is not None


class CellSources:
    """A notebook's cells as one text to edit, in which lines have the numbers that `read` gives."""

    def __init__(self, stored: str, cells: Sequence[_Cell]) -> None:
        self._stored = stored
        self._spans: list[tuple[int, int]] = []
        parts = []
        size = 0
        for number, cell in enumerate(cells, 1):
            # Headings and outputs are blank here, so that nothing in them matches.
            blanks = "\n" * _output_block(number, cell).count("\n")
            parts.append(f"\n{cell.source}\n{blanks}")
            self._spans.append((size + 1, size + 1 + len(cell.source)))
            size += len(parts[-1])
        self.text = "".join(parts)

    @classmethod
    def of(cls, stored: str) -> "CellSources | None":
        cells = _cells(stored)
        # Format 3 keeps its cells elsewhere, and is edited as JSON.
        return cls(stored, cells) if cells and "cells" in json.loads(stored) else None

    def stored_with(self, splices: Sequence[tuple[int, int, str]]) -> str:
        """The notebook's JSON with these changes to `text`, and no other byte changed."""
        from omk.config.files.jsonedit import rewrite

        sources: dict[int, str] = {}
        for start, end, new in reversed(splices):
            index = self._cell_at(start, end)
            if index is None or _HEADING.search(new):
                raise ToolError(f"Nothing was changed. {CELLS_ONLY}")
            first, last = self._spans[index]
            source = sources.get(index, self.text[first:last])
            if end > last:  # `read` ends each cell with a line end that is not stored
                new = new.removesuffix("\n")
            sources[index] = source[: start - first] + new + source[end - first :]
        old, notebook = json.loads(self._stored), json.loads(self._stored)
        for index, source in sources.items():
            cell = notebook["cells"][index]
            cell["source"] = split_lines(source) if isinstance(cell.get("source"), list) else source
            if not source:  # replaced whole, to `[]`, rather than emptied line by line
                old["cells"][index]["source"] = None
        return rewrite(self._stored, old, notebook)

    def _cell_at(self, start: int, end: int) -> int | None:
        spans = enumerate(self._spans)
        return next((i for i, (first, last) in spans if first <= start and end <= last + 1), None)


def _cells(text: str) -> list[_Cell] | None:
    import nbformat.reader

    try:
        with warnings.catch_warnings(action="ignore"):
            notebook = nbformat.convert(nbformat.reader.reads(text), 4)
        cells = [
            _Cell(x.cell_type, x.get("source", ""), "\n".join(_outputs(x))) for x in notebook.cells
        ]
    except (*_MALFORMED, nbformat.ValidationError):
        return None
    return cells if all(isinstance(part, str) for cell in cells for part in cell) else None


def _heading(number: int, cell: _Cell) -> str:
    return f"[cell {number}: {cell.kind}]\n"


def _output_block(number: int, cell: _Cell) -> str:
    return f"[output of cell {number}]\n{cell.output}\n" if cell.output else ""


def _outputs(cell: Any) -> Iterator[str]:
    for name in cell.get("attachments") or ():
        yield f"(attachment {name})"
    for output in cell.get("outputs") or ():
        data = output.get("data", {})
        error = ": ".join(output[key] for key in ("ename", "evalue") if key in output)
        text = (
            output.get("text")
            or "\n".join(output.get("traceback", ()))
            or data.get("text/markdown")
            or data.get("text/plain")
            or error
        )
        if text:
            yield _shortened(text)
        if others := [kind for kind in data if kind not in ("text/plain", "text/markdown")]:
            yield f"({', '.join(others)} not shown)"


def _shortened(output: str) -> str:
    """Without colours, earlier frames of progress bars, or the middle of a long text."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    text = _without_base64(printable("\n".join(lines))).rstrip("\n")
    if len(text) <= _MAX_OUTPUT:
        return text
    # Whole words only, as half a secret would not be masked.
    head = re.sub(r"(?<!\S)\S+\Z", "", text[: _MAX_OUTPUT // 2]).rstrip()
    tail = re.sub(r"\A\S+", "", text[-_MAX_OUTPUT // 2 :]).lstrip()
    return f"{head}\n({len(text) - len(head) - len(tail):,} characters not shown)\n{tail}"


def _without_base64(text: str) -> str:
    return _BASE64.sub(lambda found: f"({short_size(len(found[0]))} not shown)", text)
