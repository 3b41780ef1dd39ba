"""What the file tools tell the guards. Each finds the path just as its tool does."""

from pathlib import Path
from typing import Any

from omk.agent.tool import Effects
from omk.system.paths import find_path, resolve_path


def reads_path(arguments: dict[str, Any], cwd: Path) -> Effects:
    return Effects(reads=[find_path(arguments.get("path", "."), cwd)])


def writes_path(arguments: dict[str, Any], cwd: Path) -> Effects:
    return Effects(writes=[resolve_path(arguments["path"], cwd)])
