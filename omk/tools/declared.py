"""The four default tools as the model and the guards see them.

Every start needs these declarations. The code behind each is imported with its first call.
"""

from pathlib import Path
from typing import Annotated

import msgspec

from omk.agent.tool import Arguments, Effects, Progress, ToolResult, ToolRun
from omk.api.context import Context
from omk.api.tools import tool
from omk.tools.effects import reads_path, writes_path


async def read(
    ctx: Context,
    path: str,
    offset: Annotated[int | None, "First line, from 1"] = None,
    limit: Annotated[int | None, "Number of lines"] = None,
) -> ToolResult:
    """Read a text file (a long one in pages), a PDF, a notebook or an image."""
    from omk.tools.read import read

    return await read(ctx, path, offset, limit)


async def bash(
    ctx: Context,
    progress: Progress,
    command: str,
    timeout: Annotated[float | None, "Seconds, default 600"] = None,
    workdir: str | None = None,
    background: Annotated[bool, "For servers. Add nohup if it must outlive omk"] = False,
) -> ToolResult:
    """Run a command in a fresh shell in the working folder, with no input. Long output loses its
    middle.
    """
    from omk.tools.bash import bash

    return await bash(ctx, progress, command, timeout, workdir, background)


def _bash_effects(arguments: Arguments, cwd: Path) -> Effects:
    from omk.tools.bash import effects

    return effects(arguments, cwd)


# One replacement, as the model gives it. A docstring would be sent in the tool's schema.
class Edit(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    old_text: Annotated[str, msgspec.Meta(description="Exact text that occurs once")]
    new_text: str
    replace_all: bool = False


async def edit(ctx: Context, path: str, edits: list[Edit]) -> ToolResult:
    """Replace text in a file. Every oldText is matched against the original file, so edits must
    not overlap. All apply or none does.
    """
    from omk.tools.edit import edit

    return await edit(ctx, path, edits)


def _preview_edit(target: Path, arguments: Arguments) -> ToolResult:
    from omk.tools.edit import preview

    return preview(target, arguments)


async def write(ctx: Context, path: str, content: str) -> ToolResult:
    """Create a file, with its folders, or replace all of one that you have read."""
    from omk.tools.write import write

    return await write(ctx, path, content, None)


async def _execute_write(arguments: Arguments, run: ToolRun) -> ToolResult:
    """Only the model's own calls are checked against what it has read."""
    from omk.tools.write import history_for, write

    if (history := history_for(run.id, run.ctx)) is None:
        return await _WRITE_FOR_PROGRAMS.execute(arguments, run)
    return await write(run.ctx, arguments["path"], arguments["content"], history)


async def _dry_run_write(arguments: Arguments, call_id: str, ctx: Context) -> None:
    from omk.tools.write import dry_run

    await dry_run(arguments, call_id, ctx)


def _preview_write(target: Path, arguments: Arguments) -> ToolResult:
    from omk.tools.write import preview

    return preview(target, arguments)


_WRITE_FOR_PROGRAMS = tool(write, effects=writes_path(_preview_write))
TOOLS = {
    "read": tool(read, effects=reads_path),
    "bash": tool(bash, effects=_bash_effects),
    "edit": tool(edit, effects=writes_path(_preview_edit)),
    "write": msgspec.structs.replace(
        _WRITE_FOR_PROGRAMS, execute=_execute_write, dry_run=_dry_run_write
    ),
}
