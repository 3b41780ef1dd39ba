"""Tells the user of the plug-ins that Claude Code has and omk lacks. It runs at each start."""

import contextlib
from collections.abc import Collection
from typing import Any

from omk.config import paths
from omk.config.files.jsonfile import read_json
from omk.config.settings.sections import read_sections
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.system.text import one_line
from omk.system.wording import listed

_MAX_NAMED = 10


def enabled_in_claude_code(store: SettingsStore) -> list[str]:
    """Each as `name@marketplace`. The nearest settings file decides."""
    store.claimed.add("pluginConfigs")  # its values go with each plug-in
    switches: dict[str, Any] = {}
    for section in read_sections(store, "enabledPlugins"):
        if isinstance(section.value, dict):
            switches |= section.value
    return [id for id, on in switches.items() if on]


def options_in_claude_code(name: str) -> dict[str, Any]:
    """Those in the user's settings. Claude Code reads them from no project's file."""
    with contextlib.suppress(OmkError):
        configs = read_json(paths.claude_dir() / "settings.json").get("pluginConfigs")
        for id, config in configs.items() if isinstance(configs, dict) else ():
            match config:
                case {"options": dict(options)} if id.partition("@")[0] == name:
                    return options
    return {}


def offer_text(store: SettingsStore, installed: Collection[str]) -> str | None:
    """A sentence that offers those whose names are not among `installed`, if there are any."""
    names = (one_line(id.partition("@")[0]) for id in enabled_in_claude_code(store))
    missing = [name for name in dict.fromkeys(names) if name not in installed]
    if not missing:
        return None
    return (
        f"Enabled in Claude Code, but not in omk: {listed(missing, _MAX_NAMED)}. "
        "/plugins or `omk install claude:` brings them."
    )
