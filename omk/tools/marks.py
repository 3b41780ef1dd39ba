"""Byte order marks: the model never sees one, and a file never loses its own."""

import codecs
import io
from typing import BinaryIO

_MARKS = (  # UTF-32 comes first, because its little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


def split_mark(head: bytes) -> tuple[bytes, str]:
    """The mark that a file starts with, if any, and the encoding of the rest."""
    return next(((mark, name) for mark, name in _MARKS if head.startswith(mark)), (b"", "utf-8"))


def as_text(file: BinaryIO) -> io.TextIOWrapper:
    """The file from its start, without the mark. Only LF ends a line, and CR is kept.

    Bytes that are not UTF-8 come as lone surrogates.
    """
    file.seek(0)
    mark, encoding = split_mark(file.read(4))
    file.seek(len(mark))
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    return io.TextIOWrapper(file, encoding, errors=errors, newline="\n")
