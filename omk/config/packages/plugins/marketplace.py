"""Reads a marketplace's list of plug-ins, and says where the files of each are."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from omk.config.files.jsonfile import convert, read_json
from omk.config.packages.plugins.layout import CATALOGUE, NAME, PART_KEYS
from omk.config.packages.spec import PackageSpec, parse_spec
from omk.config.paths import absolute, short_path
from omk.errors import OmkError
from omk.system.text import one_line
from omk.system.wire import Record
from omk.system.wording import closest, did_you_mean, listed

_MAX_NAMED = 12


class _Metadata(Record):
    """The part of a marketplace's `metadata` that omk acts on."""

    plugin_root: str = ""


class _Catalogue(Record):
    """marketplace.json. Its entries are checked one by one, as they are used."""

    plugins: list[Any]
    metadata: _Metadata | None = None
    renames: dict[str, str | None] = {}


class _Remote(Record):
    """An entry's `source`, where that is an object."""

    source: str
    repo: str = ""
    url: str = ""
    path: str = ""
    ref: str | None = None
    sha: str | None = None
    package: str = ""
    version: str | None = None
    registry: str | None = None


class Location(Struct, frozen=True):
    """Where a plug-in's files are: a folder of a download, or of this machine."""

    origin: PackageSpec | Path
    folder: str = ""
    """Relative to the origin."""


class Offer(Struct, frozen=True):
    """One plug-in that can be installed."""

    name: str
    entry: dict[str, Any]
    """As the marketplace has it."""
    installed_at: Path | None = None
    """For one that Claude Code has downloaded already, its folder."""
    options: dict[str, Any] = {}
    """The values that the user gave it in Claude Code."""

    @property
    def only_names_its_root(self) -> bool:
        """Whether the entry adds nothing to the plug-in that the marketplace's own folder is."""
        return self.entry.get("source") in (".", "./") and not self.entry.keys() & PART_KEYS

    @property
    def description(self) -> str:
        return one_line(str(self.entry.get("description") or ""))


class Marketplace(Struct):
    """The plug-ins that one source offers."""

    label: str
    offers: dict[str, Offer]
    root: Path = Path()
    plugin_root: str = ""
    renames: dict[str, str | None] = {}
    problems: list[str] = []
    """A sentence for each entry that is no use."""

    @classmethod
    def read(cls, root: Path, label: str) -> "Marketplace":
        """Raises OmkError if the list as a whole is broken."""
        path = root / CATALOGUE
        if not path.exists():
            raise OmkError(f"{label} is no marketplace: it has no {CATALOGUE}.")
        catalogue = convert(read_json(path), _Catalogue, path)
        plugin_root = catalogue.metadata.plugin_root if catalogue.metadata else ""
        found = cls(label, {}, root, plugin_root, catalogue.renames)
        for number, entry in enumerate(catalogue.plugins, 1):
            name = str(entry.get("name") or "").strip() if isinstance(entry, dict) else ""
            where = f"{label}: plug-in {number} of {CATALOGUE}"
            if not NAME.fullmatch(name):
                found.problems.append(f'{where} needs a "name" of letters, digits and hyphens.')
            elif name in found.offers:
                found.problems.append(f'{where} repeats the name "{name}". The first counts.')
            else:
                found.offers[name] = Offer(name, entry)
        return found

    def offer(self, name: str) -> Offer:
        """By its name, an earlier name, or Claude Code's `name@marketplace`. Raises OmkError."""
        current: str | None = name.partition("@")[0]
        for _ in self.renames:
            if current in self.offers or current not in self.renames:
                break
            current = self.renames[current]
        if current is None:
            raise OmkError(f'{self.label} has withdrawn the plug-in "{name}".')
        if current not in self.offers:
            there = f"It has {listed(self.offers, _MAX_NAMED) or 'none'}."
            advice = did_you_mean(closest(name, self.offers), there, quoted=True)
            refusal = f'{self.label} has no plug-in "{name}". {advice}'
            raise OmkError("\n  ".join([refusal, *self.problems[:_MAX_NAMED]]))
        return self.offers[current]

    def locate(self, offer: Offer, *, local: bool) -> Location:
        """Only a marketplace that is `local` may name a repository on this machine."""
        if offer.installed_at:
            return Location(offer.installed_at)
        source = offer.entry.get("source")
        if isinstance(source, str):
            return Location(self.root, self._relative(source))
        where = f"{short_path(self.label)}, {offer.name}"
        remote = convert(source, _Remote, where, "source")
        spec = _download(remote, self.root)
        if spec.target.lower().startswith(("/", "file:")) and not local:
            raise OmkError("Its marketplace points at a folder of this machine. Tell its author.")
        return Location(spec, _inside(remote.path))

    def _relative(self, source: str) -> str:
        if self.plugin_root and not source.startswith("."):
            source = f"{self.plugin_root}/{source}"
        return _inside(source)


def is_marketplace(root: Path) -> bool:
    return (root / CATALOGUE).is_file()


def _download(remote: _Remote, base: Path) -> PackageSpec:
    if remote.source == "npm" and not remote.registry:
        version = f"@{remote.version}" if remote.version else ""
        return parse_spec(f"npm:{remote.package}{version}", base)
    if remote.source not in ("github", "url", "git-subdir"):
        kind = "a registry of its own" if remote.source == "npm" else f'"{one_line(remote.source)}"'
        raise OmkError(f"Its source is {kind}. omk takes a path, github, url, git-subdir and npm.")
    address = (remote.repo if remote.source == "github" else remote.url).strip()
    if re.fullmatch(r"\w[\w-]*/[\w.-]+", address):
        address = f"https://github.com/{address}"
    pin = remote.sha or remote.ref
    return parse_spec(f"git:{address}#{pin}" if pin else f"git:{address}", base)


def _inside(folder: str) -> str:
    """A relative path, normalised. Raises OmkError if it leads out."""
    top = Path("/top")
    path = absolute(folder.strip(), top)
    if "\0" in folder or not path.is_relative_to(top) or folder.strip().startswith("/"):
        raise OmkError(f'Its source "{one_line(folder)}" leads out of the repository.')
    return "" if path == top else str(path.relative_to(top))
