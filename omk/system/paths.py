"""Turns the paths that people and models type into real ones."""

import os
import re
import unicodedata
from pathlib import Path

_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def resolve_path(text: str, cwd: Path) -> Path:
    """An absolute path. Links are not followed, and the file need not exist.

    A leading `@` is dropped and odd spaces become plain, unless the name really has them.
    """
    if text.startswith("@") and not os.path.lexists(cwd / text.partition("/")[0]):
        text = text[1:]
    text = os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for `~$draft.docx`)
    plain = _ODD_SPACES.sub(" ", text)
    if plain != text and os.path.lexists(cwd / text):
        return cwd / text
    return cwd / plain


def find_path(text: str, cwd: Path) -> Path:
    """Like `resolve_path`, but a missing file is also tried as macOS would have named it."""
    path = resolve_path(text, cwd)
    if os.path.lexists(path):
        return path
    for spaced in (path.name, re.sub(r" (?=[AP]M\b)", "\u202f", path.name)):
        for quoted in (spaced, spaced.replace("'", "\u2019")):
            for name in (quoted, unicodedata.normalize("NFD", quoted)):
                if os.path.lexists(path.parent / name):
                    return path.parent / name
    return path
