"""Finds the parts of a plug-in, from its manifest and from Claude Code's default folders."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from omk.config.files.jsonfile import convert, read_json
from omk.config.paths import absolute, short_path
from omk.config.resources.scan import files_of, walk_files
from omk.config.resources.source import Diagnostic, Kind
from omk.errors import OmkError
from omk.system.text import one_line
from omk.system.wire import Record
from omk.system.wording import LIKELY_TYPO, closest, did_you_mean, listed

MANIFEST = ".claude-plugin/plugin.json"
CATALOGUE = ".claude-plugin/marketplace.json"
NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
# By kind: the manifest's key, and the default place.
_PLACES: dict[Kind, tuple[str, str]] = {
    "prompts": ("commands", "commands"),
    "skills": ("skills", "skills"),
    "agents": ("agents", "agents"),
    "workflows": ("workflows", "workflows"),
    "hooks": ("hooks", "hooks/hooks.json"),
    "mcp": ("mcpServers", ".mcp.json"),
    "lsp": ("lspServers", ".lsp.json"),
}
# By the manifest's key: the default place, and why omk leaves it out.
_UNSUPPORTED = {
    "outputStyles": ("output-styles", "omk has no output styles"),
    "themes": ("themes", "omk's themes have another format"),
    "monitors": ("monitors/monitors.json", "omk has no monitors"),
    "settings": ("settings.json", "omk lets no plug-in change settings"),
    "channels": (None, "omk takes no messages from a server's channel"),
}
PART_KEYS = frozenset(key for key, _ in _PLACES.values())
_KEYS = [*sorted(PART_KEYS), *_UNSUPPORTED, "userConfig", "dependencies"]
_METADATA = (
    *("name", "displayName", "version", "description", "author", "homepage", "repository"),
    *("license", "keywords", "category", "tags", "source", "strict"),
)
_MAX_NAMED = 8

Paths = str | list[str] | None
Tables = str | dict[str, Any] | list[str | dict[str, Any]] | None


class Option(Record):
    """One value of `userConfig`, which the user gives."""

    description: str = ""
    sensitive: bool = False
    required: bool = False
    default: Any = None


class Dependency(Record):
    """Another plug-in that this one needs."""

    name: str


class PluginManifest(Record):
    """What plugin.json, or a marketplace's entry, says about a plug-in."""

    name: str = ""
    version: str | float | None = None
    description: str | None = None
    commands: Paths = None
    skills: Paths = None
    agents: Paths = None
    workflows: Paths = None
    hooks: Tables = None
    mcp_servers: Tables = None
    lsp_servers: Tables = None
    user_config: dict[str, Option] = {}
    dependencies: list[str | Dependency] = []
    default_enabled: bool | None = None


class _Definition(Struct):
    """A manifest with the file that it stands in."""

    path: Path
    data: dict[str, Any]
    manifest: PluginManifest


class PluginLayout:
    """A plug-in's folder. Each kind of part is looked for only when it is asked for.

    `entry` is its marketplace's entry, kept in `entry_file`. Raises OmkError for a broken manifest.
    """

    def __init__(
        self,
        root: Path,
        fallback_name: str,
        entry: dict[str, Any] | None = None,
        entry_file: Path | None = None,
    ) -> None:
        self.root = root
        self._entry = entry or {}
        own = _definition(root / MANIFEST, read_json(root / MANIFEST))
        self._definitions = [own]
        if entry and entry_file:
            self._definitions.append(_definition(entry_file, entry))
        manifests = [x.manifest for x in self._definitions]
        name = next((x.name for x in manifests if x.name), fallback_name)
        self.name = re.sub(r"[^\w.-]+", "-", name.strip(), flags=re.ASCII).strip("-.")[:64]
        if not NAME.fullmatch(self.name):
            raise OmkError(f'{short_path(own.path)}: "name" must start with a letter or a digit.')
        self.description = one_line(next((x.description for x in manifests if x.description), ""))
        self.version = one_line(str(next((x.version for x in manifests if x.version), "")))
        self.options = {key: x for manifest in manifests for key, x in manifest.user_config.items()}
        self.sensitive_options = {key for key, x in self.options.items() if x.sensitive}
        needed = (x for manifest in manifests for x in manifest.dependencies)
        self.dependencies = [x.partition("@")[0] if isinstance(x, str) else x.name for x in needed]
        choices = (x.default_enabled for x in reversed(manifests))
        self.on_by_default = next((x for x in choices if x is not None), True)

    def files(self, kind: Kind, problems: list[Diagnostic]) -> list[Path]:
        """For hooks and servers, that includes a manifest which has a table of them inline."""
        if kind == "bin":
            return [self.root / "bin"] if (self.root / "bin").is_dir() else []
        if kind not in _PLACES:
            return []
        found = [x for place in self._places(kind, problems) for x in _files(kind, place, problems)]
        found += [x.path for x in self._definitions if self.inline_tables(kind, x.path)]
        return list(dict.fromkeys(found))

    def inline_tables(self, kind: Kind, path: Path) -> list[dict[str, Any]]:
        """The tables of hooks or servers that the manifest in `path` holds itself."""
        owners = (x for x in self._definitions if x.path == path)
        return [item for x in owners for item in _items(x, kind) if isinstance(item, dict)]

    def unsupported(self) -> Iterator[str]:
        """A sentence for each part that omk has no place for."""
        if not self._definitions[0].data and is_plugin(self.root):
            yield f"{short_path(self.root / MANIFEST)} is empty, so only the default folders load."
        for key, (default, reason) in _UNSUPPORTED.items():
            declaring = [x.path for x in self._definitions if _declares(x.data, key)]
            if declaring:
                yield f'{short_path(declaring[0])}: "{key}" is not loaded, since {reason}.'
            elif default and os.path.exists(f"{self.root}/{default}"):  # noqa: PTH110
                yield f"{short_path(self.root / default)} is not loaded, since {reason}."
        for place in self._places("workflows", []):
            found = walk_files(place, (".js", ".ts", ".mjs"), []) if place.is_dir() else [place]
            if scripts := [x.name for x in found if x.suffix != ".py"]:
                yield (
                    f"{short_path(place)}: omk's workflows are Python, so it does not load "
                    f"{listed(scripts, _MAX_NAMED)}."
                )
        for definition in self._definitions:
            for key in (x for x in definition.data if x not in _KEYS and x not in _METADATA):
                if near := closest(key, _KEYS, LIKELY_TYPO):
                    advice = did_you_mean(near, quoted=True)
                    yield f'{short_path(definition.path)}: nothing reads "{key}". {advice}'

    def _places(self, kind: Kind, problems: list[Diagnostic]) -> list[Path]:
        """The files and folders to search, by Claude Code's rules for defaults."""
        key, default = _PLACES[kind]
        declared = []
        has_paths = False
        for definition in self._definitions:
            for item in _items(definition, kind):
                if not isinstance(item, str):
                    continue
                has_paths = True
                path = absolute(item.removeprefix("${CLAUDE_PLUGIN_ROOT}/"), self.root)
                if path.is_relative_to(self.root) and os.path.exists(path):  # noqa: PTH110
                    declared.append(path)
                else:
                    message = (
                        f'{short_path(definition.path)}: "{key}" lists "{item}", which the '
                        "plug-in does not hold. Tell its author."
                    )
                    problems.append(Diagnostic("unused", message, definition.path, kind))
        if has_paths and self._paths_replace_default(kind):
            return declared
        if os.path.exists(f"{self.root}/{default}"):  # noqa: PTH110
            return [self.root / default, *declared]
        if kind == "skills" and not has_paths and (self.root / "SKILL.md").is_file():
            return [self.root / "SKILL.md"]
        return declared

    def _paths_replace_default(self, kind: Kind) -> bool:
        if kind == "skills":  # several entries can share the skills folder of their marketplace
            return self._entry.get("source") in (".", "./") and bool(self._entry.get("skills"))
        if kind not in ("prompts", "agents", "workflows"):
            return False
        # An entry adds to the plug-in's own definition, unless it is the whole of it.
        return bool(_items(self._definitions[0], kind)) or self._entry.get("strict") is False


def is_plugin(root: Path) -> bool:
    return os.path.isfile(f"{root}/{MANIFEST}")  # noqa: PTH113


def resembles_plugin(root: Path) -> bool:
    """Whether a folder without a manifest has Claude Code's layout rather than omk's."""
    if any((root / x).exists() for x in ("extensions", "prompts", "themes", "__init__.py")):
        return False
    if any(root.glob("commands/*.md")):
        return True
    # Beside skills, or Python files, such a file is more likely for those who work on them.
    if (root / "skills").exists() or (root / "SKILL.md").exists() or any(root.glob("*.py")):
        return False
    return (root / ".mcp.json").is_file() or (root / ".lsp.json").is_file()


def _definition(path: Path, data: dict[str, Any]) -> _Definition:
    given = {key: value for key, value in data.items() if value is not None}
    return _Definition(path, given, convert(given, PluginManifest, path))


def _items(definition: _Definition, kind: Kind) -> list[str | dict[str, Any]]:
    value = definition.data.get(_PLACES[kind][0]) or []
    return value if isinstance(value, list) else [value]


def _declares(data: dict[str, Any], key: str) -> bool:
    experimental = data.get("experimental")
    return bool(data.get(key) or (isinstance(experimental, dict) and experimental.get(key)))


def _files(kind: Kind, place: Path, problems: list[Diagnostic]) -> list[Path]:
    if kind == "prompts" and place.is_dir():
        found = walk_files(place, (".md",), problems)
        return [x for x in found if x.name.lower() != "readme.md"]
    found = files_of(kind, place, problems)
    if kind == "skills" and place.is_dir():  # other Markdown files are a skill's own notes
        return [x for x in found if x.name.lower() == "skill.md"]
    return [x for x in found if x.suffix == ".py"] if kind == "workflows" else found
