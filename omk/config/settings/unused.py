"""Names the settings and files of Claude Code and pi that omk finds and does not act on."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omk.config import paths
from omk.config.files.jsonfile import read_json
from omk.config.settings.definitions import is_variable
from omk.config.settings.layer import FOREIGN_KEYS, respell
from omk.config.settings.sections import read_sections
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line
from omk.system.wording import listed

MANAGED_FOLDERS = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))
_NAMES_SHOWN = 12
# Keys that count although no extension may have asked for them in this session.
_READ_WHEN_NEEDED = ("$schema", "disableAllHooks", "disabledMcpjsonServers")
# Values that ask for what omk does anyway. It starts all the servers of a trusted project.
_AGREEING = {
    "includeCoAuthoredBy": False,
    "enableAllProjectMcpServers": True,
    "spinnerTipsEnabled": False,
    "autoUpdates": False,
    "outputStyle": "default",
}
_INSTEAD = {
    "model": "Choose omk's model with /model.",
    "effortLevel": "Set defaultThinkingLevel in omk's settings.",
    "alwaysThinkingEnabled": "Set defaultThinkingLevel in omk's settings.",
    "apiKeyHelper": 'A key in auth.json can be "!command".',
    "outputStyle": "Put the style's text in APPEND_SYSTEM.md.",
    "enabledMcpjsonServers": "omk starts all of a trusted project's servers. /mcp turns one off.",
    "cleanupPeriodDays": "omk keeps sessions until you delete them.",
    "agent": "Pass --agent.",
    "theme": "Choose omk's theme with /theme.",
}
# Variables that are meant for the harness itself, and not for the programs that it runs.
_FOR_HARNESS = lazy_pattern(
    r"(?i:https?_proxy|no_proxy)|(ANTHROPIC|CLAUDE|VERTEX_REGION|DISABLE|BASH_(DEFAULT|MAX))_\w+"
    r"|MAX_THINKING_TOKENS|API_TIMEOUT_MS|ENABLE_TOOL_SEARCH|AWS_BEARER_TOKEN_BEDROCK"
)
# omk has no telemetry, reporting or automatic update to switch off.
_ALREADY_OFF = lazy_pattern(
    r"DISABLE_(TELEMETRY|ERROR_REPORTING|BUG_COMMAND|AUTOUPDATER|NON_ESSENTIAL_MODEL_CALLS)"
    r"|CLAUDE_CODE_DISABLE_(NONESSENTIAL_TRAFFIC|FEEDBACK_SURVEY)"
)
_FILES = {
    "output-styles": "omk has no output styles. Put the text in APPEND_SYSTEM.md.",
    "keybindings.json": "omk's keys are in its own keybindings.json.",
    "workflows": "omk's workflows are Python, in .omk/workflows.",
    "agent-memory": "omk's roles have no memory of their own.",
}
_IMPORTABLE = (
    *(".pi/mcp.json", ".cursor/mcp.json", ".codex/config.toml"),
    *("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
)


def unused_settings(store: SettingsStore) -> list[str]:
    """A sentence for each, with its file. Ask once extensions have claimed their keys."""
    files = [paths.claude_dir() / "settings.json"]
    files += [x for folder in store.trusted_folders for x in paths.claude_settings(folder)]
    found = [text for file in dict.fromkeys(files) for text in _in_claude_file(file, store)]
    return [*found, *_foreign_keys(store), *_other_files(store), *_undeclared_hooks(store)]


def is_pis(settings_file: Path) -> bool:
    """Whether a settings file is in pi's folder, where keys that omk lacks are no mistake."""
    return settings_file.parent == paths.pi_dir(settings_file.parents[1])


def _foreign_keys(store: SettingsStore) -> Iterator[str]:
    for layer in store.layers:
        file = paths.short_path(layer.path)
        for key in layer.unknown:
            if key in FOREIGN_KEYS:
                yield f'{file}: "{key}" has no effect here, since {FOREIGN_KEYS[key]}.'
            elif is_pis(layer.path) and key not in store.claimed:
                yield f'{file}: "{one_line(key)}" is not applied.'


def _in_claude_file(path: Path, store: SettingsStore) -> Iterator[str]:
    file = paths.short_path(path)
    try:
        data = read_json(path)
    except OmkError as error:
        yield f"{error} None of it is applied."
        return
    known = [*store.claimed, *_READ_WHEN_NEEDED]
    for key, value in data.items():
        if value in (None, [], {}) or respell(key, known) or _AGREEING.get(key) == value:
            continue
        if respell(key, ["env"]):
            yield from (f"{file}: {text}" for text in _in_env(value))
        else:
            yield f'{file}: "{one_line(key)}" is not applied. {_INSTEAD.get(key, "")}'.strip()


def _in_env(env: Any) -> Iterator[str]:
    if not isinstance(env, dict):
        yield '"env" is not applied. It must be an object, such as {"NAME": "value"}.'
        return
    if malformed := [one_line(x) for x, value in env.items() if not is_variable(x, value)]:
        yield f'"env" does not set {listed(malformed, _NAMES_SHOWN)}. Each value must be text.'
    if own := [x for x in env if _FOR_HARNESS.fullmatch(x) and not _ALREADY_OFF.fullmatch(x)]:
        yield f'"env" gives {listed(own, _NAMES_SHOWN)} to commands, but not to omk itself.'


def _other_files(store: SettingsStore) -> Iterator[str]:
    folders = [paths.claude_dir(), *(x / ".claude" for x in store.trusted_folders)]
    places = {folder / name: why for folder in folders for name, why in _FILES.items()}
    for folder in MANAGED_FOLDERS:
        for name in ("managed-settings.json", "managed-mcp.json", "CLAUDE.md"):
            places[folder / name] = "omk does not read what an organisation sets for Claude Code."
    for folder in store.paths.folders:  # these files alone do not make omk ask for trust
        if folder != Path.home() and not _has_content(folder / ".omk" / "mcp.json"):
            for name in _IMPORTABLE:
                places[folder / name] = "`omk import` copies its MCP servers."
        for path in sorted(folder.glob(".cursor/rules/**/*.md")):
            places[path] = "Give a rule of Cursor's the ending .mdc."
    for path, why in places.items():
        if _has_content(path):
            yield f"{paths.short_path(path)} is not used. {why}"


def _undeclared_hooks(store: SettingsStore) -> Iterator[str]:
    """OMK keeps scripts in a `hooks` folder, where omk runs only those that a setting names."""
    for layer in store.layers:
        scripts = sorted(layer.path.with_name("hooks").glob("*.sh"))
        declared = str([x.value for x in read_sections(store, "hooks")]) if scripts else ""
        for script in scripts:
            if script.name not in declared:
                yield f'{paths.short_path(script)} does not run. Name it under "hooks" in settings.'


def _has_content(path: Path) -> bool:
    try:
        return any(path.iterdir()) if path.is_dir() else os.path.lexists(path)
    except OSError:
        return False
