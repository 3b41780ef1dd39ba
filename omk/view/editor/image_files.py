"""Finds the image files that a message names, or that were dropped on the terminal."""

import shlex
from pathlib import Path

from omk.ai.messages import Image
from omk.errors import OmkError
from omk.system.files import open_regular
from omk.system.paths import resolve_path
from omk.system.patterns import lazy_pattern
from omk.system.threads import in_thread

_MAX_DROP = 8192
_ENDING = r"\.(?:png|jpe?g|gif|webp)"
_MENTION = lazy_pattern(rf'(?i)(?<![^\s(])@(?:"([^"\n]+{_ENDING})"|(\S{{0,1024}}{_ENDING})\b)')


def dropped(text: str, cwd: Path) -> list[Path]:
    """The files, if a paste is nothing but the full paths of images, as a terminal quotes them."""
    text = text.strip()
    if len(text) > _MAX_DROP or not text.lstrip("'\"").startswith(("/", "~/", "file://")):
        return []
    try:
        words = shlex.split(text)
    except ValueError:
        words = []
    for names in (text.splitlines(), words):
        paths = [resolve_path(_from_url(name), cwd) for name in names]
        if paths and all(map(_is_image, paths)):
            return paths
    return []


def mentioned(text: str, cwd: Path) -> list[Path]:
    """The images named with `@`."""
    paths = (resolve_path(match[1] or match[2], cwd) for match in _MENTION.finditer(text))
    return [path for path in dict.fromkeys(paths) if _is_image(path)]


async def read(source: Path | bytes, resize: bool) -> Image:
    """Raises OmkError."""
    from omk.ai.images import load_image

    try:
        loaded = await in_thread(load_image, source, resize=resize)
    except OSError as error:
        raise OmkError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if loaded is None:
        raise OmkError("That is not a PNG, JPEG, GIF or WebP image.")
    return loaded.image


def _from_url(name: str) -> str:
    if not name.startswith("file://"):
        return name
    from urllib.parse import unquote

    return "/" + unquote(name.removeprefix("file://").partition("/")[2]).replace("\0", "")


def _is_image(path: Path) -> bool:
    from omk.ai.images import image_type

    try:
        with open_regular(path) as file:
            return image_type(file.read(12)) is not None
    except OSError:
        return False
