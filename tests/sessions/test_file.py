import contextlib
import resource
import stat
import subprocess
import sys

import pytest

from omk.ai.messages import ToolCall
from omk.errors import OmkError
from omk.sessions.entries import ModelChange
from omk.sessions.store import SessionStore
from omk.system.secrets.redactor import Redactor
from tests.sessions.build import HEADER, line, reply, said, stored, talk, write
from tests.support.secrets import unmarked

HOLD = """
import sys
from pathlib import Path
from omk.sessions.store import SessionStore
tree = SessionStore(Path.cwd(), Path.cwd()).open(Path(sys.argv[1]))
print("open", flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def room_for(size):
    """Writes past `size` bytes of a file fail, part-way like those to a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_file_appears_with_the_first_user_message_and_is_private(store):
    tree = store.create()
    tree.append(ModelChange("mock", "mock"))
    assert not tree.saved and not tree.path.parent.exists()
    talk(tree, "hello")
    header, change, message = stored(tree.path)
    assert (header["version"], header["cwd"]) == (3, str(store.cwd))
    assert (change["parentId"], message["parentId"]) == (None, change["id"])
    modes = [stat.S_IMODE(p.stat().st_mode) for p in (tree.path, tree.path.parent, store.root)]
    assert modes == [0o600, 0o700, 0o700]


def test_a_full_disk_is_reported_once_and_everything_is_written_later(store, notices):
    tree = store.create()
    talk(tree, "q1", "a1")
    before = tree.path.read_bytes()
    with room_for(len(before) + 25):
        talk(tree, "q2", "a2")
    assert tree.path.read_bytes() == before
    assert said(tree) == ["q1", "a1", "q2", "a2"]
    assert len(notices) == 1 and "Cannot save the session" in notices[0]
    talk(tree, "q3")
    assert said(store.read(tree.path)) == ["q1", "a1", "q2", "a2", "q3"]
    assert len(notices) == 2 and "Nothing was lost" in notices[1]


@pytest.mark.parametrize("freed", [True, False])
def test_closing_tries_once_more_and_says_what_is_lost(store, notices, freed):
    tree = store.create()
    with room_for(10):
        talk(tree, "q", "a")
        if not freed:
            tree.close()
    if freed:
        tree.close()
        assert said(store.read(tree.path)) == ["q", "a"]
    assert ("could not be saved" in notices[-1]) != freed


def test_a_migration_that_cannot_be_written_leaves_the_original(store, file, notices):
    original = write(file, line("a", None), header=HEADER | {"version": 2}).read_bytes()
    with room_for(10):
        tree = store.open(file)
    assert said(tree) == ["a"] and tree.path != file
    assert [path.read_bytes() for path in file.parent.iterdir()] == [original]
    assert "so this is a fork" in notices[-1]


def test_a_file_deleted_from_under_a_session_is_written_again(store):
    tree = store.create()
    talk(tree, "q", "a")
    tree.path.unlink()
    talk(tree, "q2")
    assert said(store.read(tree.path)) == ["q", "a", "q2"]


def test_a_second_process_gets_a_fork_until_the_owner_is_killed(store, file, notices):
    original = write(file, line("a", None)).read_bytes()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, file], **pipes) as owner:
        assert owner.stdout.readline() == b"open\n"
        fork = store.open(file)
        talk(fork, "b")
        assert (said(fork), fork.header.parent_session) == (["a", "b"], str(file))
        assert "open in another omk" in notices[0] and fork.header.id in notices[0]
        for change in (store.delete, lambda path: store.rename(path, "x")):
            with pytest.raises(OmkError, match="open in another omk"):
                change(file)
        assert file.read_bytes() == original
        owner.kill()
    assert store.open(file).path == file
    assert list(file.parent.iterdir()) == [file]


def test_reopening_the_open_session_hands_the_lock_over(store, notices):
    first = store.create()
    talk(first, "q")
    second = store.open(first.path)
    first.close()
    assert (second.path, notices) == (first.path, [])
    assert (
        SessionStore(store.cwd, store.root, warn=notices.append).open(first.path).path != first.path
    )


def test_a_line_is_redacted_whatever_the_entry_holds(store):
    key = 'nv"api-0123456789'
    store.redact = Redactor(lambda: [key]).json
    tree = store.create()
    talk(tree, f"use {key}", "mock")
    tree.append_message(reply("", ToolCall("c", "bash", {"env": [{key: key}]})))
    assert said(tree)[0] == f"use {key}"
    assert "0123456789" not in tree.path.read_text()
    assert unmarked(said(store.read(tree.path))) == ["use [secret]", "mock", ""]


def test_without_persistence_nothing_is_written(project, file, tmp_path):
    original = write(file, line("a", None), header=HEADER | {"version": 2}).read_bytes()
    store = SessionStore(project, tmp_path / "root", persist=False)
    for tree in (store.create(), store.open(file), store.fork_file(file)):
        talk(tree, "q")
        tree.close()
        assert tree.path is None
    assert file.read_bytes() == original and not store.root.exists()
