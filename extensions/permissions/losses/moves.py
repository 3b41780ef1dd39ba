"""Follows files through the moves of one call, which is judged before any of it has run."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path


class Moves:
    """Knows where the files are now that will be at a path once the moves so far have run."""

    def __init__(self) -> None:
        self._origins: dict[Path, list[Path]] = {}

    def note(self, source: Path, place: Path) -> None:
        origins = [source, *self.origins([source])]
        self._origins = {k: x for k, x in self._origins.items() if not k.is_relative_to(source)}
        self._origins[place] = origins

    def pairs(self) -> list[tuple[Path, Path]]:
        """Each place that something ends up at, with where that is now."""
        every = ((place, x) for place, origins in self._origins.items() for x in origins)
        return [(place, x) for place, x in every if os.path.lexists(x)]

    def origins(self, paths: Iterable[Path]) -> list[Path]:
        """The present paths of all that will have been moved to these, or below them."""
        if not self._origins:
            return []
        return [x for path in paths for x in self._origins_of(path) if os.path.lexists(x)]

    def _origins_of(self, path: Path) -> Iterator[Path]:
        # A pattern that matches nothing yet has been left as it was written.
        is_pattern = glob.has_magic(str(path))
        for place, origins in self._origins.items():
            if place.is_relative_to(path):
                yield from origins
            elif path.is_relative_to(place):
                below = path.relative_to(place)
                for origin in origins:
                    yield from origin.glob(str(below)) if is_pattern else [origin / below]
            elif is_pattern and any(x.match(str(path)) for x in (place, *place.parents)):
                yield from origins
