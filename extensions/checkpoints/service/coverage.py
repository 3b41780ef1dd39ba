"""Tells a guard what would be lost for good with some files and folders."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from omk.api import OmkError, in_thread
from omk.api.services.snapshots import Uncovered

from ..session_store import SessionStore
from ..store.ignored import in_regenerable, is_regenerable
from ..store.scanning.scan import covers
from ..store.scope import located

MAX_NAMED = 20
MAX_ENTRIES = 2000


async def find_uncovered(stores: SessionStore, paths: Sequence[Path]) -> Uncovered:
    places = await in_thread(lambda: [*dict.fromkeys(map(located, filter(os.path.lexists, paths)))])
    root = stores.ctx.cwd.resolve()
    if places and not stores.unavailable_reason:
        try:
            store = await stores.open()
            root = store.root
            unseen = set[str]()
            if any(x.is_relative_to(root) or root.is_relative_to(x) for x in places):
                unseen = (await store.take_full(quick=True)).listing.unseen | {".git/"}
                unseen |= {f"{folder}/.git/" for folder in store.notes.nested}
            return await in_thread(lambda: _classify(_not_held(places, root, unseen), root))
        except OmkError:
            pass
    return await in_thread(_classify, places, root)


def _not_held(places: Iterable[Path], root: Path, unseen: set[str]) -> list[Path]:
    found = []
    for place in places:
        if not place.is_relative_to(root):
            found.append(place)
            continue
        name = "" if place == root else f"{place.relative_to(root).as_posix()}/"
        if covers(unseen, name) or name[:-1] in unseen:
            found.append(place)
        else:
            found += [root / path for path in sorted(unseen) if path.startswith(name)]
    return found


def _classify(places: Sequence[Path], root: Path) -> Uncovered:
    found = Uncovered()
    waiting = []
    looked = 0
    for place in reversed(places):
        inside = place.is_relative_to(root) and ".git" not in place.relative_to(root).parts
        if inside and in_regenerable(root, place.relative_to(root).as_posix()):
            found.regenerable.append(place)
        elif os.path.lexists(place):
            waiting.append(place)
    while waiting and len(found.lost) < MAX_NAMED:
        place = waiting.pop()
        folder = os.path.isdir(place) and not place.is_symlink()  # noqa: PTH112
        if place != root and is_regenerable(place, folder):
            found.regenerable.append(place)
        elif not folder or place.name == ".git" or looked > MAX_ENTRIES:
            found.lost.append(place)
        else:
            try:
                with os.scandir(place) as entries:
                    first = [Path(x) for _, x in zip(range(MAX_ENTRIES), entries, strict=False)]
            except OSError:
                first = []
                found.lost.append(place)
            looked += len(first)
            if len(first) == MAX_ENTRIES:
                found.lost.append(place)
            else:
                waiting += sorted(first, reverse=True)
    return found
