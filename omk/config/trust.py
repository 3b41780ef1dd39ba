"""Which projects the user trusts, and what a project would do if trusted."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from omk.config import paths
from omk.config.files.jsonfile import read_json, update_json
from omk.config.resources.instructions import InstructionReader
from omk.config.settings.layer import respell
from omk.errors import OmkError
from omk.system import wire
from omk.system.repository import ProjectPaths, find_project, repository_root
from omk.system.text import one_line
from omk.system.wording import listed

_NAMES_SHOWN = 8
_MAX_VALUE_CHARACTERS = 300
# Relative to the project, with what each does. The ones that run code come first.
_ITEMS = {
    ".omk/extensions": "runs Python code",
    ".omk/workflows": "runs Python code",
    ".omk/settings.json": "changes settings",
    ".omk/mcp.json": "names MCP servers",
    ".mcp.json": "names MCP servers",
    ".claude/settings.json": "may add hooks and allow rules",
    ".claude/settings.local.json": "may add hooks and allow rules",
    ".omk/SYSTEM.md": "replaces the system prompt",
    ".omk/APPEND_SYSTEM.md": "adds to the system prompt",
    ".omk/skills": "adds skills",
    ".claude/skills": "adds skills",
    ".omk/agents": "adds agent roles",
    ".claude/agents": "adds agent roles",
    ".omk/prompts": "adds prompt templates",
    ".claude/commands": "adds prompt templates",
    ".omk/themes": "adds themes",
    ".agents/skills": "adds skills",
    ".pi/extensions": "runs Python code",
    ".pi/settings.json": "changes settings",
    ".pi/SYSTEM.md": "replaces the system prompt",
    ".pi/APPEND_SYSTEM.md": "adds to the system prompt",
    ".pi/skills": "adds skills",
    ".pi/prompts": "adds prompt templates",
    ".pi/themes": "adds themes",
}


class Answer(NamedTuple):
    """One answer to the question about trust."""

    label: str
    note: str
    trusted: bool
    saved_for: Path | None = None
    key: Literal["y", "n"] | None = None


def question(root: Path) -> str:
    return f"Trust {paths.short_path(root)}? It could then run code as you"


def answers(root: Path) -> list[Answer]:
    return [
        Answer("Not now", "go on without them", False, key="n"),
        Answer("Trust this folder", "remembered", True, root, key="y"),
        Answer("Trust it this time", "not remembered", True),
        Answer(f"Trust all of {paths.short_path(root.parent)}", "remembered", True, root.parent),
        Answer("Never trust this folder", "remembered", False, root),
    ]


def remember(answer: Answer, folders: Sequence[Path]) -> None:
    """Save an answer that is to be remembered, in place of those for `folders`."""
    if answer.saved_for is not None:
        for nearer in folders:
            save_decision(nearer, None)
        save_decision(answer.saved_for, answer.trusted)


def trust_file() -> Path:
    return paths.agent_dir() / "trust.json"


def waits_for_trust(name: str) -> bool:
    """Whether `.omk/NAME` is configuration."""
    return f".omk/{name.lower()}" in _ITEMS


def project_items(cwd: Path, folders: Sequence[Path] | None = None) -> list[str]:
    """One printable line for each thing that waits for trust. Empty if there is no question.

    `folders` narrows it to some of the project's folders.
    """
    project = find_project(cwd)
    folders = project.folders if folders is None else folders
    items = {
        x / name: effect
        for name, effect in _ITEMS.items()
        for x in folders
        if not _is_users(x, name)
    }
    if project.cwd in folders:
        items |= dict.fromkeys(skill_folders_above(cwd), "adds skills")
    lines = []
    for path, effect in items.items():
        if os.path.exists(path) and (names := _contents(path)) is not None:  # noqa: PTH110
            line = f"{os.path.relpath(project.in_main(path), project.root)} {effect}"
            lines.append(one_line(f"{line}: {listed(names, _NAMES_SHOWN)}" if names else line))
    if folders:
        reader = InstructionReader(cwd, False, [])
        reader.at_start()
        if outside := ", ".join(map(paths.short_path, dict.fromkeys(reader.refused))):
            lines.append(
                one_line(
                    f"Its instructions send the model private files or ones outside it: {outside}"
                )
            )
    return list(dict.fromkeys(lines))


def skill_folders_above(cwd: Path) -> list[Path]:
    """Outside a repository, each possible `.agents/skills` above `cwd` but the user's."""
    if repository_root(cwd):
        return []
    return [x / ".agents" / "skills" for x in cwd.parents if x != Path.home()]


def standing_decisions(project: ProjectPaths, default: str) -> dict[Path, bool | None]:
    """For each of the project's folders: what is saved, else what `defaultProjectTrust` says.

    None means: ask. Raises OmkError if trust.json is broken.
    """
    saved, fallback = read_decisions(), {"always": True, "never": False}.get(default)

    def decide(folder: Path) -> bool | None:
        above = _upwards(folder)
        inside = [x for x in above if x.is_relative_to(project.checkout.resolve())]
        # A worktree with no decision of its own has that of its main checkout.
        order = (*inside, *_upwards(project.in_main(folder)), *above)
        return next((saved[x] for x in order if x in saved), fallback)

    return {folder: decide(folder) for folder in project.folders}


def trusted_folders(project: ProjectPaths, default: str = "ask") -> list[Path]:
    """Those that may load without a question. None may while the working folder may not."""
    decisions = standing_decisions(project, default)
    return [x for x in decisions if decisions[x] and decisions[project.cwd]]


def _upwards(folder: Path) -> list[Path]:
    real = folder.resolve()
    return [real, *real.parents]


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
    if name.startswith((".claude/", ".agents/", ".pi/")) or name == ".omk/mcp.json":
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
    running = (
        "packages",
        "extensions",
        "shellPath",
        "shellCommandPrefix",
        "npmCommand",
        "statusLine",
    )
    shown = [key for key in data if respell(key, running)]
    values = {key: one_line(wire.encode(data[key]).decode()) for key in shown}
    cut = [f"{key} = {_shortened(text)}" for key, text in values.items()]
    servers = data.get("mcpServers")
    rest = servers if isinstance(servers, dict) and "mcp" in path.name else data
    return [*cut, *(key for key in rest if key not in shown and key != "$schema")] or None


def _shortened(text: str) -> str:
    if len(text) <= _MAX_VALUE_CHARACTERS:
        return text
    return f"{text[:_MAX_VALUE_CHARACTERS]}... (cut)"
