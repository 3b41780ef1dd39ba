"""Sums up what decides a server's lists: its entry, its program and its credentials."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from omk.api import agent_dir, digest_key

from ..config.variables import ExpandedEntry

_OF_THE_TERMINAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|COLOR\w+|WINDOW(ID)?|STY|GPG_TTY|SSH_(TTY|CLIENT|CONNECTION)"
    r"|TERM|(TERM|TMUX|ZELLIJ|KITTY|WEZTERM|ITERM|ALACRITTY|KONSOLE|GNOME_TERMINAL|WT)(_\w+)?"
    r"|(XDG|STARSHIP|ATUIN)_SESSION\w*|OMK_(SHELL|SESSION)_\w+"
)
"""Variables that differ between two shells of one user, and tell a server nothing."""
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".php", ".sh")
_RUNS_OTHER_CODE = frozenset({"-m", "-c", "-e", "run", "exec", "start"})
_NOT_SOURCES = ("node_modules", "__pycache__", "venv")
_MAX_ENTRIES = 500


class _UnseenCode(Exception):
    """A change to the server's code would go unnoticed."""


def fingerprint(expanded: ExpandedEntry, cwd: Path) -> str | None:
    """A keyed hash, which confirms no guess at a secret. None if a change could not be seen."""
    entry = expanded.entry
    if entry.headers_helper:  # only running it would tell the credentials
        return None
    changed = os.environ | expanded.environment()
    env = {k: v for k, v in changed.items() if v is not None and not _OF_THE_TERMINAL.fullmatch(k)}
    try:
        if entry.type == "stdio":
            files = list(_program_files(expanded, cwd, env.get("PATH", os.defpath)))
        else:
            files = list(_files_under(str(agent_dir() / "mcp-auth"), ""))
        facts = [
            *(entry.type, entry.command, entry.args, entry.cwd, str(entry.base), entry.url),
            *(entry.headers, entry.oauth, sorted(entry.features), entry.env, sorted(env.items())),
            [_version(path) for path in sorted(set(files))],
        ]
        return hashlib.blake2b(msgspec.json.encode(facts), key=digest_key()).hexdigest()
    except (_UnseenCode, OSError, ValueError):
        return None


def _program_files(expanded: ExpandedEntry, cwd: Path, search: str) -> Iterator[str]:
    """The program, the files that its entry names, and the sources beside each script."""
    entry = expanded.entry
    folder = expanded.folder(cwd)

    def file_named(word: str) -> str | None:
        path = folder / os.path.expanduser(word)  # noqa: PTH111
        return os.path.realpath(path) if os.path.isfile(path) else None  # noqa: PTH113

    places = [""] if "/" in entry.command else [f"{x or '.'}/" for x in search.split(os.pathsep)]
    found = (file_named(place + entry.command) for place in places)
    program = next((path for path in found if path and os.access(path, os.X_OK)), None)
    if program is None:
        raise _UnseenCode
    words = [*entry.args, *(x.partition("=")[2] for x in entry.args), *entry.env.values()]
    named = [path for word in words if (path := file_named(word))]
    if _RUNS_OTHER_CODE.intersection(entry.args) and not any(x.endswith(_SCRIPTS) for x in named):
        raise _UnseenCode
    for file in map(Path, (program, *named)):
        yield str(file)
        if file.suffix in _SCRIPTS:
            yield from _files_under(str(file.parent), file.suffix)


def _files_under(top: str, suffix: str) -> Iterator[str]:
    entries = 0
    for folder, folders, names in os.walk(top):
        entries += len(folders) + len(names)
        if entries > _MAX_ENTRIES:
            raise _UnseenCode
        folders[:] = [x for x in folders if not x.startswith(".") and x not in _NOT_SOURCES]
        yield from (f"{folder}/{name}" for name in names if name.endswith(suffix))


def _version(path: str) -> tuple[str, int, int, int]:
    # npm gives every file the same mtime, but cannot set its ctime.
    status = Path(path).stat()
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
