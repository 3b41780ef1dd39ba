"""Pictures of local pages, for extensions that judge how a page looks."""

from pathlib import Path
from typing import Protocol

from msgspec import Struct

from omk.api.context import Context


class Comparison(Struct, frozen=True):
    """A page's screenshot beside its reference. Both are PNG files of the same size."""

    screenshot: Path
    reference: Path
    differing: float
    """The share of the pixels that differ, from 0 to 1."""
    area: tuple[int, int, int, int] | None
    """The left, top, right and bottom of the smallest box around them."""
    problems: list[str]
    """What the page failed to load, and what it logged."""


class Screenshots(Protocol):
    """Takes screenshots in an installed Chromium. Guards judge each as a call of `screenshot`."""

    async def compare(
        self, page: str, reference: str, ctx: Context, *, width: int | None = None
    ) -> Comparison:
        """`reference` is an image file or another page. Raises OmkError.

        The window has the image's size, or its proportions if a `width` is given.
        """
