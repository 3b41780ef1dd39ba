"""Works out what a series of recorded changes does to the files as they are now."""

import os
from collections.abc import Sequence

from msgspec import Struct

from .scan import covers
from .store import Blob, Edits, Pair, Store

Chain = list[tuple[Blob | None, Blob | None]]
"""The changes to one path, in order. A gap between two of them is a change by hand."""


class Plan(Struct):
    edits: Edits = {}
    """What can be done without losing a change that was made by hand."""
    conflicts: Edits = {}

    @property
    def everything(self) -> Edits:
        return self.edits | self.conflicts


async def chains(store: Store, steps: Sequence[Pair]) -> dict[str, Chain]:
    found: dict[str, Chain] = {}
    for edits in await store.edits(steps):
        for path, (old, new) in edits.items():
            chain = found.setdefault(path, [])
            if chain and chain[-1][1] == old:
                old = chain.pop()[0]
            if old != new:
                chain.append((old, new))
    return {path: chain for path, chain in sorted(found.items()) if chain}


async def net_edits(store: Store, steps: Sequence[Pair]) -> Edits:
    """Each touched file, from before its first change to after its last."""
    ends = {path: (c[0][0], c[-1][1]) for path, c in (await chains(store, steps)).items()}
    return {path: (old, new) for path, (old, new) in ends.items() if old != new}


async def make_plan(store: Store, steps: Sequence[Pair], exact: Pair | None) -> Plan:
    plan = Plan()
    wanted = await chains(store, steps) | await chains(store, [exact] if exact else [])
    if not wanted:
        return plan
    now = await store.take()
    present, unseen = await store.blobs_at(now, wanted.keys()), store.unseen(now)
    for path, chain in wanted.items():
        current, final = present.get(path), chain[-1][1]
        hidden = current is None and covers(unseen, path) and os.path.lexists(store.root / path)
        if current == final or hidden:
            continue
        clean, result = await _follow(store, current, chain)
        if not clean:
            plan.conflicts[path] = current, final
        elif result != current:
            plan.edits[path] = current, result
    return plan


async def _follow(store: Store, blob: Blob | None, chain: Chain) -> tuple[bool, Blob | None]:
    for old, new in chain:
        if blob in (old, new):
            blob = new
        elif not (blob and old and new) or "120000" in (blob.mode, old.mode, new.mode):
            return False, None
        else:
            id = _changed_one(old.id, blob.id, new.id) or await store.merge(old.id, blob.id, new.id)
            if id is None:
                return False, None
            blob = Blob(_changed_one(old.mode, blob.mode, new.mode) or blob.mode, id)
    return True, blob


def _changed_one(base: str, ours: str, theirs: str) -> str | None:
    """None if the two sides differ from the base and from each other."""
    return theirs if ours in (base, theirs) else ours if theirs == base else None
