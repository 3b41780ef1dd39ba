"""Turns piped stdin, `@file` arguments and messages into prompts."""

import os
import select
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from omk.ai.messages import Image
from omk.errors import OmkError
from omk.system.files import open_regular
from omk.system.paths import resolve_path
from omk.system.text import short_size

MAX_INPUT = 16 * 1024**2
_SILENT_SECONDS = 3


def read_stdin(needed: bool) -> str:
    """What was piped in. If there is a prompt besides, a silent stdin is remarked on."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([0], [], [], _SILENT_SECONDS)[0]:
        if not needed and stat.S_ISSOCK(os.fstat(0).st_mode):
            return ""  # a parent program's stdin that was left open, not a pipeline
        print("Waiting for stdin to end. Add </dev/null if it has no input.", file=sys.stderr)
    data = sys.stdin.buffer.read(MAX_INPUT + 1)
    return "".join(_text(data, "The piped input")) if data else ""


async def gather(
    piped: str, files: Sequence[str], messages: Sequence[str], cwd: Path, resize: bool
) -> tuple[list[str], list[Image]]:
    """The prompts, and the images that go with the first."""
    parts = [piped.rstrip("\n")]
    images = []
    for name in files:
        from omk.ai.images import load_image

        path = resolve_path(name, cwd)
        try:
            if loaded := load_image(path, resize=resize):
                images.append(loaded.image)
                parts.append(f'<file name="{path}">{loaded.note}</file>')
            else:
                parts.append(await _attachment(path))
        except OSError as error:
            raise OmkError(
                f"Cannot read @{name}: {error.strerror}. To send it as text, put -- before it."
            ) from None
    # Arguments that are not UTF-8 arrive holding lone surrogates.
    typed = [os.fsencode(message).decode(errors="replace") for message in messages]
    first = "\n".join(part for part in [*parts, *typed[:1]] if part.strip())
    return [prompt for prompt in [first, *typed[1:]] if prompt.strip()], images


async def _attachment(path: Path) -> str:
    """The file as `read` would show it, but whole. Raises OSError and OmkError."""
    from omk.agent.tool import ToolError
    from omk.tools.files.documents import is_pdf, notebook_text, pdf_text

    with open_regular(path) as file:
        data = file.read(MAX_INPUT + 1)
    try:
        shown = await pdf_text(path, str(path)) if is_pdf(data) else notebook_text(path, str(path))
    except ToolError as error:
        raise OmkError(str(error)) from None
    if shown is not None:
        text, _ = _text(shown.encode(), str(path))
        return f'<file name="{path}" shown="as text">\n{text}\n</file>'
    text, notice = _text(data, str(path))
    return f'<file name="{path}">\n{text}\n</file>{notice}'


def _text(data: bytes, name: str) -> tuple[str, str]:
    """The text, and what the model must be told after it."""
    from omk.tools.files.bom import NOT_UTF8, has_foreign_bytes, is_binary, text_of_bytes
    from omk.tools.files.diffs import readable

    if len(data) > MAX_INPUT:
        raise OmkError(
            f"{name} is over the {short_size(MAX_INPUT)} limit. Name the file in the message "
            "instead, and the model will read the parts it needs."
        )
    if is_binary(data):
        raise OmkError(
            f"{name} is binary, or UTF-16 without a byte order mark. "
            "Give UTF-8 text, or an image or a PDF as @file."
        )
    text = text_of_bytes(data)
    if not has_foreign_bytes(text):
        return readable(text), ""
    print(
        f"{name} is not UTF-8, so the model sees \ufffd for some of its letters. "
        "To show them, convert it with iconv.",
        file=sys.stderr,
    )
    return readable(text), f"\n[{NOT_UTF8}]"
