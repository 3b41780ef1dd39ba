"""Limits, failures, pruning, other processes, and what checkpoints cost when they are not used."""

import asyncio
import os
import shutil
import signal
import time

import pytest

from omk.api import OmkError, data_dir
from tests.extensions.checkpoints.conftest import stores
from tests.sessions.desk import sh
from tests.support.server import Call, Gate, Say
from tests.support.wait import eventually, until


async def test_a_large_file_is_named_once_and_never_deleted(open_desk):
    unasked = {"permissions": {"defaultMode": "bypassPermissions"}}
    desk = await open_desk(settings={"checkpoints": {"maxFileMb": 0.001}} | unasked)
    desk.write(big="x" * 2000, small="0")
    await desk.run("echo -n 1 >small", "echo -n cut >big")
    await desk.type("/undo")
    assert desk.files() == {"big": "cut", "small": "0"}
    assert desk.user.heard.count("Over 0.001 MB, so /undo cannot restore: big.") == 1


@pytest.mark.parametrize("limit", [{"maxFiles": 2}, {"maxNewMb": 0.001}])
async def test_past_a_limit_the_run_goes_on_and_undo_says_that_files_stay(open_desk, limit):
    desk = await open_desk(settings={"checkpoints": limit})
    desk.write(a="x" * 500, b="x" * 500, c="x" * 500)
    await desk.run("tar cf d a", "tar cf e a")
    (warning,) = desk.user.notices
    assert f"raise checkpoints.{next(iter(limit))}" in warning
    with pytest.raises(OmkError, match="not recorded"):
        await desk.type("/diff")
    with pytest.raises(OmkError, match="no snapshots here"):
        await desk.snapshots.current()
    await desk.type("/undo")
    assert (desk.prompts, len(desk.files())) == ([], 5)
    assert "Changes that were not recorded stay in the files." in desk.user.notices[-1]


async def test_the_count_includes_files_from_earlier_snapshots(open_desk):
    desk = await open_desk(settings={"checkpoints": {"maxFiles": 3}})
    await desk.run("touch a b", "mv a c", "touch d")
    assert not desk.user.notices
    await desk.run("touch e")
    assert "over 3 files" in desk.user.heard


async def test_the_home_folder_is_not_copied(open_desk, home):
    desk = await open_desk(cwd=home)
    await desk.run("touch a")
    assert "holds your whole home folder" in desk.user.heard
    assert (home / "a").exists() and not list(stores()[0].glob("snapshots/*"))
    await desk.type("/undo")
    assert not (home / "a").exists()


async def test_a_repository_of_dotfiles_does_not_widen_a_project(open_desk, home):
    sh(home, "git init -q; mkdir code")
    desk = await open_desk(cwd=home / "code")
    assert await desk.snapshots.root() == home / "code"


async def test_without_git_a_write_can_still_be_undone(desk, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    desk.write(a="old")
    await desk.run(Call("edit", path="a", edits=[{"oldText": "old", "newText": "new"}]))
    assert (desk.files(), desk.user.notices) == ({"a": "new"}, [])
    await desk.type("/undo")
    assert desk.files() == {"a": "old"}
    with pytest.raises(OmkError, match="git is not installed"):
        await desk.snapshots.current()


async def test_switched_off_nothing_is_stored(open_desk):
    desk = await open_desk(settings={"checkpoints": {"enabled": False}})
    await desk.run("touch a")
    assert not (desk.user.notices or stores() or desk.session.ctx.stored("checkpoint.calls"))
    await desk.type("/undo")
    assert (desk.prompts, desk.files()) == ([], {"a": ""})
    assert "checkpoints.enabled is false" in desk.user.heard


@pytest.mark.parametrize("damage", ["echo junk >index", "touch index.lock", "echo junk >HEAD"])
async def test_a_damaged_store_mends_itself(desk, damage):
    await desk.run("touch a")
    sh(stores()[0], damage)
    await desk.run("touch b")
    await desk.type("/undo")
    await desk.type("/undo")
    assert desk.files() == {}


async def test_a_store_that_was_deleted_starts_again(desk):
    await desk.run("touch a")
    shutil.rmtree(stores()[0])
    await desk.run("touch b")
    await desk.type("/undo")
    for _ in range(2):
        with pytest.raises(OmkError, match=r"has been pruned.* /undo leave moves only the conv"):
            await desk.type("/undo")
        assert (desk.prompts, desk.files()) == (["work"], {"a": ""})
    await desk.type("/undo leave")
    assert (desk.prompts, desk.files()) == ([], {"a": ""})


async def test_old_snapshots_and_unused_stores_are_pruned(desk, open_desk, tmp_path):
    (tmp_path / "old").mkdir()
    await (await open_desk(cwd=tmp_path / "old")).snapshots.current()
    await desk.run("echo -n ancient >a; echo -n lasting >b")
    ancient = await desk.snapshots.current()
    desk.write(a="recent")
    recent = await desk.snapshots.current()
    long_ago = time.time() - 31 * 86400
    for path in (data_dir() / "checkpoints").rglob("*"):
        if path.name != recent:
            os.utime(path, (long_ago, long_ago))
    await desk.run("echo -n now >a")
    await eventually(lambda: len(stores()) == 1)

    (store,) = stores()
    objects = sh(store, "git --git-dir=. cat-file --batch-all-objects --batch")
    assert "ancient" not in objects and "recent" in objects
    with pytest.raises(OmkError, match="pruned"):
        await desk.snapshots.restore(ancient)
    await desk.snapshots.restore(recent)
    assert desk.files() == {"a": "recent", "b": "lasting"}


async def test_two_sessions_share_a_store_and_undo_only_their_own(desk, open_desk):
    other = await open_desk()
    ids = await asyncio.gather(*(d.snapshots.current() for d in (desk, other) * 4))
    assert len(set(ids)) == 1
    await desk.run("touch one")
    await other.run("touch two")
    await desk.type("/undo")
    assert desk.files() == {"two": ""}


async def test_the_snapshot_is_taken_while_the_model_thinks(desk):
    gate = Gate()
    desk.server.script(Say("thought", gate=gate))
    await desk.session.submit("think")
    await eventually(lambda: stores() and list((stores()[0] / "snapshots").glob("[0-9a-f]*")))
    gate.release()
    await desk.session.wait()


def test_print_mode_can_undo_and_refuses_to_guess(configured, run_omk, project):
    (project / "a").write_text("old")
    configured.script(Call("bash", command="echo model >a"), "done")
    assert run_omk("-p", "work").returncode == 0
    (project / "a").write_text("mine")
    refused = run_omk("-c", "-p", "/undo")
    assert refused.returncode == 1 and "/undo overwrite" in refused.stderr
    assert run_omk("-c", "-p", "/undo overwrite").returncode == 0
    assert (project / "a").read_text() == "old"
    assert run_omk("-c", "-p", "/redo").returncode == 0
    assert (project / "a").read_text() == "mine"


def test_a_run_that_was_killed_can_be_undone_after_a_question(
    configured, start_omk, run_omk, project
):
    configured.script(Call("bash", command="touch half; while [ -e half ]; do sleep 0.1; done"))
    omk = start_omk("-p", "work")
    omk.close_stdin()
    until((project / "half").exists)
    omk.signal(signal.SIGKILL)
    omk.process.wait()
    try:
        assert "cut short" in run_omk("-c", "-p", "/undo").stderr
        assert run_omk("-c", "-p", "/undo overwrite").returncode == 0
        assert not (project / "half").exists()
    finally:
        (project / "half").unlink(missing_ok=True)
