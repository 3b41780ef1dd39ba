"""The packages that a session loads, each read once."""

from pathlib import Path
from typing import TYPE_CHECKING

from omk.config.packages.parts import PackagePart
from omk.config.packages.plugins.offer import offer_text
from omk.config.resources.source import RUNNING_KINDS, Diagnostic, Kind, ResourceOptions
from omk.config.settings.store import SettingsStore

if TYPE_CHECKING:
    from omk.config.packages.package import Package
    from omk.config.packages.review import Reviewers


class PackageIndex:
    """The packages of the settings and of `-e`. They are read again when the settings are."""

    def __init__(self, cwd: Path, store: SettingsStore, options: ResourceOptions) -> None:
        self._cwd = cwd
        self._store = store
        self._options = options
        self._read_for: object = None
        self._given: list[Package] = []
        self._installed: list[Package] = []
        self._configured: list[Package] = []
        self._problems: list[Diagnostic] = []

    @property
    def given(self) -> list["Package"]:
        """What `-e` names. It may be a whole package, and so hold any kind of resource."""
        self._refresh()
        return self._given

    @property
    def configured(self) -> list["Package"]:
        """Those of the settings that are switched on, the strongest first."""
        self._refresh()
        return self._configured

    @property
    def problems(self) -> list[Diagnostic]:
        """What has gone wrong in the packages, as far as they have been read."""
        packages = [*self.given, *self.configured]
        return [*self._problems, *(x for package in packages for x in package.problems)]

    def secrets(self) -> list[str]:
        """The sensitive options of those that have been read."""
        return [x for package in self._configured for x in package.secrets]

    def parts(self, kind: Kind) -> list[PackagePart]:
        """Those that are switched on, the weakest first. `--no-extensions` stops all that run."""
        packages = list(self.given)
        if not (self._options.no_extensions and kind in RUNNING_KINDS):
            packages += self.configured
        return [part for package in reversed(packages) for part in package.parts(kind)]

    def unused(self, reviewers: "Reviewers | None" = None) -> list[str]:
        """What the packages hold and omk leaves out, and what only Claude Code has.

        With `reviewers` every file is read. Without, only what a glance at each folder shows.
        """
        packages = [*self.given, *self.configured]
        if reviewers is None or not packages:
            found = [text for package in packages for text in package.left_out()]
        else:
            from omk.config.packages.review import review_package

            found = [text for x in packages for text in review_package(x, reviewers).problems]
        offer = offer_text(self._store, {x.name for x in (*self._given, *self._installed)})
        return [offer, *found] if offer else found

    def forget(self) -> None:
        """Read them again when next asked, since their files have changed."""
        self._read_for = None

    def _refresh(self) -> None:
        layers = self._store.layers
        if layers == self._read_for:
            return
        self._read_for = layers
        self._given = []
        self._installed = []
        self._configured = []
        self._problems = []
        if not (self._options.extensions or any(x.settings.packages for x in layers)):
            return
        from omk.config.packages.configured import active_packages, command_line_packages

        self._given = command_line_packages(self._cwd, self._options, self._problems)
        tried = {x.plugin_name for x in self._given} - {None}
        self._installed = active_packages(self._store, self._problems)
        self._configured = [
            x for x in self._installed if x.entry.enabled and x.plugin_name not in tried
        ]
