"""Paths as links. A link is a word in a run's style, so it survives wrapping and clipping."""

import os
import socket
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes, urlsplit

from omk.api.agents import Agent
from omk.system.patterns import lazy_pattern
from omk.view.text.rows import Run, cells, restyle
from omk.view.theme import LINK

AGENT_LINK = f"underline {LINK}"
"""The style of the words that open their item's sub-agent. The terminal is given no address."""
_MAX_ADDRESS = 2000
"""Terminals drop longer ones."""
_PATH = lazy_pattern(r"(?<![^\s\"'(\[])([\w./@+-]{3,200})(?::(\d{1,9}))?")
_NAMES_PATHS = frozenset({"mdCode", "toolOutput"})


class FileLink(NamedTuple):
    """Where a link leads."""

    path: Path
    line: int


class SavedAgent(NamedTuple):
    """A sub-agent of which only the saved conversation is left."""

    name: str
    file: Path


LinkTarget = FileLink | Agent | SavedAgent


def link_style(path: Path, line: int = 1) -> str:
    """All but letters, digits and `/_.-~` is percent-encoded, so no name can end the escape."""
    try:
        address = f"file://{_host()}{quote_from_bytes(os.fsencode(path))}"
    except UnicodeError:  # a model can write what no file is called
        return ""
    return f"underline {LINK}{address}#{line}" if len(address) <= _MAX_ADDRESS else ""


def resolved(path: str, cwd: Path) -> Path:
    home = Path.home() if path.startswith("~/") else None
    return home / path[2:] if home else cwd / path


def with_path_links(runs: Sequence[Run], cwd: Path) -> Sequence[Run]:
    """`runs`, with links on the project's files that code spans and tools' output name."""
    linked = runs
    offset = 0
    for text, style in runs:
        if ("." in text or "/" in text) and not _NAMES_PATHS.isdisjoint(style.split()):
            for found in _PATH.finditer(text):
                name = found[1].rstrip(".")
                if path := _project_file(name, cwd):
                    start = offset + found.start()
                    link = link_style(path, int(found[2] or 1))
                    linked = restyle(linked, start, start + len(name), link)
        offset += len(text)
    return linked


def style_at(runs: Sequence[Run], cell: int) -> str:
    for text, style in runs:
        if 0 <= cell < cells(text):
            return style
        cell -= cells(text)
    return ""


def file_link(style: str) -> FileLink | None:
    """The reverse of `link_style`."""
    _, _, rest = style.partition(f"{LINK}file:")
    if not rest:
        return None
    address = urlsplit(rest.split()[0])
    return FileLink(Path(os.fsdecode(unquote_to_bytes(address.path))), int(address.fragment))


def _project_file(name: str, cwd: Path) -> Path | None:
    """Only the project is looked at: elsewhere, even a look may mount a network drive."""
    if not ("." in name or "/" in name) or ".." in name:
        return None
    path = cwd / name
    return path if path.is_relative_to(cwd) and os.path.isfile(path) else None  # noqa: PTH113


@cache
def _host() -> str:
    """With it, a terminal can tell that a link seen over SSH is not to one of its own files."""
    return quote_from_bytes(os.fsencode(socket.gethostname()), safe="")
