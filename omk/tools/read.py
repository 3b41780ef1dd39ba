"""The read tool."""

import io
import os
from pathlib import Path

from omk.agent.tool import ToolError, ToolResult
from omk.ai.images import image_type, load_image
from omk.ai.messages import Text, text_of
from omk.api.context import Context
from omk.api.limits import output_limit
from omk.errors import OmkError
from omk.system.files import open_regular
from omk.system.paths import resolve_path
from omk.system.text import short_size
from omk.system.threads import in_thread
from omk.tools.files import file_order, notebooks, seen
from omk.tools.files.access import MAX_FILE
from omk.tools.files.bom import as_text, is_binary
from omk.tools.files.documents import is_pdf, notebook_text, pdf_text
from omk.tools.files.paging import PageRequest, read_page
from omk.tools.limits import with_notices

_DAMAGED_NOTEBOOK = "This is not a valid notebook, so it is shown as it is stored."


async def read(ctx: Context, path: str, offset: int | None, limit: int | None) -> ToolResult:
    if offset and offset < 0:
        raise ToolError("offset counts from the first line. For a file's end, use bash with tail.")
    count = limit if limit and limit > 0 else None
    window = PageRequest(max(offset or 1, 1), count, output_limit(ctx.model))

    def work() -> ToolResult | Path:
        """The result, or the path of a PDF, which another process must read."""
        target = resolve_path(path, ctx.cwd)
        with open_regular(target) as file:
            head = file.read(8192)
            if image_type(head):
                return _image(target, ctx)
            if is_pdf(head):
                return target
            if (cells := notebook_text(target, path)) is not None:
                return _document(cells, window)
            size = os.fstat(file.fileno()).st_size
            if is_binary(head):
                raise ToolError(
                    f"{path} is a binary file of {short_size(size)}, or UTF-16 without a byte "
                    "order mark. Inspect it with a command such as file, xxd or strings."
                )
            data = head + file.read(MAX_FILE + 1 - len(head)) if size <= MAX_FILE else None
            if data is None or len(data) > MAX_FILE:  # too large to change, so none is recorded
                return read_page(as_text(file), window, size, target).result
        return _text(data, window, target, ctx.cwd)

    found = await file_order.look(f"read {path}", work)
    if isinstance(found, ToolResult):
        return found
    return await in_thread(_document, await pdf_text(found, path), window)


def _text(data: bytes, window: PageRequest, target: Path, cwd: Path) -> ToolResult:
    """The page and the version come from the same bytes, even if the file is being changed."""
    result, last, total = read_page(as_text(io.BytesIO(data)), window, len(data), target)
    name = seen.identity(target, cwd)
    version = seen.file_version(data)
    shown = seen.Shown(name, version, window.first, last, total)
    notices = [_DAMAGED_NOTEBOOK] if notebooks.has_notebook_suffix(target) else []
    text = with_notices(text_of(result.content), notices)
    return ToolResult.text(text, (result.details or {}) | seen.as_details([shown]))


def _document(text: str, window: PageRequest) -> ToolResult:
    return read_page(io.StringIO(text, newline="\n"), window, len(text.encode()), None).result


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
