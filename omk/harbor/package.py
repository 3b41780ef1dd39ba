"""Packs the omk that is running, since no index has it and the name there may be a stranger's."""

import base64
import hashlib
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from omk import __version__
from omk.config.paths import bundled

_BUNDLED = ("themes", "extensions", "CHANGELOG.md")


def write_wheel(folder: Path) -> Path:
    """A wheel of this omk, whether it was installed from one or runs from a checkout."""
    info = f"omk-{__version__}.dist-info"
    own = metadata.distribution("omk")
    headers = [
        "Metadata-Version: 2.1",
        "Name: omk",
        f"Version: {__version__}",
        f"Requires-Python: {own.metadata['Requires-Python']}",
        *(f"Provides-Extra: {x}" for x in own.metadata.get_all("Provides-Extra", [])),
        *(f"Requires-Dist: {x}" for x in own.requires or []),
    ]
    files = dict(_files(Path(__file__).parents[1], "omk"))
    for name in _BUNDLED:
        files.update(_files(bundled(name), f"omk/_bundled/{name}"))
    texts = {
        "METADATA": "\n".join(headers),
        "WHEEL": "Wheel-Version: 1.0\nGenerator: omk\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "entry_points.txt": "[console_scripts]\nomk = omk.cli.main:main",
    }
    files |= {f"{info}/{name}": f"{text}\n".encode() for name, text in texts.items()}
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    path = folder / f"omk-{__version__}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path


def constraints() -> str:
    """The versions of the libraries here. litellm's decides which models and prices omk knows."""
    versions: dict[str, str] = {}
    for found in metadata.distributions():
        if found.name and found.name != "omk":
            versions.setdefault(found.name.lower().replace("_", "-"), found.version)
    return "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()))


def _files(source: Path, target: str) -> Iterator[tuple[str, bytes]]:
    for path in [source, *sorted(source.rglob("*"))]:
        inside = path.relative_to(source)
        if path.is_file() and "__pycache__" not in inside.parts:
            yield (target / inside).as_posix(), path.read_bytes()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
