"""A short note on the machine and the folder, which saves the model its first look around.

It is made once and stored, so that the start of every request stays the same.
"""

import json
import os
import re
from functools import cache
from itertools import islice
from pathlib import Path

from omk.sessions.entries import CustomEntry
from omk.sessions.tree import SessionTree, begins_conversation
from omk.system.repository import git_branch, repository_root
from omk.system.threads import in_thread

ENTRY = "omk.environment"
MAX_NAMES = 40
_MAX_SCANNED = 2000
_MAX_NAME_CHARS = 80
_NOISE = re.compile(r"\.git|\.DS_Store|__pycache__|\.\w+_cache")
_TOOLCHAINS = (
    "python python3 uv poetry node npm pnpm yarn bun deno go cargo java mvn gradle dotnet ruby php "
    "swift gcc clang make cmake docker git gh rg"
)


async def store_note(tree: SessionTree, cwd: Path) -> None:
    """Does nothing once the conversation has begun."""
    if not any(map(begins_conversation, tree.branch())):
        keep_note(tree, cwd, await in_thread(describe, cwd))


def keep_note(tree: SessionTree, cwd: Path, text: str) -> None:
    tree.append(CustomEntry(ENTRY, {"cwd": str(cwd), "text": text}))


def stored_note(tree: SessionTree, cwd: Path) -> str:
    """Empty if there is none, or if the session has since been copied to another folder."""
    for entry in tree.branch():
        if begins_conversation(entry):
            break
        if isinstance(entry, CustomEntry) and entry.custom_type == ENTRY:
            data = entry.data if isinstance(entry.data, dict) else {}
            if data.get("cwd") == str(cwd):
                return str(data.get("text", ""))
    return ""


def describe(cwd: Path) -> str:
    system = os.uname()
    lines = [f"System: {system.sysname.replace('Darwin', 'macOS')} {system.machine}"]
    if repository_root(cwd) is None:
        lines.append("Not in a git repository")
    elif branch := git_branch(cwd):
        lines.append(f"Git HEAD at the start: {_quoted(branch)}")
    lines.append(f"Files at the start: {_top_level(cwd)}")
    lines.append(f"Toolchains on PATH: {_toolchains(os.environ.get('PATH', ''))}")
    return "\n".join(lines)


def _top_level(folder: Path) -> str:
    try:
        with os.scandir(folder) as entries:
            found = [x for x in islice(entries, _MAX_SCANNED) if not _NOISE.fullmatch(x.name)]
            # Where not all fit, hidden files say the least.
            found.sort(key=lambda x: (x.name.startswith("."), x.name))
            names = [
                _quoted(f"{x.name}/" if x.is_dir(follow_symlinks=False) else x.name)
                for x in found[:MAX_NAMES]
            ]
    except OSError:
        return "unreadable"
    return " ".join(names) + (" and more" if len(found) > MAX_NAMES else "") or "none"


@cache
def _toolchains(path: str) -> str:
    folders = dict.fromkeys(path.split(os.pathsep))
    found = (x for x in _TOOLCHAINS.split() if any(os.access(f"{y}/{x}", os.X_OK) for y in folders))
    return " ".join(found) or "none"


def _quoted(name: str) -> str:
    """A name is the project's text, and must not pass for a line of the prompt."""
    name = name[:_MAX_NAME_CHARS]
    return name if re.fullmatch(r"[\w.@+/-]+", name) else json.dumps(name)
