"""Sets aside the settings that a sandboxed command has made in a subfolder.

An omk or Claude Code that is started there later would run their hooks outside the sandbox. No
mount can forbid a name in every folder, least of all in one that the command has yet to make.
"""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from omk.api import short_path

from .links import set_aside

_CLOCK_SLACK_SECONDS = 2
"""File systems date a change by a coarser clock."""


class NewSettings:
    """The project's settings from before the run's first sandboxed command."""

    def __init__(self) -> None:
        self._search: Callable[[], Iterable[Path]] | None = None
        self._known: set[Path] = set()
        self._since = 0.0

    def watch(self, search: Callable[[], Iterable[Path]], known: Iterable[Path]) -> None:
        """Call it before a command, with what `search` gives now."""
        if self._search is None:
            self._known = set(known)
            self._since = time.time() - _CLOCK_SLACK_SECONDS
        self._search = search

    def set_aside(self) -> list[str]:
        """Returns a sentence for each. It searches the disk."""
        said = []
        for path in set(self._search() if self._search else ()) - self._known:
            try:
                # The search is cut short in a huge tree, so it can come upon an old one.
                if path.lstat().st_ctime >= self._since:
                    name = set_aside(path, "disabled").name
                    said.append(
                        f"The sandbox allows no new settings, so {short_path(path)} is now {name}."
                    )
            except FileNotFoundError:
                continue
            except OSError as error:
                said.append(f"A command made {short_path(path)}, which stays: {error.strerror}.")
        return said

    def forget(self) -> None:
        """Between runs, a change is the user's."""
        self._search = None
