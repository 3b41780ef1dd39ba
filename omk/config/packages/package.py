"""A package as the settings name it, and the resources that it has on disk."""

import os
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from omk.config import paths
from omk.config.files.jsonfile import convert, read_json
from omk.config.packages.contents import TABLE_KEYS, PackageContents
from omk.config.packages.manifest import requirements
from omk.config.packages.parts import OPTION_PREFIX, PackagePart
from omk.config.packages.plugins.layout import CATALOGUE, PluginLayout
from omk.config.packages.plugins.offer import options_in_claude_code
from omk.config.packages.spec import PackageSpec, without_password
from omk.config.packages.variables import option_variables
from omk.config.resources.filters import allows
from omk.config.resources.source import (
    KINDS,
    SELF_STARTING_KINDS,
    Diagnostic,
    Kind,
    Scope,
    Source,
)
from omk.config.settings.definitions import PackageEntry
from omk.errors import OmkError
from omk.system.text import one_line

RECORD_NAME = ".omk.json"


class Progress(Struct):
    """Callbacks that report on an installation."""

    step: Callable[[str], None] = lambda text: None
    """Gets each thing that is begun."""
    detail: Callable[[str], None] = lambda text: None
    """Gets the latest line of the program that does it."""


class InstallRecord(Struct, omit_defaults=True):
    """What was asked for when a package was fetched, and the version or commit that came."""

    wanted: str = ""
    version: str = ""
    reviewed: bool = False
    """Whether its hooks and servers were shown. The first release read no such parts."""
    entry: dict[str, Any] | None = None
    """For a marketplace's plug-in, its entry there."""
    digest: str = ""
    """For such a plug-in, the checksum of its files as they were copied."""


class Package:
    """One entry of `packages`: where its files are, and which resources they hold.

    `folder` stands in for its own while a new version waits to be installed.
    """

    def __init__(
        self,
        entry: PackageEntry,
        spec: PackageSpec,
        scope: Scope,
        base: Path,
        folder: Path | None = None,
    ) -> None:
        self.entry = entry
        self.spec = spec
        self.scope = scope
        self.base = base
        self.label = "Claude Code" if spec.kind == "claude" else without_password(entry.source)
        self.wanted = spec.pin or ""
        self.dependencies = spec.dependencies(base)
        self.problems: list[Diagnostic] = []
        """What has gone wrong in the kinds that have been asked for."""
        if entry.plugin:
            self.label = f"{entry.plugin} from {self.label}"
            self.folder = folder or base / "plugins" / spec.folder_name(entry.plugin)
        else:
            self.folder = folder or spec.folder(base)
        self.is_clone = spec.kind == "git" and not entry.plugin
        self.is_in_place = spec.kind == "local" and not entry.plugin
        """Whether its files are the user's own, and not a copy that omk has made."""
        self.record_file = self.folder / (".git/omk.json" if self.is_clone else RECORD_NAME)

    def at(self, folder: Path) -> "Package":
        """The same entry, read afresh from `folder`."""
        return Package(self.entry, self.spec, self.scope, self.base, folder)

    @property
    def identity(self) -> tuple[str, str, str | None]:
        """The same for every version of it."""
        return self.spec.kind, self.spec.name, self.entry.plugin

    @property
    def installed(self) -> bool:
        return os.path.exists(self.folder)  # noqa: PTH110

    @cached_property
    def record(self) -> InstallRecord | None:
        if self.is_in_place:
            return None
        try:
            data = read_json(self.record_file)
            return convert(data, InstallRecord, self.record_file) if data else None
        except OmkError:
            return None

    @property
    def stale(self) -> bool:
        """Whether it must be fetched: it is absent, or its pin has changed."""
        if self.is_in_place:
            return False
        if self.scope == "temporary" and self.awaits_review:  # `omk update` does not reach it
            return True
        return not self.installed or (self.record is not None and self.record.wanted != self.wanted)

    @property
    def awaits_review(self) -> bool:
        """Whether it was downloaded without the user seeing the hooks and servers that it has."""
        if self.is_in_place or not self.installed or (self.record and self.record.reviewed):
            return False
        return any(self._contents.files(kind) for kind in SELF_STARTING_KINDS)

    @property
    def takes_libraries(self) -> bool:
        """Whether omk installs its Python libraries. A plug-in's scripts see to their own."""
        if self.spec.kind not in ("git", "local") or self.entry.plugin:
            return False
        return self.layout is None or bool(self._contents.files("extensions"))

    @property
    def lacks_libraries(self) -> bool:
        if not self.takes_libraries or self.dependencies.is_dir():
            return False
        try:
            return bool(requirements(self.folder))
        except OmkError:
            return False

    @property
    def layout(self) -> PluginLayout | None:
        """None unless it is a Claude Code plug-in."""
        return self._contents.layout

    @property
    def plugin_name(self) -> str | None:
        return self.layout.name if self.layout else None

    @property
    def name(self) -> str:
        """What the user calls it."""
        return self.entry.plugin or self.plugin_name or self.spec.short_name

    @property
    def data_folder(self) -> Path:
        """Where its programs keep what must outlast an update."""
        name = self.entry.plugin or self.spec.short_name
        return paths.agent_dir() / "plugin-data" / self.spec.folder_name(name)

    def require_readable(self) -> None:
        """Raises OmkError if it is absent, or its manifest is broken."""
        if not self._contents.is_readable:
            raise OmkError(self.problems[-1].message)

    def sources(self, kind: Kind) -> list[Source]:
        """Its files of one kind, also those that a filter switches off."""
        files = self._contents.files(kind)
        if not files or (kind in SELF_STARTING_KINDS and self.awaits_review):
            return []
        if self.scope == "temporary" and self.folder.is_file():
            return [Source(file, "cli", "temporary", "top-level") for file in files]
        patterns = getattr(self.entry, kind)
        has_libraries = kind == "extensions" and self.dependencies.is_dir()
        return [
            Source(
                file,
                without_password(self.entry.source),
                self.scope,
                "package",
                base_dir=self.folder,
                dependencies=self.dependencies if has_libraries else None,
                entry_point=self._contents.entry_points.get(file),
                enabled=patterns != [] and allows(patterns or (), file, self.folder),
                plugin=self.plugin_name,
                variables=self._public_variables,
            )
            for file in files
        ]

    def parts(self, kind: Kind) -> list[PackagePart]:
        """Those of one kind that are switched on, for the extension that reads them."""
        files = [source.path for source in self.sources(kind) if source.enabled]
        if not files:
            return []
        part = partial(PackagePart, kind=kind, plugin=self.plugin_name, scope=self.scope)
        if kind not in TABLE_KEYS:
            return [part(path=file, variables=self._public_variables) for file in files]
        return [
            part(path=file, value=table, variables=self._variables)
            for file in files
            for table in self._contents.tables(kind, file)
        ]

    def left_out(self) -> list[str]:
        """A sentence for each thing of it that omk does not load, beyond `problems`."""
        found = []
        if self.awaits_review:
            found.append(
                f"The hooks and servers of {self.label} stay off until `omk update {self.name}` "
                "has shown you what they run."
            )
        if self.layout:
            found += self.layout.unsupported()
            for key, option in self.layout.options.items():
                if OPTION_PREFIX + key not in self._variables:
                    found.append(
                        f'{self.name} needs the option "{key}" ({one_line(option.description)}). '
                        f'Give it under "options" in its entry of "packages".'
                    )
        elif self.scope == "temporary" and (self.folder / CATALOGUE).is_file():
            found.append(f"{self.label} is a marketplace. Give -e the folder of one plug-in.")
        for key in self.entry.options.keys() - (self.layout.options if self.layout else {}):
            found.append(f'{self.name} has no option "{key}". Remove it from its entry.')
        return found

    @cached_property
    def _variables(self) -> dict[str, str]:
        folders = {"CLAUDE_PLUGIN_ROOT": self.folder, "CLAUDE_PLUGIN_DATA": self.data_folder}
        given = self.entry.options
        if self.spec.kind == "claude" and self.scope == "user" and self._sensitive:
            theirs = options_in_claude_code(self.name)
            given = {key: theirs[key] for key in self._sensitive & theirs.keys()} | given
        options = option_variables(
            self.layout.options if self.layout else {},
            given,
            may_read_environment=self.scope != "project",
        )
        return {name: str(folder) for name, folder in folders.items()} | options

    @cached_property
    def _public_variables(self) -> dict[str, str]:
        """Those that may stand in a text for the model."""
        sensitive = {OPTION_PREFIX + key for key in self._sensitive}
        return {name: value for name, value in self._variables.items() if name not in sensitive}

    @cached_property
    def _sensitive(self) -> set[str]:
        return self.layout.sensitive_options if self.layout else set()

    @cached_property
    def secrets(self) -> list[str]:
        """The values of its sensitive options."""
        values = (self._variables.get(OPTION_PREFIX + key) for key in self._sensitive)
        return [x for x in values if x]

    @cached_property
    def _contents(self) -> PackageContents:
        try:
            contents = self._read()
        except OmkError as error:
            self.problems.append(Diagnostic("error", str(error), self.folder))
            return PackageContents(self.problems)
        # `omk install` refuses an empty package, but nothing has looked at what -e names.
        if self.scope == "temporary" and not any(map(contents.files, KINDS)):
            explained = self.problems or contents.layout or (self.folder / CATALOGUE).is_file()
            if not explained:
                message = f"{self.label} holds nothing that omk can load. Correct or remove -e."
                self.problems.append(Diagnostic("warning", message, self.folder))
        return contents

    def _read(self) -> PackageContents:
        root = self.folder
        if not self.installed:
            raise OmkError(self._absence())
        if self.entry.plugin:
            entry = self.record.entry if self.record else None
            layout = PluginLayout(root, self.entry.plugin, entry, self.record_file)
            return PackageContents(self.problems, layout=layout)
        if self.spec.kind == "pypi":
            return PackageContents.of_distribution(root, self.spec.name, self.problems)
        return PackageContents.of_folder(
            root, self.spec.short_name, self.problems, downloaded=not self.is_in_place
        )

    def _absence(self) -> str:
        local = self.is_in_place
        shown = paths.short_path(self.folder)
        if self.scope == "temporary":
            problem = f"{shown} does not exist" if local else f"{self.label} was not fetched"
            return f"{problem}. Correct or remove it (--extension)."
        if local:
            flag = "-l " if self.scope == "project" else ""
            return f"{shown} does not exist. Restore it, or run `omk remove {flag}{shown}`."
        return f"The package {self.label} is not installed. Run `omk update`."
