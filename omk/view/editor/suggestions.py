"""What could be completed at the cursor, and with what: commands, arguments, files and paths."""

import os
import re
from collections.abc import Sequence
from heapq import nsmallest
from pathlib import Path
from typing import Literal, NamedTuple

from omk.api.command import Command
from omk.api.ui import Choice, plain
from omk.config.paths import absolute
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line
from omk.view.text import fuzzy

Kind = Literal["command", "argument", "file", "path", "history"]

MAX_ENTRIES = 500
_LOOK_BACK = 1024
_COMMAND = lazy_pattern(r"/([^\s/]*)(?: +([^\n]*))?")
_MENTION = lazy_pattern(r'(?<![^\s(])@(?:"([^"\n]*)|([^\s"]*))\Z')
_PATH = lazy_pattern(r"""(?:\\.|[^\s\\"'`=(<>|;&])*+""")
_SPECIAL = lazy_pattern(r"""[\s\\"'`=()<>|;&$*?!#\[\]{}]""")


class CompletionRequest(NamedTuple):
    """The text that is to be completed, and what kind of thing it names."""

    kind: Kind
    start: int
    """Where the text begins that a suggestion replaces. It ends at the cursor."""
    query: str
    command: str = ""


class Suggestion(NamedTuple):
    """One row of the completion menu."""

    text: str
    """What is inserted."""
    label: str
    detail: str = ""
    hint: str = ""
    """Follows the label: the arguments of a command."""
    whole: bool = True
    """False where more has to follow: a folder, or a command that needs an argument."""


def request_at(text: str, cursor: int) -> CompletionRequest | None:
    """What typing has asked for. Paths are completed only on demand: see `path_request`."""
    if text.startswith("!"):
        return None
    if match := _MENTION.search(text, max(cursor - _LOOK_BACK, 0), cursor):
        return CompletionRequest("file", match.start(), match[1] or match[2] or "")
    if cursor > _LOOK_BACK or text[cursor : cursor + 1].strip():
        return None
    if match := _COMMAND.fullmatch(text, 0, cursor):
        if match[2] is None:
            return CompletionRequest("command", 0, match[1])
        return CompletionRequest("argument", match.start(2), match[2], match[1])
    return None


def path_request(text: str, cursor: int) -> CompletionRequest:
    first = max(cursor - _LOOK_BACK, len(text) - len(text.lstrip("!")))
    words = _PATH.finditer(text, min(first, cursor), cursor)
    start = next(word.start() for word in words if word.end() == cursor)
    return CompletionRequest("path", start, re.sub(r"\\(.)", r"\1", text[start:cursor]))


def commands(query: str, known: Sequence[Command]) -> list[Suggestion]:
    known = sorted(known, key=lambda command: (command.source == "skill", command.name))
    return [
        Suggestion(
            f"/{command.name} ",
            f"/{one_line(command.name)}",
            one_line(command.description[:300]),
            one_line(command.hint),
            not command.hint.startswith("<"),
        )
        for command in fuzzy.rank(query, known, lambda command: command.name)
    ]


def arguments(query: str, command: Command) -> list[Suggestion]:
    offered = command.complete(query) if command.complete else ()
    choices = [x if isinstance(x, Choice) else Choice(x, x) for x in offered]
    ranked = fuzzy.rank(query, choices, lambda x: f"{x.value} {x.keywords}".strip())
    return [
        Suggestion(one_line(x.value), one_line(plain(x.label)), one_line(plain(x.detail)))
        for x in ranked[:MAX_ENTRIES]
    ]


def mention(path: str) -> Suggestion:
    """An open quote is left on a folder, so that completion can go on inside it."""
    folder = path.endswith("/")
    text = f'@"{path}' + ("" if folder else '"') if " " in path else f"@{path}"
    return Suggestion(text if folder else f"{text} ", path, whole=not folder)


def bare_path(path: str) -> Suggestion:
    folder = path.endswith("/")
    text = _SPECIAL.sub(r"\\\g<0>", path)
    return Suggestion(text if folder else f"{text} ", path, whole=not folder)


def folder_entries(query: str, cwd: Path) -> list[str]:
    """The paths that begin as `query` does, ignoring case only if none does exactly. Blocks."""
    if query in ("~", ".."):
        return [f"{query}/"]
    folder, slash, start = query.rpartition("/")
    folder += slash
    try:
        with os.scandir(absolute(folder, cwd)) as scan:
            names = [
                # Unlike the other ways to ask, os.path.isdir never raises.
                f"{entry.name}/" if os.path.isdir(entry) else entry.name  # noqa: PTH112
                for entry in scan
                if entry.name.lower().startswith(start.lower())
                and entry.name.isprintable()
                and (start or not entry.name.startswith("."))
            ]
    except OSError:
        return []
    names = [name for name in names if name.startswith(start)] or names
    return [folder + name for name in nsmallest(MAX_ENTRIES, names, key=str.lower)]
