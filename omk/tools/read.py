"""The read tool. It holds one page of a file in memory, whatever the file's size."""

import os
import shlex
from pathlib import Path
from typing import Annotated, TextIO

from omk.agent.tool import ToolError, ToolResult
from omk.ai.images import image_type, load_image
from omk.ai.messages import Text
from omk.api.context import Context
from omk.api.tools import tool
from omk.errors import OmkError
from omk.system.files import open_regular
from omk.system.paths import resolve_path
from omk.system.text import plural, short_size
from omk.tools import turns
from omk.tools.effects import reads_path
from omk.tools.limits import MAX_BYTES, keep_head, with_notices
from omk.tools.marks import as_text, split_mark

_CHUNK = 64 * 1024
_MAX_SKIPPED = 1024**3
_MAX_COUNTED = 32 * 1024**2
"""Past this many characters after the page, the total number of lines is not worth the wait."""


async def read(
    ctx: Context,
    path: str,
    offset: Annotated[int | None, "First line, from 1"] = None,
    limit: Annotated[int | None, "Number of lines"] = None,
) -> ToolResult:
    """Read a text file (up to 2000 lines or 50KB a call) or an image."""

    def work() -> ToolResult:
        target = resolve_path(path, ctx.cwd)
        with open_regular(target) as file:
            head = file.read(8192)
            if image_type(head):
                return _image(target, ctx)
            size = os.fstat(file.fileno()).st_size
            if b"\0" in head and split_mark(head)[1] == "utf-8":
                raise ToolError(
                    f"{path} is a binary file of {short_size(size)}. "
                    "Inspect it with a command such as file, xxd or strings."
                )
            count = limit if limit and limit > 0 else None
            return _page(as_text(file), target, size, max(offset or 1, 1), count)

    return await turns.look(f"read {path}", work)


def _image(path: Path, ctx: Context) -> ToolResult:
    try:
        loaded = load_image(path, resize=ctx.settings.images.auto_resize)
    except OmkError as error:
        raise ToolError(str(error)) from None
    if loaded is None:
        raise ToolError(f"{path} changed while it was being read.")
    notices = [loaded.note] if loaded.note else []
    if ctx.model and "image" not in ctx.model.input:
        notices.append("This model does not take images, so it will not see this one.")
    text = with_notices(f"Read image file [{loaded.image.mime_type}]", notices)
    return ToolResult([Text(text), loaded.image])


def _page(file: TextIO, path: Path, size: int, first: int, limit: int | None) -> ToolResult:
    text = _skip_to(file, first)
    if len(text) <= MAX_BYTES:
        text += file.read(MAX_BYTES + 1)
    wanted = text
    if limit and text.count("\n") >= limit:
        wanted = text[: len(text) - len(text.split("\n", limit)[-1])]
    cut = keep_head(wanted.replace("\0", "\ufffd"))
    if not cut.truncated and len(wanted) == len(text):
        return ToolResult.text(cut.content or "(empty file)")

    lines, exact = _count_lines(text, file)
    total = first - 1 + lines
    last = first - 1 + cut.output_lines
    about = "" if exact else "at least "
    if cut.first_line_exceeds_limit:
        command = f"sed -n '{first}{{p;q}}' {shlex.quote(str(path))} | head -c {MAX_BYTES}"
        notice = f"Line {first} is over the {short_size(MAX_BYTES)} limit. Use bash: {command}"
    elif cut.truncated:
        reason = f" ({short_size(MAX_BYTES)} limit)" if cut.truncated_by == "bytes" else ""
        notice = f"Showing lines {first}-{last} of {about}{total}{reason}."
    else:
        notice = f"{about}{plural(total - last, 'more line')} in the file.".capitalize()
    if cut.output_lines and last < total:
        notice += f" Use offset={last + 1} to continue."
    cut.total_lines, cut.total_bytes = total, size
    # A cut page has lost its last line end, and may itself end in a blank line.
    page = cut.content + "\n" * bool(cut.truncated and cut.output_lines)
    return ToolResult.text(with_notices(page, [notice]), cut.as_details() or None)


def _skip_to(file: TextIO, line: int) -> str:
    """Read past the lines before `line`. Returns what was read beyond them."""
    to_skip, skipped, unfinished = line - 1, 0, False
    while chunk := file.read(_CHUNK):
        if (breaks := chunk.count("\n")) >= to_skip:
            if rest := chunk.split("\n", to_skip)[-1] or file.read(_CHUNK):
                return rest
            to_skip, unfinished = 0, False
            break
        to_skip, unfinished = to_skip - breaks, not chunk.endswith("\n")
        if (skipped := skipped + len(chunk)) > _MAX_SKIPPED:
            raise ToolError(f"Line {line} is over 1GB into the file. Use bash with tail or sed.")
    if line == 1:
        return ""
    total = plural(line - 1 - to_skip + unfinished, "line")
    raise ToolError(f"Offset {line} is past the end of the file, which has {total}.")


def _count_lines(text: str, file: TextIO) -> tuple[int, bool]:
    """The lines in `text` and the rest of the file, and whether all were counted."""
    lines = text.count("\n")
    for _ in range(_MAX_COUNTED // _CHUNK):
        if not (chunk := file.read(_CHUNK)):
            return lines + (not text.endswith("\n")), True
        text = chunk
        lines += chunk.count("\n")
    return lines + (not text.endswith("\n")), False


TOOL = tool(read, effects=reads_path)
