"""A file's text, and the three ways of naming a place in it.

Models count lines by LF and columns in characters, both from 1. Servers count from 0, also end
a line at a lone CR, and count columns in UTF-16 units. Offsets into the text join the two.
"""

import os
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from omk.api import ToolError, lazy_pattern, plural

_AWKWARD = lazy_pattern("[\u2028\u2029\ud800-\udfff]")
"""Line breaks to TypeScript alone, and bytes that did not decode."""

Json = dict[str, Any]


def path_of(uri: str) -> Path | None:
    parts = urlsplit(uri)
    return Path(os.fsdecode(unquote_to_bytes(parts.path))) if parts.scheme == "file" else None


class Source:
    """A file's text, with conversions between offsets and both kinds of position."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def for_server(self) -> str:
        """As long as the text, with a stand-in for each character that would upset the count."""
        return _AWKWARD.sub("\ufffd", self.text)

    def position(self, offset: int) -> Json:
        line = bisect_right(self._server_starts, offset) - 1
        before = self.for_server[self._server_starts[line] : offset]
        return {"line": line, "character": len(before.encode("utf-16-le")) // 2}

    def offset(self, position: Json) -> int:
        """A position past the end of its line or of the text means that end."""
        starts = self._server_starts
        line = int(position["line"])
        if line >= len(starts):
            return len(self.text)
        stop = starts[line + 1] if line + 1 < len(starts) else None
        units = self.for_server[starts[line] : stop].rstrip("\r\n").encode("utf-16-le")
        return starts[line] + len(units[: position["character"] * 2].decode("utf-16-le", "ignore"))

    def place(self, position: Json) -> tuple[int, int]:
        """The line and column, as models count."""
        offset = self.offset(position)
        line = bisect_right(self._starts, offset)
        return line, offset - self._starts[line - 1] + 1

    def line(self, number: int) -> str:
        return self.for_server[slice(*self.span(number))]

    def span(self, number: int) -> tuple[int, int]:
        """The offsets of a line, without its end."""
        if not 1 <= number <= len(self._starts):
            count = plural(len(self._starts) - self.text.endswith("\n"), "line")
            raise ToolError(f"There is no line {number}: the file has {count}, counted from 1.")
        start = self._starts[number - 1]
        stop = self._starts[number] if number < len(self._starts) else None
        return start, start + len(self.text[start:stop].rstrip("\r\n"))

    def locate(self, number: int, symbol: str, column: int | None) -> tuple[int, int]:
        """The offsets of `symbol` on a line. `column` picks one of several."""
        line = self.line(number)
        whole = rf"(?<!\w){re.escape(symbol)}(?!\w)"
        found = [x.start() + 1 for x in re.finditer(whole, line)] if symbol.strip() else []
        if not found:
            raise ToolError(f'"{symbol}" is not on line {number}, which is: {line.strip()[:200]}')
        picked = [x for x in found if column is None or x <= column < x + len(symbol)]
        if len(picked) != 1:
            columns = " or ".join(map(str, found[:10]))
            raise ToolError(f'Say which "{symbol}" on line {number}: give column {columns}.')
        start = self.span(number)[0] + picked[0] - 1
        return start, start + len(symbol)

    def edited(self, edits: Sequence[Json]) -> str:
        """The text after a server's edits, whose line breaks become the file's."""
        ending = "\r\n" if self.text.partition("\n")[0].endswith("\r") else "\n"
        spans = [
            (self.offset(x["range"]["start"]), self.offset(x["range"]["end"]), x["newText"])
            for x in edits
        ]
        parts = []
        taken = 0
        for start, end, new in sorted(spans, key=lambda span: span[:2]):
            if not taken <= start <= end:
                raise ToolError("The server's edits overlap, so nothing was changed.")
            if "\ufffd" in new and self.text != self.for_server:
                raise ToolError("This edit would damage bytes that the server cannot represent.")
            parts += [self.text[taken:start], re.sub(r"\r?\n", ending, new)]
            taken = end
        return "".join([*parts, self.text[taken:]])

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(x.end() for x in re.finditer("\n", self.text))]

    @cached_property
    def _server_starts(self) -> list[int]:
        return [0, *(x.end() for x in re.finditer("\r\n?|\n", self.text))]
