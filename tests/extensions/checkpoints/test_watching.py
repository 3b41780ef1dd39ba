"""Snapshots that go by the kernel's reports must be the very ones that a scan gives."""

import contextlib
import mmap
import os
import random
import sys
from pathlib import Path

import pytest

from extensions.checkpoints.watch import feed, inotify
from tests.extensions.checkpoints.conftest import contents, recorded
from tests.sessions.desk import sh
from tests.support.wait import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")


@pytest.fixture
async def store(open_store, project):
    sh(project, r"git init -q; mkdir -p src/deep empty logs; printf '*.log\nlogs/\n' >.gitignore")
    sh(project, "echo old | tee a src/b src/deep/c logs/kept; git add -f .")
    store = await open_store(max_file_mb=0.001)
    for _ in range(2):  # only the first shows that `logs` has a tracked file
        await store.take_full()
    return store


async def quick(store):
    return await contents(store, await store.take(quick=True))


async def scanned(store):
    return await contents(store, await store.take())


async def test_a_run_does_not_scan_for_each_command(desk, git_calls):
    sh(desk.cwd, "mkdir src; echo 0 | tee a src/b; echo 'echo $1 >>src/b' >add.sh")
    await desk.run("sh add.sh 1", "sh add.sh 2", "sh add.sh 3", "sh add.sh 4")
    await recorded(desk)
    assert sum(command == "status" for command, _ in git_calls) <= 2
    await desk.type("/undo overwrite")
    assert desk.files()["src/b"] == "0\n"


async def test_what_the_kernel_names_needs_no_scan(store, project, git_calls):
    sh(project, "echo new | tee a empty/d :e x.log logs/kept logs/f; rm src/deep/c; git add a")
    files = await quick(store)
    assert "status" not in dict(git_calls)
    del files[".gitignore"]
    assert files == dict.fromkeys(["a", "empty/d", ":e", "logs/kept"], b"new\n") | {
        "src/b": b"old\n"
    }


async def test_a_change_of_the_same_size_and_date_is_seen_and_stays_seen(store, project):
    for take in (quick, scanned):
        text = os.urandom(2).hex().encode()
        os.utime(project / "a", (1, 1))
        await store.take()
        (project / "a").write_bytes(text)
        os.utime(project / "a", (1, 1))
        assert (await take(store))["a"] == (await scanned(store))["a"] == text


async def test_an_overflow_is_followed_by_a_scan(store, project):
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
        os.utime(project / ("a", "src/b")[number % 2])  # in turn, or the events are merged
    sh(project, "echo new >src/deep/c; mkdir later")
    assert (await quick(store))["src/deep/c"] == b"new\n"
    sh(project, "echo new >later/d")
    assert (await quick(store))["later/d"] == b"new\n"


@pytest.mark.parametrize("limit", ["folders", "watches", "queues", "network"])
async def test_without_watches_every_snapshot_is_a_scan(
    store, open_store, project, monkeypatch, tmp_path, git_calls, limit
):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw 0 0\nhost:/ {project} nfs4 rw 0 0\n")
    patches = {
        "folders": (feed, "MAX_FOLDERS", 2),
        "watches": (inotify.Inotify, "watch", refuse),
        "queues": (inotify.Inotify, "__init__", refuse),
        "network": (feed, "_MOUNTS", tmp_path / "mounts"),
    }
    monkeypatch.setattr(*patches[limit])
    store = await open_store()
    for text in "12":
        git_calls.clear()
        (project / "src/deep/c").write_text(text)
        assert (await quick(store))["src/deep/c"] == text.encode()
        assert "status" in dict(git_calls)


async def test_a_file_with_several_names_changes_under_all(store, project):
    sh(project, "ln a src/twin; ln src/b ../outside; echo more >>src/b")
    await quick(store)
    sh(project, "echo new >src/twin")
    assert (await quick(store))["a"] == b"new\n"
    sh(project, "echo new >../outside")
    assert (await quick(store))["src/b"] == b"new\n"


async def test_a_write_through_a_memory_map_is_seen(store, project):
    with (project / "a").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:3] = b"new"
    assert (await quick(store))["a"] == b"new\n"


async def test_a_project_that_is_replaced_with_its_parent_is_watched_anew(open_store, project):
    sh(project, "echo old >a")
    store = await open_store()
    await store.take()
    sh(project.parent, f"mv {project.name} before; mkdir {project.name}")
    for text in "12":
        (project / "a").write_text(text)
        assert await quick(store) == {"a": text.encode()}


async def test_what_the_kernel_does_not_report_is_found_by_the_next_run(desk):
    desk.write(a="old")
    await desk.run("touch b")
    sh(desk.cwd, "ln a ../outside; printf mine >../outside")
    await desk.run("sh -c 'rm $0' a")
    await desk.type("/undo overwrite")
    assert desk.files()["a"] == "mine"


async def test_the_watches_end_with_the_session_and_when_it_is_idle(desk, monkeypatch):
    def queues():
        found = set()
        for link in Path("/proc/self/fdinfo").iterdir():
            with contextlib.suppress(OSError):
                if f"ino:{desk.cwd.stat().st_ino:x} " in link.read_text():
                    found.add(link.name)
        return found

    await desk.run("touch a")
    assert queues()
    with monkeypatch.context() as patched:
        patched.setattr(sys.modules[type(desk.snapshots._stores).__module__], "IDLE_SECONDS", 0)
        await desk.snapshots.root()
        await eventually(lambda: not queues())
        await desk.run("sh -c 'echo 1 >$0' a", "sh -c 'echo 2 >$0' a")  # closed again and again
    await desk.type("/undo overwrite")
    assert desk.files() == {"a": ""}
    await desk.snapshots.current()
    assert queues()
    await desk.session.close()
    await eventually(lambda: not queues())


_NAMES = ["a", "src/b", "src/deep/c", "src.b", "src0", "x.log", "logs/kept", "logs/f", "empty/é"]
_NAMES += ["bin/d", "src/deep", "src/*", "src/new/e"]
_CHANGES = {
    "echo $N >>$A": 12,
    "rm $A": 5,
    "mv $A $B": 3,
    "chmod +x $A": 1,
    "chmod 600 $A && echo $N >>$A": 1,
    "ln -sfn $N $A": 1,
    "seq 1000 >$A": 1,
    "mkdir -p $(dirname $A)": 2,
    "rm -r $(dirname $A)": 0.5,
    "git add -f $A": 1,
    "git rm -q --cached $A": 1,
    "echo $A >>.gitignore": 0.5,
    "echo $A >.git/info/exclude": 0.5,
}


@pytest.mark.parametrize("seed", range(3))
async def test_any_changes_give_what_a_scan_gives(store, open_store, project, seed):
    dice, scanning, done = random.Random(seed), await open_store(max_file_mb=0.001), []
    for number in range(25):
        for change in dice.choices([*_CHANGES], [*_CHANGES.values()], k=dice.randint(1, 2)):
            one, other = dice.sample(_NAMES, 2)
            done.append(f"A='{one}' B='{other}' N={number}; {change}")
            sh(project, f"set -f; mkdir -p .git/info; {done[-1]} || true")
        got, wanted = await store.take_full(quick=True), await scanning.take_full()
        story = "\n".join(done)
        assert got.tree == wanted.tree, story
        in_tree = set(await store.files(got.tree))
        assert beside(got.listing, in_tree) == beside(wanted.listing, in_tree), story


def beside(listing, in_tree):
    """What a listing says of the files that its tree lacks."""
    files = {path: blob for path, blob in listing.files.items() if path not in in_tree}
    return files, listing.unseen - in_tree
