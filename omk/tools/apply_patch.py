"""The apply_patch tool: `edit` as OpenAI's models know it. Guards see each file as its own call."""

from pathlib import Path

from omk.agent.tool import Arguments, Effects, ToolError, ToolResult
from omk.api.context import Context
from omk.api.tools import tool
from omk.system.files import prompts_beside
from omk.system.paths import resolve_path


async def apply_patch(ctx: Context, input: str, workdir: str = ".") -> ToolResult:
    from omk.system.secrets.restore import revealing
    from omk.tools.files import file_order
    from omk.tools.files.changeset import change_files, check_file_count
    from omk.tools.patch.grammar import parse
    from omk.tools.patch.plan import plan_changes

    sections = parse(input)
    check_file_count(len(sections))
    creates = any(x.action == "Add" or x.move_to for x in sections)
    if creates and "write" not in ctx.active_tools():
        raise ToolError("No file was changed: while write is off, a patch cannot add or move one.")
    with revealing(ctx.redactor):
        changes = await file_order.look(
            "patch", lambda: plan_changes(sections, resolve_path(workdir, ctx.cwd), ctx.cwd)
        )
    return await change_files(ctx, changes)


def _effects(arguments: Arguments, cwd: Path) -> Effects:
    """Its errors quote these files. What it writes is judged file by file, with the diff."""
    from omk.tools.patch.grammar import parse

    folder = resolve_path(arguments.get("workdir", "."), cwd)
    existing = (x.path for x in parse(arguments["input"]) if x.action != "Add")
    return Effects(reads=[resolve_path(path, folder) for path in existing])


TOOL = tool(
    apply_patch,
    description=prompts_beside(__file__)("apply_patch"),
    sequential=True,  # it reads, waits for the guards, and only then writes
    effects=_effects,
)
