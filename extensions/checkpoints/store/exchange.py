"""Copies snapshots between the store and other git repositories."""

import dataclasses
import json
import re
from pathlib import Path

from omk.api import Git
from omk.api.services.snapshots import SnapshotExpired

from .store import Store

_SUBMODULE = "160000"


async def export(store: Store, id: str, objects: Path) -> str:
    with store.busy():
        store.touch(id)
        await _copy_objects(store, id[:40], store.git.objects, objects)
    return id[:40]


async def adopt(store: Store, tree: str, objects: Path) -> str:
    if not re.fullmatch(r"[0-9a-f]{40}", tree):
        raise SnapshotExpired
    with store.busy():
        await _copy_objects(store, tree, objects, store.git.objects)
        blobs = await store.blobs_at(tree, ())
        return await store.only({path: x for path, x in blobs.items() if x.mode != _SUBMODULE})


async def _copy_objects(store: Store, tree: str, source: Path, target: Path) -> None:
    """Only those that the target lacks, so that many snapshots take little more room than one."""
    alone = _with_variable(store.git.launcher, "GIT_OBJECT_DIRECTORY", str(target))
    quoted = json.dumps(str(source), ensure_ascii=False)  # or a colon would end the path
    both = _with_variable(alone, "GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted)
    ids = await both.output("rev-list", "--objects", "--no-object-names", tree)
    found = await alone.output("cat-file", "--batch-check", stdin=ids)
    if missing := re.findall(rb"(?m)^(\w+) missing$", found):
        await both.output("pack-objects", "-q", target / "pack/pack", stdin=b"\n".join(missing))


def _with_variable(git: Git, name: str, value: str) -> Git:
    return dataclasses.replace(git, env={**git.env, name: value})
