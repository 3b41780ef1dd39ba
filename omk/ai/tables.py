"""Reads the data files of this package."""

from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


def load_table(name: str, shape: type[T]) -> T:
    return msgspec.json.decode(
        (Path(__file__).parent / "data" / f"{name}.json").read_bytes(), type=shape
    )
