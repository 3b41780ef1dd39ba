"""Redacts text that arrives in pieces, any of which may end in the middle of a secret."""

import codecs
from pathlib import Path

from omk.system.files import write_safely
from omk.system.secrets.redactor import Redactor, replace_spans
from omk.system.secrets.shapes import MAX_KEY
from omk.system.text import printable

_PIECE = 256 * 1024


class RedactedStream:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._given = ""
        """The end of what has been passed on: the name before a value, or the start of a key."""
        self._held = ""

    def feed(self, piece: str, *, last: bool = False) -> str:
        """The text that is now safe to pass on."""
        text, start = self._given + self._held + piece, len(self._given)
        spans = self._redactor.spans(text)
        end = len(text) if last else self._redactor.settled(text)
        for first, stop, _ in reversed(spans) if not last else ():
            if first < end <= stop and len(text) - first < MAX_KEY:  # it may go on
                end = first
        end = max(start, end)
        self._given, self._held = text[max(0, end - MAX_KEY) : end], text[end:]
        return replace_spans(text[:end], [span for span in spans if span[0] < end], start)


class RedactedBytes:
    """The same for raw output. What is not secret stays byte for byte."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._stream = redactor, RedactedStream(redactor)
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def feed(self, piece: bytes, *, last: bool = False) -> bytes:
        text = self._decoder.decode(piece, last)
        # A colour can split a secret, as grep's does.
        if "\x1b" in text and self._redactor.spans(plain := printable(text)):
            text = plain
        return self._stream.feed(text, last=last).encode(errors="surrogateescape")


def redact_file(redactor: Redactor, path: Path) -> None:
    """Raises OSError."""
    data, stream = path.read_bytes(), RedactedBytes(redactor)
    pieces = [stream.feed(data[at : at + _PIECE]) for at in range(0, len(data), _PIECE)]
    if (redacted := b"".join([*pieces, stream.feed(b"", last=True)])) != data:
        write_safely(path, redacted, mode=0o600)
