"""The write tool."""

from pathlib import Path

from omk.agent.tool import ToolError, ToolResult
from omk.api.context import Context
from omk.api.tools import tool
from omk.system.paths import resolve_path
from omk.tools.diffs import compare, describe, split_lines
from omk.tools.disk import FileChange, Plan, carry_out
from omk.tools.effects import writes_path
from omk.tools.files import load_bytes
from omk.tools.marks import split_mark

_MAX_COMPARED = 2 * 1024**2


async def write(ctx: Context, path: str, content: str) -> ToolResult:
    """Create a file, with its folders, or replace all of its content."""
    if path.endswith("/"):
        raise ToolError(f"Cannot write {path}: it names a folder. Add the file's name.")
    return await carry_out(
        ctx, f"write {path}", lambda: _plan(resolve_path(path, ctx.cwd), path, content)
    )


def _plan(target: Path, path: str, content: str) -> Plan:
    try:
        before = load_bytes(target, path)
    except FileNotFoundError:
        before = None
    # The model was never shown the file's mark, so it cannot be the one to keep it.
    mark, encoding = split_mark(before or b"")
    if mark:
        content = content.removeprefix("\ufeff")
    data = mark + content.encode(encoding, errors="replace")
    changes = [FileChange(target, path, before, data)]
    kept = f" (kept its {encoding.upper()} byte order mark)" if mark else ""
    message = f"Successfully wrote {len(data)} bytes to {path}{kept}"
    if max(len(before or b""), len(data)) > _MAX_COMPARED:
        return Plan(changes, ToolResult.text(message))
    old = None if before is None else split_lines(before[len(mark) :].decode(encoding, "replace"))
    details = describe(path, old, compare(old or [], split_lines(content)))
    del details["diff"]
    return Plan(changes, ToolResult.text(message, details))


TOOL = tool(
    write, effects=writes_path(lambda target, a: _plan(target, a["path"], a["content"]).result)
)
