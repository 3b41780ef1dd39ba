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
    return _text(sys.stdin.buffer.read(MAX_INPUT + 1), "The piped input")


def gather(
    piped: str, files: Sequence[str], messages: Sequence[str], cwd: Path, resize: bool
) -> tuple[list[str], list[Image]]:
    """The prompts, and the images that go with the first."""
    parts, images = [piped.rstrip("\n")], []
    for name in files:
        from omk.ai.images import load_image

        path = resolve_path(name, cwd)
        try:
            if loaded := load_image(path, resize=resize):
                images.append(loaded.image)
                parts.append(f'<file name="{path}">{loaded.note}</file>')
                continue
            with open_regular(path) as file:
                text = _text(file.read(MAX_INPUT + 1), str(path))
        except OSError as error:
            raise OmkError(
                f"Cannot read @{name}: {error.strerror}. To send it as text, put -- before it."
            ) from None
        parts.append(f'<file name="{path}">\n{text}\n</file>')
    # Arguments that are not UTF-8 arrive holding lone surrogates.
    typed = [os.fsencode(message).decode(errors="replace") for message in messages]
    first = "\n".join(part for part in [*parts, *typed[:1]] if part.strip())
    return [prompt for prompt in [first, *typed[1:]] if prompt.strip()], images


def _text(data: bytes, name: str) -> str:
    if len(data) > MAX_INPUT:
        raise OmkError(
            f"{name} is over the {short_size(MAX_INPUT)} limit. Name the file in the message "
            "instead, and the model will read the parts it needs."
        )
    if b"\0" in data:
        raise OmkError(f"{name} is binary or UTF-16. Give UTF-8 text, or an image as @file.")
    return data.decode("utf-8-sig", "replace")
