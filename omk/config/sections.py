"""One key of every settings file that has it, for features whose files add up rather than merge."""

import re
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from omk.config import paths
from omk.config.jsonfile import MAX_BYTES, parse
from omk.config.settings import SettingsStore
from omk.config.settings_layer import respell
from omk.config.textfile import read_text
from omk.errors import OmkError

Scope = Literal["user", "project", "program"]


class SettingsSection(Struct):
    path: Path
    scope: Scope
    """`program` is what an embedding program passed. Its path is the project's folder."""
    value: Any = None
    problem: str | None = None
    """Why a file that may hold the key cannot be read. `value` is None then."""

    @property
    def source(self) -> str:
        """The file, for display."""
        return "the program's settings" if self.scope == "program" else paths.short_path(self.path)


def read_sections(store: SettingsStore, key: str) -> list[SettingsSection]:
    """Claude Code's files and omk's, the weakest first. A project's wait for trust."""
    store.claimed.add(key)
    files: dict[Path, Scope] = {
        Path.home() / ".claude" / "settings.json": "user",
        store.user.path: "user",
    }
    if store.trusted:
        for path in _project_files(store.cwd):
            files.setdefault(path, "project")
    found = [x for path, scope in files.items() for x in _read(path, scope, key)]
    if (given := store.overrides.get(key)) is not None:
        found.append(SettingsSection(store.cwd, "program", given))
    return found


def _read(path: Path, scope: Scope, key: str) -> list[SettingsSection]:
    try:
        text = read_text(path, MAX_BYTES) or ""
        if key.lower() not in re.sub("[_-]", "", text.lower()):
            return []
        data = parse(text, path)
    except OmkError as error:
        return [SettingsSection(path, scope, problem=str(error))]
    held = (value for name, value in data.items() if respell(name, [key]))
    return [SettingsSection(path, scope, value) for value in held if value is not None]


def guards_above(cwd: Path) -> list[Path]:
    """The files at the root of a repository whose rules and hooks a start below it misses."""
    root = paths.repository_root(cwd)
    if root is None or root in (cwd, Path.home()):
        return []
    keys = ("permissions", "hooks", "sandbox")
    return [x for x in _project_files(root) if any(_read(x, "project", k) for k in keys)]


def _project_files(folder: Path) -> list[Path]:
    claude = folder / ".claude"
    own = paths.project_dir(folder) / "settings.json"
    return [claude / "settings.json", claude / "settings.local.json", own]
