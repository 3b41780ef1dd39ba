"""The read tool."""

import io
import os
from pathlib import Path
from typing import Annotated

from omk.agent.tool import ToolError, ToolResult
from omk.ai.images import image_type, load_image
from omk.ai.messages import Text
from omk.api.context import Context
from omk.api.tools import tool
from omk.errors import OmkError
from omk.system.files import open_regular
from omk.system.paths import resolve_path
from omk.tools import seen, turns
from omk.tools.effects import reads_path
from omk.tools.files import MAX_FILE, refuse_binary
from omk.tools.limits import output_limit, with_notices
from omk.tools.marks import as_text
from omk.tools.paging import Window, read_page


async def read(
    ctx: Context,
    path: str,
    offset: Annotated[int | None, "First line, from 1"] = None,
    limit: Annotated[int | None, "Number of lines"] = None,
) -> ToolResult:
    """Read a text file (up to 2000 lines or 50KB a call) or an image."""

    window = Window(
        max(offset or 1, 1), limit if limit and limit > 0 else None, output_limit(ctx.model)
    )

    def work() -> ToolResult:
        target = resolve_path(path, ctx.cwd)
        with open_regular(target) as file:
            head = file.read(8192)
            if image_type(head):
                return _image(target, ctx)
            size = os.fstat(file.fileno()).st_size
            refuse_binary(head, path, size)
            data = head + file.read(MAX_FILE + 1 - len(head)) if size <= MAX_FILE else None
            if data is None or len(data) > MAX_FILE:  # too large to change, so none is recorded
                return read_page(as_text(file), window, size, target).result
        # The page and the version come from the same bytes, even if the file is being changed.
        page = read_page(as_text(io.BytesIO(data)), window, size, target)
        name, version = seen.identity(target, ctx.cwd), seen.file_version(data)
        shown = seen.Shown(name, version, window.first, page.last, page.total)
        return ToolResult(
            page.result.content, (page.result.details or {}) | seen.as_details([shown])
        )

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


TOOL = tool(read, effects=reads_path)
