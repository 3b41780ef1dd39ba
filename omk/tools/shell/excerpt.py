"""The start and the end of a command's output: the first error, and how it came out."""

import codecs
import re
from collections.abc import Callable

from omk.api.limits import MAX_BYTES
from omk.system.patterns import lazy_pattern
from omk.system.text import last_frames
from omk.tools.limits import MAX_LINES, Truncation, keep_head, keep_tail

_KEPT = 4 * MAX_BYTES
"""Raw bytes at each end: more than is shown, because escape sequences are dropped."""
_HEAD_SHARE = 4
_OLD_FRAMES = lazy_pattern(rb"^[^\n]*\r(?=[^\r\n]++\r++[^\r\n]++\r)", re.MULTILINE)


class Excerpt:
    """The start and the end of a command's output, in constant memory."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._head: bytes | None = None
        """Set once the tail no longer reaches back to the start."""
        self._tail = bytearray()
        self._size = self._breaks = 0

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self._breaks += chunk.count(b"\n")
        self._tail += chunk
        if len(self._tail) <= 2 * _KEPT:
            return
        if self._tail.count(b"\r") > self._tail.count(b"\r\n"):
            self._tail = bytearray(_OLD_FRAMES.sub(b"", self._tail))
        if len(self._tail) > _KEPT:
            self._head = self._head or bytes(self._tail[:_KEPT])
            del self._tail[:-_KEPT]

    def cut(self, ended: bool, redact: Callable[[str], str] = str) -> Truncation:
        """Printable text within the limits. A line in its middle says what is left out.

        `redact` comes first, so that no cut falls inside a secret.
        """
        tail = redact(last_frames(codecs.utf_8_decode(self._tail, "replace", ended)[0]))
        cut = keep_tail(tail, MAX_LINES, self._max_bytes)
        if self._head is None and not cut.truncated:
            return cut
        head = redact(last_frames(self._head.decode(errors="replace"))) if self._head else tail
        head_bytes = self._max_bytes // _HEAD_SHARE
        head_lines = MAX_LINES // _HEAD_SHARE
        first = keep_head(head, head_lines, head_bytes)
        start = first.content or head.encode()[:head_bytes].decode(errors="ignore")
        last = keep_tail(tail, MAX_LINES - head_lines, self._max_bytes - head_bytes)

        cut.truncated = True
        cut.truncated_by = cut.truncated_by or "bytes"
        cut.total_bytes = self._size
        cut.total_lines = self._breaks + (not self._tail.endswith(b"\n"))
        cut.last_line_partial = last.last_line_partial
        cut.output_lines = min(first.output_lines + last.output_lines, cut.total_lines)
        gap = _gap(first, last, cut.total_lines)
        cut.content = "\n".join([start.removesuffix("\n"), gap, last.content])
        cut.output_bytes = len(cut.content.encode())
        return cut


def _gap(first: Truncation, last: Truncation, total: int) -> str:
    start = min(first.output_lines + 1, total)
    end = max(total - last.output_lines + last.last_line_partial, start)
    lines = f"line {start}" if start == end else f"lines {start}-{end}"
    partly = "part of " if first.first_line_exceeds_limit or last.last_line_partial else ""
    return f"[... {partly}{lines} of {total} left out ...]"
