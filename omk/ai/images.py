"""Prepares an image for a model: judged by its content, checked, and shrunk to fit."""

import base64
import io
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from omk.ai.messages import Image
from omk.errors import OmkError
from omk.system.files import open_regular
from omk.system.patterns import lazy_pattern
from omk.system.text import short_size

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_FILE = 50 * 1024**2
MAX_PIXELS = 64_000_000
MAX_SIDE = 2000
MAX_SENT = int(4.5 * 1024**2) * 3 // 4
"""Bytes, so that the base64 stays under 4.5 MB."""
MAX_UNRESIZED = 15 * 1024**2

_SIGNATURES = lazy_pattern(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff[^\xf7])"
    rb"|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


class LoadedImage(Struct):
    """An image that is ready to send to a model."""

    image: Image
    note: str = ""
    """For the model, if the image was scaled."""


def image_type(head: bytes) -> str | None:
    """The MIME type that the first 12 bytes show, if models take that type."""
    match = _SIGNATURES.match(head)
    return f"image/{match.lastgroup}" if match else None


def load_image(source: Path | bytes, *, resize: bool = True) -> LoadedImage | None:
    """None if it is no image. OmkError if it is damaged or too large. Blocks, so use a thread."""
    if isinstance(source, Path):
        with open_regular(source) as file:
            head = file.read(12)
            data = head + file.read(MAX_FILE) if image_type(head) else head
    else:
        data = source
    if not (mime_type := image_type(data)):
        return None
    name = source.name if isinstance(source, Path) else "The image"
    if len(data) > (limit := MAX_FILE if resize else MAX_UNRESIZED):
        advice = "Make it smaller" + ("." if resize else " or turn on images.autoResize.")
        raise OmkError(f"{name} is over the {short_size(limit)} limit for images. {advice}")
    data = _mended(data)
    with _decode(data, name) as picture:
        fits = len(data) <= MAX_SENT and max(picture.size) <= MAX_SIDE
        if (fits or not resize) and not getattr(picture, "is_animated", False):
            return LoadedImage(_block(data, mime_type))
        return _shrink(picture)


def _mended(data: bytes) -> bytes:
    """A PNG without its damaged optional chunks, which browsers skip but Pillow refuses."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept = [data[:8]]
    start = 8
    while start < len(data):
        chunk = data[start : start + 12 + int.from_bytes(data[start : start + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]:
            kept.append(chunk)
        start = len(data) if chunk[4:8] == b"IEND" else start + len(chunk)
    return b"".join(kept)


def _decode(data: bytes, name: str) -> "Picture":
    """Decode all of it, because a provider would refuse a damaged image on every later turn."""
    import warnings

    import PIL.Image

    too_large = OmkError(f"{name} has over {MAX_PIXELS // 10**6} megapixels. Make it smaller.")
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = PIL.Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"])
            if picture.width * picture.height <= MAX_PIXELS:
                picture.load()
                return picture
    except PIL.Image.DecompressionBombError:
        pass
    except (OSError, SyntaxError, ValueError, EOFError):
        raise OmkError(f"{name} is a damaged image. Export it again.") from None
    raise too_large


def _shrink(original: "Picture") -> LoadedImage:
    import PIL.Image
    import PIL.ImageOps

    PIL.ImageOps.exif_transpose(original, in_place=True)
    width, height = original.size
    picture = original.convert("RGBA" if original.has_transparency_data else "RGB")
    side = MAX_SIDE
    while True:
        picture.thumbnail((side, side), PIL.Image.Resampling.LANCZOS)
        if image := _encode(picture):
            break
        side = max(picture.size) * 3 // 4
    if picture.size == (width, height):
        return LoadedImage(image)
    return LoadedImage(
        image,
        f"Scaled from {width}x{height} to {picture.width}x{picture.height}. Multiply "
        f"coordinates by {max(width, height) / max(picture.size):.2f} to get the original's.",
    )


def _encode(picture: "Picture") -> Image | None:
    """The best encoding that is small enough."""
    for quality in (None, 80, 70, 55, 40):
        buffer = io.BytesIO()
        if quality is None:
            picture.save(buffer, "PNG")
        else:
            picture.convert("RGB").save(buffer, "JPEG", quality=quality)
        if buffer.tell() <= MAX_SENT:
            return _block(buffer.getvalue(), "image/jpeg" if quality else "image/png")
    return None


def _block(data: bytes, mime_type: str) -> Image:
    return Image(base64.b64encode(data).decode(), mime_type)
