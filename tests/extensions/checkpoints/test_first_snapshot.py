"""A first snapshot takes what it can from the user's repository, and owes it nothing afterwards."""

import errno
import os
import time

import pytest

from extensions.checkpoints.store.scanning.seed import MIN_FILES
from extensions.checkpoints.store.store import store_folder
from omk.api import FileLock
from tests.extensions.checkpoints.conftest import contents, stores
from tests.sessions.desk import sh, state
from tests.support.wait import eventually

BYPASS = {"permissions": {"defaultMode": "bypassPermissions"}}
PLAIN = {"plain/a", "plain/deep/c", *(f"plain/{number}" for number in range(MIN_FILES))}


@pytest.fixture(autouse=True)
def repository(project):
    sh(project, "git init -q; mkdir -p plain/deep")
    for name in PLAIN:
        (project / name).write_text(f"{name}\n")


@pytest.fixture
def no_copy(project):
    """Holds the lock that the copy in the background needs, so that none is made."""
    store_folder(project).mkdir(parents=True)
    with FileLock.try_acquire(store_folder(project) / "packing") as lock:
        yield lock


def commit(project, then="true"):
    """The index is dated after the files, as it is unless all happens in one tick of the clock."""
    sh(project, f"git add -A; git commit -qm one; {then}")
    os.utime(project / ".git/index", (time.time() + 0.02,) * 2)


def on_disk(project):
    return {x: data for x, (_, data) in state(project).items() if ".git" not in x.split("/")}


def read_by_git(calls):
    """The files that were stored from the disk."""
    inputs = (data for command, data in calls if command == "update-index")
    return {path for data in inputs for path in data.decode().split("\0")}


@pytest.mark.parametrize(
    "then",
    [
        "true",
        "git gc -q",
        "git update-index --index-version 4",
        "echo new >added; git add -N added",
        "git worktree add -q ../other",
    ],
)
async def test_what_git_has_is_not_read_again(open_store, project, git_calls, then):
    commit(project, then)
    store = await open_store()
    assert await contents(store, await store.take()) == on_disk(project)
    assert not read_by_git(git_calls) & PLAIN


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (r"git config core.autocrlf true; printf 'a\r\n' >f", "git config core.autocrlf false"),
        (r"echo 'f text' >.gitattributes; printf 'a\r\n' >f", "true"),
        (
            "git config filter.x.clean 'tr a b'; echo 'f filter=x' >.gitattributes; echo a >f",
            "true",
        ),
        (
            "git config filter.x.clean cksum; echo 'f filter=x' >.gitattributes; echo a >f",
            "rm .gita*",
        ),
        ("echo 'f ident' >.gitattributes; echo '$Id: 1 $' >f", "true"),
        (r"echo 'f working-tree-encoding=IBM037' >.gitattributes; printf '\201' >f", "true"),
        ("echo a >f; touch -t 200001010000 f", "sleep 0.02; echo b >f; touch -t 200001010000 f"),
        ("echo a >f", "git update-index --assume-unchanged f; echo bb >f"),
        ("echo a >f", "git update-index --skip-worktree f; rm f"),
        ("echo a >f", "echo bb >f; git add f; echo a >f"),
        ("echo a >f", "id=$(git rev-parse :f | sed 's|..|&/|'); rm -f .git/objects/$id"),
        ("echo a >f; ln -s f link", "git update-index --split-index"),
        ("echo a >f; ln -s f link", "mv plain real; ln -s real plain"),
        ("echo a >f", "head -c 100 .git/index >cut; mv cut .git/index"),
        ("rm -rf .git; git init -q --object-format=sha256", "true"),
    ],
)
async def test_a_snapshot_has_the_bytes_on_disk_whatever_git_has(
    open_store, project, before, after
):
    sh(project, before)
    commit(project, after)
    store = await open_store()
    assert await contents(store, await store.take()) == on_disk(project)


async def test_a_file_as_new_as_the_index_is_read(open_store, project, git_calls):
    sh(project, "sleep 0.02; echo a >f")
    commit(project)
    os.utime(project / ".git/index", ns=((project / "f").stat().st_ctime_ns,) * 2)
    await (await open_store()).take()
    assert read_by_git(git_calls) - {""} == {"f"}


async def test_limits_and_nested_repositories_hold_for_what_git_has(open_store, project):
    sh(project, "seq 1000 >large")
    commit(project, "git init -q plain/deep")
    store = await open_store(max_file_mb=0.001)
    assert (await contents(store, await store.take())).keys() == PLAIN
    assert (store.notes.large, store.notes.nested) == ({"large"}, {"plain/deep"})


@pytest.mark.parametrize("packed", ["true", "git gc -q"])
@pytest.mark.parametrize(
    "ruin",
    ["rm -rf .git", "git update-ref -d HEAD; rm -r .git/index .git/logs; git gc -q --prune=now"],
)
async def test_undo_needs_nothing_of_the_repository(open_desk, project, no_copy, packed, ruin):
    sh(project, "chmod 600 plain/a; git config core.filemode false; echo a >f")
    commit(project, f"{packed}; chmod +x f")
    before = {path: file for path, file in state(project).items() if ".git/" not in path}
    desk = await open_desk(settings=BYPASS)
    await desk.run(f"{ruin}; rm -r plain; sh -c 'rm $0' f")
    assert list(stores()[0].glob("borrowed/*"))
    await desk.type("/diff")
    assert "-plain/deep/c" in desk.user.shown[0]
    await desk.type("/undo overwrite")
    assert {path: file for path, file in state(project).items() if ".git/" not in path} == before


@pytest.mark.parametrize("can_link", [True, False])
async def test_the_store_ends_up_whole_and_without_the_history(
    open_store, project, monkeypatch, can_link
):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    if not can_link:
        monkeypatch.setattr(os, "link", refuse)
    sh(project, "echo purged >secret; echo earlier >f")
    commit(project, "git rm -q secret; echo later >f; git commit -qam two; git gc -q")
    store = await open_store()
    first = await store.take()
    sh(project, "echo earlier >f")  # which the borrowed history has too
    second = await store.take()
    await eventually(lambda: not store.git.borrowed())
    sh(project, "rm -rf .git")
    assert (await contents(store, first))["f"] == b"later\n"
    assert await contents(store, second) == on_disk(project)
    assert "purged" not in sh(store.folder, "git --git-dir=. cat-file --batch-all-objects --batch")


async def test_a_copy_that_was_not_made_is_made_by_the_next_omk(open_store, project, no_copy):
    commit(project)
    await (await open_store()).take()
    no_copy.release()
    store = await open_store()
    assert store.git.borrowed()
    id = await store.take()
    await eventually(lambda: not store.git.borrowed())
    assert await contents(store, id) == on_disk(project)


async def test_a_prepared_folder_waits_for_no_background(desk, project, tmp_path, no_copy):
    commit(project)
    id = await desk.snapshots.current()
    (tmp_path / "copy").mkdir()
    await (await desk.snapshots.folder(tmp_path / "copy", tmp_path / "state")).write(id)
    assert on_disk(tmp_path / "copy") == on_disk(project)
