"""Edits as text: unified diffs, patches and counts of lines."""

import re

from omk.api import Git, OmkError

from ..settings import MB
from .blobs import Edits
from .store import Store

MAX_DIFF_BYTES = 16 * MB


async def diff(store: Store, edits: Edits) -> str:
    return await diff_trees(store, *await _trees(store, edits))


async def diff_trees(store: Store, old: str, new: str) -> str:
    options = ("-r", "-p", "--full-index")
    try:
        text = await store.git.reader()("diff-tree", *options, old, new, limit=MAX_DIFF_BYTES)
    except OmkError as error:
        raise OmkError(f"{error} Ask for one file or folder.") from None
    return text.decode(errors="replace")


async def patch(store: Store, edits: Edits) -> bytes:
    """What `git apply` takes, binary files included."""
    old, new = await _trees(store, edits)
    return await store.git.reader()("diff-tree", "-r", "-p", "--binary", old, new)


async def line_counts(store: Store, edits: Edits) -> dict[str, tuple[int, int]]:
    """Lines added and removed, by path. Binary files have none."""
    with store.busy():
        old = store.objects.numbered(old for old, _ in edits.values())
        new = store.objects.numbered(new for _, new in edits.values())
        lines = Git.split_paths(await store.git.reader()("diff-tree", "-z", "--numstat", old, new))
    paths = list(edits)
    rows = (line.split("\t") for line in lines)
    return {paths[int(n)]: (int(added), int(removed)) for added, removed, n in rows if added != "-"}


async def hunks_by_path(store: Store, edits: Edits) -> dict[str, str]:
    """Each text file's unified diff, without headers, which would quote an unusual name."""
    with store.busy():
        old = store.objects.numbered(old for old, _ in edits.values())
        new = store.objects.numbered(new for _, new in edits.values())
        text = await diff_trees(store, old, new)
    paths = list(edits)
    found: dict[str, str] = {}
    parts = re.split(r"(?:\A|\n)diff --git a/(\d+) [^\n]*", text)
    for number, part in zip(parts[1::2], parts[2::2], strict=True):
        _, start, hunks = part.partition("\n@@")
        # A file that became a link has two parts.
        found[paths[int(number)]] = found.get(paths[int(number)], "") + start + hunks
    return found


async def _trees(store: Store, edits: Edits) -> tuple[str, str]:
    """Two trees that hold only the edited files: as they were, and as they become."""
    old = await store.write_tree(None, {path: old for path, (old, _) in edits.items() if old})
    new = await store.write_tree(None, {path: new for path, (_, new) in edits.items() if new})
    return old, new
