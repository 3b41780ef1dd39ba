"""Merges the settings files that apply to a project, and saves changes to them."""

import math
import os
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from omk.config import paths
from omk.config.files.jsonfile import convert, read_json, update_json
from omk.config.settings.definitions import BudgetSettings, Settings, is_variable
from omk.config.settings.layer import SettingsLayer, merge, put, respell
from omk.config.writable import avoid_writable_folders
from omk.errors import OmkError
from omk.system.notifier import Notifier
from omk.system.repository import find_project
from omk.system.wording import LIKELY_TYPO, closest, did_you_mean

T = TypeVar("T")


class SettingsStore:
    """The merged settings: overrides beat a trusted project's files, which beat the user's.

    Keys are spelled as in the files, with dots for nesting: `compaction.reserveTokens`.
    """

    current: Settings
    user: SettingsLayer[Settings]
    projects: list[SettingsLayer[Settings]]
    """Those of each trusted folder, from the project's root down to the working folder."""

    def __init__(
        self, cwd: Path, trusted: bool, overrides: Mapping[str, Any] | None = None
    ) -> None:
        self.cwd = cwd
        self.paths = find_project(cwd)
        avoid_writable_folders(cwd)
        self.trusted_folders = self.paths.folders if trusted else []
        self.claimed: set[str] = set()
        """The keys that extensions have asked for."""
        self.changed = Notifier[()]()
        self.overrides: dict[str, Any] = {}
        for key, value in (overrides or {}).items():
            put(self.overrides, key, _checked(key, value))
        self.reload()

    @property
    def trusted(self) -> bool:
        """Whether the working folder is. The folders above it may not be."""
        return self.paths.cwd in self.trusted_folders

    @property
    def layers(self) -> list[SettingsLayer[Settings]]:
        """The weakest first."""
        return [self.user, *self.projects]

    @property
    def project(self) -> SettingsLayer[Settings]:
        """Where a project's setting is saved: this checkout's nearest file, or one at its top."""
        return self._read(paths.project_dir(self.paths.nearest(".omk/settings.json")), self.trusted)

    @property
    def warnings(self) -> list[str]:
        """What was wrong in the files, and so left out."""
        layers = (*self.layers, *self._budgets)
        return [x for y in layers for x in y.warnings if y.guesses.get(x) not in self.claimed]

    def mistyped(self) -> list[str]:
        """Keys that nothing reads, but that look like one that an extension has asked for."""
        unread = [
            (layer, key)
            for layer in self.layers
            for key in layer.unknown
            if not respell(key, list(self.claimed))
        ]
        return [
            f'{paths.short_path(layer.path)}: nothing reads "{key}". '
            + did_you_mean(near, quoted=True)
            for layer, key in unread
            if (near := closest(key, self.claimed, LIKELY_TYPO))
        ]

    def unread_overrides(self) -> list[str]:
        """What is wrong with those keys of `--set` that neither omk nor an extension reads."""
        own = {key: value for key, value in self.overrides.items() if key not in self.claimed}
        layer = SettingsLayer(Settings, Path("--set"), own)
        misspelt = own.keys() - layer.data.keys()
        unread = [f'--set: nothing reads "{key}".' for key in (*layer.unknown, *misspelt)]
        return [*layer.warnings, *unread]

    @property
    def broken(self) -> list[str]:
        """Those of the warnings that say that a whole file could not be read."""
        return [x.warnings[0] for x in self.layers if x.broken]

    def reload(self) -> None:
        self.user = self._read(paths.agent_dir(), True)
        folders = [x for x in self.paths.folders if paths.project_dir(x) != paths.agent_dir()]
        trusted = [x for x in folders if x in self.trusted_folders]
        self.projects = [self._read(x, True) for folder in trusted for x in _own_folders(folder)]
        self._variables = self._read_variables()
        self._budgets = [_untrusted_budget(x) for x in folders if x not in trusted]
        for layer in self.projects:
            if layer.data.pop("defaultProjectTrust", None):
                layer.warn('"defaultProjectTrust" counts only in your own settings. Remove it.')
            _anchor_paths(layer)
        self._combine()

    def trust(self, folders: Iterable[Path] | None = None) -> None:
        """From now on read the files of just these of the project's folders, or of all."""
        self.trusted_folders = list(self.paths.folders if folders is None else folders)
        self.reload()

    def override(self, key: str, value: object) -> None:
        """Change a setting for this process only. None gives it back to the files."""
        put(self.overrides, key, _checked(key, value))
        self._combine()

    def save(self, key: str, value: object) -> None:
        """Change a setting now and in the user's file. None removes it.

        If the file cannot be saved, OmkError is raised and the change lasts for this process.
        """
        value = _checked(key, value)
        self.override(key, value)
        update_json(self.user.path, lambda data: put(data, key, value))
        self.user = self._read(paths.agent_dir(), True)
        if not any(key.partition(".")[0] in x.data for x in self.projects):
            put(self.overrides, key, None)
        self._combine()

    def section(self, name: str, type: type[T]) -> T:
        """An extension's own top-level key as a `type`. A missing key reads as `{}`."""
        self.claimed.add(name)
        holders = [x.path for x in self.layers if name in x.data]
        where = " with ".join(map(paths.short_path, holders or [self.user.path]))
        return convert(self._merged.get(name, {}), type, where, name)

    def _read(self, folder: Path, wanted: bool) -> SettingsLayer[Settings]:
        path = folder / "settings.json"
        try:
            return SettingsLayer(Settings, path, read_json(path) if wanted else {})
        except OmkError as error:
            layer = SettingsLayer(Settings, path, {})
            layer.broken = True
            layer.warnings.append(str(error))
            return layer

    def _read_variables(self) -> dict[str, Any]:
        """The `env` of Claude Code's files and omk's. Of one folder's files, omk's wins."""
        found = _claude_variables(paths.claude_dir() / "settings.json")
        found |= self.user.data.get("env", {})
        for folder in (x for x in self.paths.folders if x in self.trusted_folders):
            for path in paths.claude_settings(folder):
                found |= _claude_variables(path)
            for layer in (x for x in self.projects if x.path.parents[1] == folder):
                found |= layer.data.get("env", {})
        return found

    def _combine(self) -> None:
        files = reduce(merge, (x.data for x in self.layers))
        if self._variables:
            files = files | {"env": self._variables}
        for layer in self._budgets:
            files = merge(files, {"budget": _stricter_limits(layer, files.get("budget", {}))})
        self._merged = merge(files, self.overrides)
        self.current = convert(self._merged, Settings, "settings")
        self.changed.notify()


def _own_folders(folder: Path) -> list[Path]:
    """The weaker first."""
    if folder != Path.home() and os.path.isdir(paths.pi_dir(folder)):  # noqa: PTH112
        return [paths.pi_dir(folder), paths.project_dir(folder)]
    return [paths.project_dir(folder)]


def _claude_variables(path: Path) -> dict[str, Any]:
    try:
        given = next((v for k, v in read_json(path).items() if respell(k, ["env"])), None)
    except OmkError:  # the review of the set-up names the file
        return {}
    if not isinstance(given, dict):
        return {}
    return {name: value for name, value in given.items() if is_variable(name, value)}


def _anchor_paths(layer: SettingsLayer[Settings]) -> None:
    """A project's relative paths mean the same from every subfolder."""
    folder, own = layer.path.parents[1], layer.settings
    if own.session_dir:
        layer.data["sessionDir"] = str(paths.absolute(own.session_dir, folder))
    if own.shell_path and "/" in own.shell_path:
        layer.data["shellPath"] = str(paths.absolute(own.shell_path, folder))


def _untrusted_budget(folder: Path) -> SettingsLayer[Settings]:
    """The one key of an untrusted folder's file that can only restrict."""
    path = paths.project_dir(folder) / "settings.json"
    try:
        data = read_json(path)
    except OmkError:  # the trust question lists the file, and trusting it reports the fault
        data = {}
    return SettingsLayer(Settings, path, {k: v for k, v in data.items() if respell(k, ["budget"])})


def _stricter_limits(layer: SettingsLayer[Settings], standing: dict[str, Any]) -> dict[str, Any]:
    limits = msgspec.to_builtins(BudgetSettings()) | standing
    known = (
        x
        for x in layer.data.get("budget", {}).items()
        if x[0] in BudgetSettings.__struct_encode_fields__
    )
    # None and 0 both stand for no limit.
    return {key: value for key, value in known if 0 < value < (limits.get(key) or math.inf)}


def _checked(key: str, value: object) -> Any:
    """`value` as plain JSON data. Raises OmkError if `key` does not allow it."""
    plain = msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))
    trial: dict[str, Any] = {}
    put(trial, key, plain)
    convert(trial, Settings, "Settings")
    return plain
