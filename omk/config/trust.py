"""Which projects the user trusts, and what a project would do if trusted."""

import os
from pathlib import Path
from typing import Any

from omk.config import paths
from omk.config.instructions import InstructionReader
from omk.config.jsonfile import read_json, update_json
from omk.config.settings_layer import respell
from omk.errors import OmkError
from omk.system import wire
from omk.system.text import one_line

_NAMES_SHOWN = 8
# Relative to the project, with what each does. The ones that run code come first.
_ITEMS = {
    ".omk/extensions": "runs Python code",
    ".omk/workflows": "runs Python code",
    ".omk/settings.json": "changes settings",
    ".omk/mcp.json": "names MCP servers",
    ".mcp.json": "names MCP servers",
    ".claude/settings.json": "may name hooks",
    ".claude/settings.local.json": "may name hooks",
    ".omk/SYSTEM.md": "replaces the system prompt",
    ".omk/APPEND_SYSTEM.md": "adds to the system prompt",
    ".omk/skills": "adds skills",
    ".claude/skills": "adds skills",
    ".omk/agents": "adds agent roles",
    ".claude/agents": "adds agent roles",
    ".omk/prompts": "adds prompt templates",
    ".claude/commands": "adds prompt templates",
    ".omk/themes": "adds themes",
}


def trust_file() -> Path:
    return paths.agent_dir() / "trust.json"


def waits_for_trust(name: str) -> bool:
    """Whether `.omk/NAME` is configuration."""
    return f".omk/{name.lower()}" in _ITEMS


def project_items(cwd: Path) -> list[str]:
    """One printable line for each thing that waits for trust. Empty if there is no question."""
    items = {cwd / name: effect for name, effect in _ITEMS.items() if not _is_users(cwd, name)}
    items |= dict.fromkeys(shared_skill_folders(cwd), "adds skills")
    lines = []
    for path, effect in items.items():
        if os.path.exists(path) and (names := _contents(path)) is not None:  # noqa: PTH110
            more = len(names) - _NAMES_SHOWN
            listed = ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
            line = f"{os.path.relpath(path, cwd)} {effect}"
            lines.append(one_line(f"{line}: {listed}" if listed else line))
    reader = InstructionReader(cwd, False, [])
    reader.at_start()
    if outside := ", ".join(map(paths.short_path, dict.fromkeys(reader.refused))):
        lines.append(one_line(f"Its instructions send the model files from outside it: {outside}"))
    return lines


def shared_skill_folders(cwd: Path) -> list[Path]:
    """Each possible `.agents/skills` from `cwd` up to its repository's root, but the user's."""
    root, home = paths.repository_root(cwd), Path.home()
    folders = [x for x in (cwd, *cwd.parents) if root is None or x.is_relative_to(root)]
    return [x / ".agents" / "skills" for x in folders if x != home]


def saved_decision(cwd: Path) -> bool | None:
    """The nearest decision at or above `cwd`. Raises OmkError if trust.json is broken."""
    decisions = read_decisions()
    folder = cwd.resolve()
    return next((decisions[x] for x in (folder, *folder.parents) if x in decisions), None)


def standing_decision(cwd: Path, default: str) -> bool | None:
    """The saved decision, else what `defaultProjectTrust` says. None means: ask."""
    saved = saved_decision(cwd)
    return {"always": True, "never": False}.get(default) if saved is None else saved


def read_decisions() -> dict[Path, bool]:
    decisions = {}
    for folder, value in read_json(trust_file()).items():
        if isinstance(value, bool) and folder.startswith(("/", "~")):
            decisions[paths.absolute(folder)] = value
        elif value is not None:
            raise OmkError(
                f'{paths.short_path(trust_file())}: "{folder}" must be an absolute folder '
                "with the value true, false or null. Mend or remove that line."
            )
    return decisions


def save_decision(path: Path, value: bool | None) -> None:
    """Decide for `path` and all below it that has no decision of its own. None forgets."""
    folder = path.resolve()

    def change(data: dict[str, Any]) -> None:
        for spelling in [x for x in data if x != str(folder) and paths.absolute(x) == folder]:
            del data[spelling]
        if value is None:
            data.pop(str(folder), None)
        else:
            data[str(folder)] = value

    update_json(trust_file(), change, mode=0o600)


def _is_users(cwd: Path, name: str) -> bool:
    """Whether a project's file is one that omk reads as the user's own anyway."""
    if name.startswith(".claude/") or name == ".omk/mcp.json":
        return cwd == Path.home()
    return name.startswith(".omk/") and paths.project_dir(cwd) == paths.agent_dir()


def _contents(path: Path) -> list[str] | None:
    """The names in a folder or JSON file. None if it is empty, and so does nothing."""
    try:
        if path.is_dir():
            names = (x.name for x in path.iterdir())
            return sorted(x for x in names if x[0] != "." and x != "__pycache__") or None
        if path.suffix != ".json":
            return []
        data = read_json(path)
    except (OSError, OmkError):
        return []
    running = ("packages", "extensions", "shellPath", "shellCommandPrefix", "npmCommand")
    shown = [key for key in data if respell(key, running)]
    values = {key: one_line(wire.encode(data[key]).decode()) for key in shown}
    cut = [f"{k} = {text[:300]}{'... (cut)' * (len(text) > 300)}" for k, text in values.items()]
    servers = data.get("mcpServers")
    rest = servers if isinstance(servers, dict) and "mcp" in path.name else data
    return [*cut, *(key for key in rest if key not in shown and key != "$schema")] or None
