"""Lists where each kind of resource is, strongest first, without opening any of them."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from omk.config import entry_points, paths
from omk.config.filters import allows, is_pattern
from omk.config.scan import files_of
from omk.config.settings import Settings, SettingsStore
from omk.config.settings_layer import Layer
from omk.config.source import Diagnostic, Kind, ResourceOptions, Scope, Source
from omk.config.trust import shared_skill_folders
from omk.errors import OmkError

if TYPE_CHECKING:
    from omk.config.packages.package import Package

_FLAGS = {"skills": "--skill", "prompts": "--prompt-template", "themes": "--theme"}
_CLAUDE = {"skills": ".claude/skills", "prompts": ".claude/commands"}


class Locator:
    def __init__(self, cwd: Path, store: SettingsStore, options: ResourceOptions) -> None:
        self._cwd, self._store, self._options = cwd, store, options
        self.problems: list[Diagnostic] = []

    def find(self, kind: Kind) -> list[Source]:
        """Each file once, also those that are switched off."""
        found: dict[Path, Source] = {}
        try:
            for source in self._candidates(kind):
                found.setdefault(source.path, source)
        except OmkError as error:
            self.problems.append(Diagnostic("error", str(error), kind=kind))
        return list(found.values())

    def installed_extensions(self) -> list[Source]:
        """The entry points of distributions in omk's own environment."""
        if self._options.no_extensions:
            return []
        base, switches = paths.agent_dir(), _switches(self._store.user, "extensions")
        return [
            Source(
                path, "entry point", "user", "top-level", base, None, target,
                enabled=allows(switches, path, base),
            )
            for path, target in entry_points.installed(self._cwd)
        ]  # fmt: skip

    def _candidates(self, kind: Kind) -> Iterator[Source]:
        for package in self._tried:
            yield from package.sources(kind, self.problems)
        if not getattr(self._options, f"no_{kind}"):
            yield from self._standing(kind)
            for package in self._configured:
                yield from package.sources(kind, self.problems)
        for entry in getattr(self._options, kind) if kind in _FLAGS else ():
            for file in self._named(kind, paths.absolute(entry, self._cwd), _FLAGS[kind]):
                yield Source(file, "cli", "temporary", "top-level")

    def _standing(self, kind: Kind) -> Iterator[Source]:
        store, home = self._store, Path.home()
        claude = [_CLAUDE[kind]] if kind in _CLAUDE else []
        shared = kind == "skills"
        if store.trusted and store.project.path != store.user.path:
            folders = shared_skill_folders(self._cwd) if shared else []
            yield from self._listed(kind, "project")
            yield from self._folders(kind, "project", [store.project.path.parent / kind, *folders])
        yield from self._listed(kind, "user")
        others = [".agents/skills", *claude] if shared else claude
        folders = [paths.agent_dir() / kind, *(home / x for x in others)]
        yield from self._folders(kind, "user", folders)
        if store.trusted:  # in Claude Code, the user's own beat the project's
            yield from self._folders(kind, "project", [self._cwd / x for x in claude])

    def _listed(self, kind: Kind, scope: Scope) -> Iterator[Source]:
        layer = self._store.project if scope == "project" else self._store.user
        base, entries = layer.path.parent, getattr(layer.settings, kind)
        for entry in entries:
            if entry.startswith(("!", "+", "-")):
                continue
            targets = [paths.absolute(entry, base)]
            if is_pattern(entry) and not os.path.lexists(targets[0]):
                from omk.config.packages.manifest import expand

                targets = expand(entry, base) or targets
            for target in targets:
                for file in self._named(
                    kind, target, f'"{kind}" in {paths.short_path(layer.path)}'
                ):
                    enabled = allows(_switches(layer, kind), file, base)
                    yield Source(file, "local", scope, "top-level", base, enabled=enabled)

    def _folders(self, kind: Kind, scope: Scope, folders: list[Path]) -> Iterator[Source]:
        layer = self._store.project if scope == "project" else self._store.user
        base, switches = layer.path.parent, _switches(layer, kind)
        for folder in filter(os.path.isdir, folders):
            for file in files_of(kind, folder, self.problems):
                enabled = allows(switches, file, base)
                yield Source(file, "auto", scope, "top-level", base, enabled=enabled)

    def _named(self, kind: Kind, path: Path, named_by: str) -> list[Path]:
        if os.path.exists(path):  # noqa: PTH110
            return files_of(kind, path, self.problems)
        message = f"{paths.short_path(path)} does not exist. Correct or remove it ({named_by})."
        self.problems.append(Diagnostic("error", message, path, kind))
        return []

    @cached_property
    def _tried(self) -> list["Package"]:
        """What `-e` names. It may be a whole package, and so hold any kind of resource."""
        if not self._options.extensions:
            return []
        from omk.config.packages.package import tried_packages

        return tried_packages(self._cwd, self._options, self.problems)

    @cached_property
    def _configured(self) -> list["Package"]:
        if not (self._store.user.settings.packages or self._store.project.settings.packages):
            return []
        from omk.config.packages.package import active_packages

        return active_packages(self._store, self.problems)


def _switches(layer: Layer[Settings], kind: Kind) -> list[str]:
    return [x for x in getattr(layer.settings, kind) if x.startswith(("!", "+", "-"))]
