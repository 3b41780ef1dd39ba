"""The write tool."""

from pathlib import Path

from omk.agent.tool import ToolError, ToolResult
from omk.api.context import Context
from omk.api.tools import tool
from omk.system.files import open_regular, write_safely
from omk.system.paths import resolve_path
from omk.tools import turns
from omk.tools.diffs import compare, describe, split_lines
from omk.tools.effects import writes_path
from omk.tools.marks import split_mark

_MAX_COMPARED = 2 * 1024**2


async def write(ctx: Context, path: str, content: str) -> ToolResult:
    """Create a file, with its folders, or replace all of its content."""
    if path.endswith("/"):
        raise ToolError(f"Cannot write {path}: it names a folder. Add the file's name.")
    return await turns.change(
        f"write {path}", lambda: _write(resolve_path(path, ctx.cwd), path, content)
    )


def _write(target: Path, path: str, content: str, *, dry: bool = False) -> ToolResult:
    try:
        with open_regular(target) as file:
            before = file.read(_MAX_COMPARED + 1)
    except FileNotFoundError:
        before = None
    # The model was never shown the file's mark, so it cannot be the one to keep it.
    mark, encoding = split_mark(before or b"")
    if mark:
        content = content.removeprefix("\ufeff")
    data = mark + content.encode(encoding, errors="replace")
    if not dry:
        write_safely(target, data)
    kept = f" (kept its {encoding.upper()} byte order mark)" if mark else ""
    message = f"Successfully wrote {len(data)} bytes to {path}{kept}"
    if max(len(before or b""), len(data)) > _MAX_COMPARED:
        return ToolResult.text(message)
    old = None if before is None else split_lines(before[len(mark) :].decode(encoding, "replace"))
    details = describe(path, old, compare(old or [], split_lines(content)))
    del details["diff"]
    return ToolResult.text(message, details)


TOOL = tool(
    write, effects=writes_path(lambda target, a: _write(target, a["path"], a["content"], dry=True))
)
