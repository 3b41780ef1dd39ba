"""Finds known values, and long pieces of them, in a time that does not grow with their number."""

import re
import struct
from collections.abc import Iterator

from omk.system.secrets.names import looks_random
from omk.system.secrets.shapes import PRIVATE_KEY, SecretSpan

_WORD = 8
_STRIDE = 12
_PIECE = _STRIDE + _WORD - 1
"""Any run of this many bytes holds a word that starts at a multiple of `_STRIDE`."""
_BLOCK = struct.Struct("=" + f"Q{_STRIDE - _WORD}x" * 64)
MIN_HELD_CHARACTERS = 4
"""A stream holds text back once it ends in this much of a value. Less would hold ordinary words."""


def one_byte_each(text: str) -> bytes:
    return text.encode("ascii", "replace")


class KnownValues:
    """An index of secret values, for finding them in text."""

    def __init__(self) -> None:
        self._short: dict[str, str] = {}
        self._words: dict[int, list[tuple[str, int, str]]] = {}
        """For every eight bytes of a long value: the value, the offset and the name."""
        self._weak: dict[tuple[str, str], re.Pattern[str]] = {}
        self._starts: dict[str, list[str]] = {}

    def add(self, name: str, value: str) -> None:
        self._starts.setdefault(value[:MIN_HELD_CHARACTERS], []).append(value)
        if len(value) < _PIECE:
            self._short[value] = name
            return
        plain = one_byte_each(value)
        for offset in range(len(plain) - _WORD + 1):
            word = memoryview(plain)[offset : offset + _WORD].cast("Q")[0]
            places = self._words.setdefault(word, [])
            # A value that repeats itself must not make the search quadratic.
            if offset < _STRIDE or not places or places[-1][0] != value:
                places.append((value, offset, name))

    def add_weak(self, name: str, value: str, *, as_line: bool) -> None:
        """Add a value that could be an ordinary word, and so is masked only in context.

        That is after its name, in a URL or, with `as_line`, alone on a line. The line must end in
        a line break, or the password `bash` would mask the name of a tool.
        """
        after = rf"(?i:{re.escape(name)})\\?[\"']?[ \t]*[:=][ \t]*\\?[\"'`]?"
        same = re.escape(value)
        line = rf"|^({same})\r?\n" if as_line else ""
        self._weak[name, value] = re.compile(rf"(?m){after}({same})(?![\w-])|:({same})@{line}")

    def find(self, text: str, plain: bytes) -> Iterator[SecretSpan]:
        """Spans may overlap."""
        for value, name in self._short.items():
            for start in _places(value, text):
                yield SecretSpan(start, start + len(value), name)
        for (name, value), pattern in self._weak.items():
            for start in _places(value, text):
                reach = max(0, start - len(name) - 20), start + len(value) + 2
                for match in pattern.finditer(text, *reach):
                    if match.start(match.lastindex or 0) == start:
                        yield SecretSpan(start, start + len(value), name)
        yield from self._long(text, plain)

    def starts(self) -> re.Pattern[str]:
        """Finds the first characters of any value."""
        starts = {*self._starts, *(value[:MIN_HELD_CHARACTERS] for _, value in self._weak)}
        return re.compile("|".join(map(re.escape, sorted(starts))) or "(?!)")

    def unfinished(self, text: str) -> int:
        """Where the start of a value ends the text, or else the text's length."""
        for start in range(max(0, len(text) - 512), len(text) - MIN_HELD_CHARACTERS + 1):
            for value in self._starts.get(text[start : start + MIN_HELD_CHARACTERS], ()):
                if len(value) > len(text) - start and value.startswith(text[start:]):
                    return start
        return len(text)

    def _hits(self, plain: bytes) -> Iterator[tuple[int, int]]:
        """The known words of a text, with their positions."""
        if not self._words or len(plain) < _PIECE:
            return
        padded = plain + bytes(-len(plain) % _BLOCK.size)
        for block in range(0, len(padded), _BLOCK.size):
            words = _BLOCK.unpack_from(padded, block)
            # One call settles most blocks, at a third of the cost of a loop in Python.
            if not self._words.keys().isdisjoint(words):
                hits = (pair for pair in enumerate(words) if pair[1] in self._words)
                yield from ((block + index * _STRIDE, word) for index, word in hits)

    def _long(self, text: str, plain: bytes) -> Iterator[SecretSpan]:
        seen: set[tuple[str, int]] = set()
        measured: dict[str, int] = {}  # by value, where its furthest piece so far ends
        for at, word in self._hits(plain):
            for value, offset, name in self._words[word]:
                origin = at - offset
                if (value, origin) in seen:
                    continue
                if origin >= 0 and text.startswith(value, origin):
                    seen.add((value, origin))
                    yield SecretSpan(origin, origin + len(value), name)
                    continue
                if name == PRIVATE_KEY:  # its certificate holds long pieces of it
                    continue
                if at + 2 * _PIECE < measured.get(value, 0):
                    continue  # measuring it again for each word would take quadratic time
                after = _common_prefix_length(text[at : origin + len(value)], value[offset:])
                before = _common_prefix_length(
                    text[max(0, origin) : at][::-1], value[:offset][::-1]
                )
                measured[value] = max(at + after, measured.get(value, 0))
                # A piece that is all words, such as a well-known prefix, gives nothing away.
                if before + after >= _PIECE and looks_random(text[at - before : at + after]):
                    yield SecretSpan(at - before, at + after, name)


def _common_prefix_length(first: str, second: str) -> int:
    """How many characters they start with in common."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (x, y) in pairs if x != y), min(len(first), len(second)))


def _places(value: str, text: str) -> Iterator[int]:
    start = text.find(value)
    while start >= 0:
        yield start
        start = text.find(value, start + len(value))
