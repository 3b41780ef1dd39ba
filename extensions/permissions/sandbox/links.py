"""Puts back a set-up link, such as `.claude`, that a sandboxed command has replaced.

A mount protects what a link leads to, but nothing can be mounted on the link itself.
"""

import contextlib
import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from omk.api import short_path


class SetupLinks:
    """The links among the configuration paths, with the targets that they had."""

    def __init__(self) -> None:
        self._targets: dict[Path, Path] = {}

    def note(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if target := _target(path):
                self._targets.setdefault(path, target)

    def restore(self) -> list[str]:
        """Returns a sentence for each link. What replaced one is kept: it may be the user's."""
        said = []
        for path, target in list(self._targets.items()):
            if _target(path) == target or not path.parent.is_dir():
                continue
            text = f"The sandbox protects the link {short_path(path)}, so omk put it back."
            try:
                if os.path.lexists(path):
                    text += f" What had replaced it is now {set_aside(path, 'replaced').name}."
                path.symlink_to(target)
            except OSError as error:
                text = f"The link {short_path(path)} was changed, and stays so: {error.strerror}."
            said.append(text)
        return said

    def forget(self) -> None:
        """Between runs, a change is the user's."""
        self._targets.clear()


def set_aside(path: Path, label: str) -> Path:
    """Give it a free name beside its own. Raises OSError."""
    names = (Path(f"{path}.{label}-{n}") for n in count(1))
    return path.rename(next(x for x in names if not os.path.lexists(x)))


def _target(path: Path) -> Path | None:
    with contextlib.suppress(OSError):
        return path.readlink()
    return None
