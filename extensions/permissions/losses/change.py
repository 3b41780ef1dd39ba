"""What one program does to files, or to something that is no file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

How = Literal["delete", "overwrite", "move", "append", "discard", "create"]
"""`discard` is git's overwriting or deleting of uncommitted work. `create` spares what exists."""


@dataclass(frozen=True)
class Change:
    """One program's effect on some paths."""

    how: How
    paths: Sequence[Path]
    somewhere: bool = False
    """It hits unknown files below these folders, not all that is in them."""


@dataclass(frozen=True)
class CertainLoss:
    """A loss that is certain from the command alone."""

    what: str
    """Completes "It would …"."""


@dataclass(frozen=True)
class MovedIn:
    """What arrives here is not the session's own, even under a new name."""

    path: Path
    source: Path


Effect = Change | CertainLoss | MovedIn
