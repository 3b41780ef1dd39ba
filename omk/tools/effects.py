"""What the file tools tell the guards. Each finds the path just as its tool does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from omk.agent.tool import Effects, ToolResult
from omk.system.paths import resolve_path


def reads_path(arguments: dict[str, Any], cwd: Path) -> Effects:
    return Effects(reads=[resolve_path(arguments.get("path", "."), cwd)])


def writes_path(
    preview: Callable[[Path, dict[str, Any]], ToolResult],
) -> Callable[[dict[str, Any], Path], Effects]:
    """`preview` gives the result that the call would have, without writing."""

    def effects(arguments: dict[str, Any], cwd: Path) -> Effects:
        target = resolve_path(arguments["path"], cwd)

        def diff() -> str:
            from omk.tools.files.diffs import patch_to_approve

            return patch_to_approve(preview(target, arguments).details or {})

        return Effects(writes=[target], diff=diff)

    return effects
