"""Finds the plug-ins that the user has installed and enabled in Claude Code. It only reads."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk.config import paths
from omk.config.files.jsonfile import convert, read_json
from omk.config.packages.package import Package
from omk.config.packages.plugins.layout import NAME
from omk.config.packages.plugins.marketplace import Marketplace, Offer
from omk.config.packages.plugins.offer import enabled_in_claude_code, options_in_claude_code
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.system.wire import Record

SOURCE = "claude:"
"""The package source that stands for them."""


class _Installation(Record):
    """One record of Claude Code's installed_plugins.json."""

    install_path: str
    project_path: str | None = None


def claude_marketplace(store: SettingsStore, *, only_enabled: bool = True) -> Marketplace:
    """Claude Code's own copies, as a marketplace. Raises OmkError if its records are broken."""
    found = Marketplace("Claude Code", {})
    enabled = enabled_in_claude_code(store)
    if only_enabled and not enabled:
        return found
    path = paths.claude_dir() / "plugins" / "installed_plugins.json"
    records = convert(read_json(path).get("plugins", {}), dict[str, Any], path, "plugins")
    marketplaces: dict[str, dict[str, Offer]] = {}
    for id in enabled if only_enabled else dict.fromkeys([*enabled, *records]):
        name, _, marketplace = id.partition("@")
        folder = _folder(records.get(id, []), path, store)
        if folder is None or not NAME.fullmatch(name):
            found.problems.append(f"{id} is enabled in Claude Code, which has not downloaded it.")
            continue
        if marketplace not in marketplaces:
            marketplaces[marketplace] = _offers_of(marketplace)
        offer = marketplaces[marketplace].get(name) or Offer(name, {"name": name})
        found.offers.setdefault(
            name, replace(offer, installed_at=folder, options=options_in_claude_code(name))
        )
    return found


def not_installed(store: SettingsStore, installed: Iterable[Package]) -> list[Offer]:
    """Those that are enabled in Claude Code, and that omk does not have. Raises OmkError."""
    names = {x.name for x in installed}
    return [x for x in claude_marketplace(store).offers.values() if x.name not in names]


def _folder(records: Any, path: Path, store: SettingsStore) -> Path | None:
    """The copy for this project, or else the user's. Version 1 of the file has one record each."""
    every = records if isinstance(records, list) else [records]
    installations = convert(every, list[_Installation], path, "plugins.*")
    here = {str(folder) for folder in store.paths.folders}
    installations.sort(key=lambda x: (x.project_path not in here, bool(x.project_path)))
    folders = (paths.absolute(x.install_path, path.parent) for x in installations if x.install_path)
    return next((x for x in folders if x.is_dir()), None)


def _offers_of(marketplace: str) -> dict[str, Offer]:
    """Some plug-ins, such as those of language servers, are defined only by their entry."""
    folder = paths.claude_dir() / "plugins"
    with contextlib.suppress(OmkError):  # the plug-in's own manifest has to do then
        match read_json(folder / "known_marketplaces.json").get(marketplace):
            case {"installLocation": str(location)}:
                return Marketplace.read(paths.absolute(location, folder), marketplace).offers
    return {}
