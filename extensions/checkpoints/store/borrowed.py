"""File contents that the store has from the user's repository, and has not copied yet.

They are held by hard links to the repository's object files, so nothing that happens to the
repository takes them away. Each folder in `borrowed/` has the tree that needs it in its name, and
goes once that tree's objects are packed in the store. Git sees these folders only when it reads
contents. If it saw them when it writes, later snapshots could come to depend on them too.
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from omk.api import FileLock, GitError, in_thread

from .git import StoreGit

_COPY_SECONDS = 600
# It may outlive omk. The lock that it gets as its input is held until the folder is gone.
_COPY_DETACHED = """exec 3<&0; folder=$1; shift
{ echo "${folder##*-}" | nice "$@" && rm -rf "$folder"; } >/dev/null 2>&1 &"""


def link_objects(source: Path, target: Path, ids: Collection[bytes]) -> None:
    """Link all packs, and the loose objects with these ids. It blocks, and raises OSError."""
    names = [f"pack/{x.stem}{end}" for x in source.glob("pack/*.idx") for end in (".pack", ".idx")]
    for folder in source.glob("[0-9a-f][0-9a-f]"):
        prefix = folder.name
        loose = (x for x in os.listdir(folder) if os.fsencode(prefix + x) in ids)  # noqa: PTH208
        names += [f"{prefix}/{name}" for name in loose]
    for name in {name.partition("/")[0] for name in names}:
        (target / name).mkdir()
    for name in names:
        os.link(f"{source}/{name}", f"{target}/{name}")


async def copy_tree(git: StoreGit, tree: str, source: Path) -> None:
    """Pack all that a tree needs in the store."""
    await git.seeing([source])(*_packing(git), stdin=f"{tree}\n".encode(), timeout=_COPY_SECONDS)


async def copy_now(git: StoreGit) -> None:
    """Make the store whole. It does not wait for another omk that is doing the same."""
    for folder in git.borrowed():
        tree = folder.name[-40:]
        try:
            await copy_tree(git, tree, folder)
        except GitError:  # that one may have finished, and removed the source just then
            await copy_tree(git, tree, folder)
        await in_thread(shutil.rmtree, folder, ignore_errors=True)


async def copy_in_background(git: StoreGit) -> None:
    for folder in git.borrowed()[:1]:
        if lock := FileLock.try_acquire(git.objects.parent / "packing"):
            with lock:
                seeing = git.seeing([folder])
                await seeing.detach(_COPY_DETACHED, [folder], _packing(git), lock)


def _packing(git: StoreGit) -> tuple[str, ...]:
    options = ("-q", "--revs", "--window=0", "--delta-base-offset")
    return "pack-objects", *options, str(git.objects / "pack" / "pack")
