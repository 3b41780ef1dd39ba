"""Turns the paths that people and models type into real ones."""

import os
import unicodedata
from pathlib import Path

from omk.system.patterns import lazy_pattern

_ODD_SPACES = lazy_pattern("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def relative_name(path: Path, folder: Path) -> str | None:
    """What `relative_to` gives as text, in a tenth of the time. None outside the folder."""
    text, start = str(path), str(folder).rstrip("/") + "/"
    if text.startswith(start):
        return text[len(start) :] or "."
    return "." if text == start[:-1] else None


def resolve_path(text: str, cwd: Path) -> Path:
    """An absolute path. Links are not followed, and the file need not exist.

    A name that is not there stands for the one that only looks the same, with other quotes, spaces
    or composed accents. A leading `@` is dropped, unless the name really has it.
    """
    if text.startswith("@") and not os.path.lexists(cwd / text.partition("/")[0]):
        text = text[1:]
    path = cwd / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for `~$a.docx`)
    if os.path.lexists(path):
        return path
    found = cwd if path.is_relative_to(cwd) else Path(path.anchor)
    parts = path.relative_to(found).parts
    for index, part in enumerate(parts):
        if (name := _name_on_disk(found, part)) is None:
            return found / _ODD_SPACES.sub(" ", "/".join(parts[index:]))
        found /= name
    return found


def _name_on_disk(folder: Path, name: str) -> str | None:
    if os.path.lexists(folder / name):
        return name
    if name.isascii() and set(name).isdisjoint("'\" "):
        return None
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except (OSError, ValueError):
        return None
    wanted = folded_name(name)
    alike = [other for other in names if folded_name(other) == wanted]
    return alike[0] if len(alike) == 1 else None


def folded_name(name: str) -> str:
    """The same for all names that differ only in kinds of quote or space, or composed accents."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", _ODD_SPACES.sub(" ", name).translate(_QUOTES))
