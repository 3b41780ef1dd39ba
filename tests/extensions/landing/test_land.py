"""/land, with real worktrees and checks."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from omk.api import FileLock, OmkError
from omk.cli.worktree import enter
from tests.extensions.landing.conftest import LINES, TOKEN, git, hook
from tests.sessions.desk import sh, state
from tests.support.calls import bash, write_json
from tests.support.wait import until

# Each side's change passes alone, and the two together do not.
NOT_BOTH = "! { test -e left && test -e right; }"


@pytest.fixture
def open_worktree(repository, open_landing, monkeypatch):
    async def open(name="fix", check=NOT_BOTH, **options):
        monkeypatch.chdir(repository)
        monkeypatch.setenv("PWD", str(repository))
        await enter(name)
        settings = {"checks": {"test": check}} if check else {}
        settings |= options.pop("settings", {})
        return await open_landing(cwd=Path.cwd(), settings=settings, **options)

    return open


def ending(desk):
    ending = desk.session.workspace.ending
    return ending.exit_code, ending.answer


def commit(folder, script):
    sh(folder, f"{script}; git add -A; git commit -qm work")


async def test_uncommitted_work_lands_and_the_users_own_stays(open_worktree, repository):
    desk = await open_worktree()
    await desk.run("sed -i 's/^line 2$/two/' a; echo new >c")
    sh(repository, "echo staged >b; git add b; echo more >>b; echo mine >d")
    before = git(repository, "diff"), git(repository, "diff --cached")
    desk.server.script("feat: two")
    await desk.type("/land", lambda draft: f"{draft}!", False)
    assert git(repository, "log --format=%s") == "feat: two!\nfeat: the first"
    assert "two\n" in (repository / "a").read_text() and (repository / "d").exists()
    assert (git(repository, "diff"), git(repository, "diff --cached")) == before
    code, said = ending(desk)
    assert code == 0 and said.startswith("Landed 1 commit on main")
    assert "Remove the worktree" in desk.user.asked[-1]


async def test_it_lands_on_the_branch_it_came_from(open_worktree, repository):
    git(repository, "switch -qc release")
    desk = await open_worktree()
    commit(repository, "echo moved >b")
    release = git(repository, "rev-parse HEAD")
    git(repository, "switch -q main")
    commit(desk.cwd, "echo new >c")
    await desk.type("/land --yes")
    assert git(repository, "rev-parse release^1") == release
    assert git(repository, "show release:b release:c") == "moved\nnew"
    assert git(repository, "rev-list --count main") == "1" and not (repository / "c").exists()
    await desk.type("/land --yes")
    assert ending(desk) == (0, "Nothing to land: release has all of omk/fix.")


async def test_each_landing_is_checked_on_the_one_before(open_worktree, repository):
    desks = [await open_worktree(name) for name in ("left", "right")]
    for desk, name in zip(desks, ("left", "right"), strict=True):
        commit(desk.cwd, f"touch {name}")
    await asyncio.gather(*(desk.type("/land --yes --no-mend") for desk in desks))
    assert sorted(ending(desk)[0] for desk in desks) == [0, 3]
    assert (repository / "left").exists() != (repository / "right").exists()


async def test_a_failing_check_goes_back_to_the_model(open_worktree, repository):
    desk = await open_worktree()
    commit(desk.cwd, "touch left")
    commit(repository, "touch right")
    desk.server.script(bash("mv left middle"), "mended", "fix: move it")
    await desk.type("/land", True, False)
    assert "not verified" in desk.user.asked[0]
    assert "now holds the merged result" in desk.server.requests[0].text
    assert git(repository, "ls-files").split() == ["a", "b", "middle", "right"]


async def test_a_conflict_goes_back_to_the_model(open_worktree, repository):
    desk = await open_worktree()
    commit(desk.cwd, "echo ours >b")
    commit(repository, "echo theirs >b")
    tip = git(repository, "rev-parse HEAD")
    desk.server.script(bash("echo both >b"), "resolved")
    await desk.type("/land --yes")
    assert (repository / "b").read_text() == "both\n" and ending(desk)[0] == 0
    assert git(repository, "rev-parse HEAD^1") == tip


@pytest.mark.parametrize(
    ("ours", "turn"),
    [
        ("echo ours >b", "true"),
        ("echo ours >b", "git add b"),
        ("echo ours >b", "git commit -qam merged"),
        ("rm b", "true"),
    ],
    ids=["markers", "staged markers", "committed markers", "no markers"],
)
async def test_a_conflict_that_is_left_does_not_land(open_worktree, repository, ours, turn):
    desk = await open_worktree()
    commit(desk.cwd, ours)
    commit(repository, "echo theirs >b")
    desk.server.script(bash(turn), "done")
    await desk.type("/land --yes")
    code, said = ending(desk)
    assert code == 3 and "conflicts with main in b" in said
    assert git(repository, "rev-list --count main") == "2"
    sh(desk.cwd, "echo by hand >b")
    desk.server.fallback = lambda request: "fix: b"
    await desk.type("/land --yes")
    assert (repository / "b").read_text() == "by hand\n" and ending(desk)[0] == 0


async def test_a_declined_conflict_leaves_the_worktree_as_it_was(open_worktree, repository):
    desk = await open_worktree()
    commit(desk.cwd, "echo ours >b")
    commit(repository, "echo theirs >b")
    await desk.type("/land", False)
    assert git(desk.cwd, "status --porcelain") == "" and desk.files()["b"] == "ours\n"


async def test_a_merge_by_the_model_keeps_the_targets_first_parents(open_worktree, repository):
    desk = await open_worktree()
    commit(desk.cwd, "touch c")
    commit(repository, "touch d")
    tip = git(repository, "rev-parse HEAD")
    git(desk.cwd, "merge -q --no-edit main")
    await desk.type("/land --yes")
    assert git(repository, "rev-parse HEAD^1") == tip and (repository / "c").exists()


async def test_a_commit_to_the_target_during_the_checks_is_checked_too(
    open_worktree, repository, monkeypatch
):
    desk = await open_worktree()
    commit(desk.cwd, "touch left")

    def on_working(text):
        if "Checking" in (text or "") and not (repository / "right").exists():
            commit(repository, "touch right")

    monkeypatch.setattr(desk.user, "set_working_message", on_working)
    await desk.type("/land --yes --no-mend")
    assert ending(desk)[0] == 3 and not (repository / "left").exists()


async def test_weakened_tests_do_not_land(open_worktree, repository):
    commit(repository, "mkdir tests; echo 'grep -q \"line 2$\" a' >tests/test_a.sh")
    desk = await open_worktree(check="sh tests/test_a.sh")
    commit(desk.cwd, "echo broken >a; echo true >tests/test_a.sh")
    await desk.type("/land --yes --no-mend")
    assert ending(desk)[0] == 3 and (repository / "a").read_text() == LINES


@pytest.mark.parametrize(
    "mine",
    ["echo mine >>a", "echo mine >c", "echo mine >c; echo c >.git/info/exclude"],
    ids=["changed", "untracked", "ignored"],
)
async def test_the_users_files_are_never_overwritten(open_worktree, repository, mine):
    desk = await open_worktree()
    commit(desk.cwd, "sed -i 1d a; echo new >c")
    sh(repository, f"git config merge.autoStash true; {mine}")
    before = {name: state(repository).get(name) for name in "ac"}
    with pytest.raises(OmkError, match="Not landed"):
        await desk.type("/land --yes")
    assert {name: state(repository).get(name) for name in "ac"} == before
    assert git(repository, "rev-list --count main") == "1"


async def test_a_target_that_is_being_rebased_is_left_alone(open_worktree, repository):
    desk = await open_worktree()
    commit(desk.cwd, "touch c")
    commit(repository, "touch d")
    sh(repository, "git rebase -q --exec false HEAD^ || true")
    tip = git(repository, "rev-parse main")
    with pytest.raises(OmkError, match="would not move main"):
        await desk.type("/land --yes")
    assert git(repository, "rev-parse main") == tip


async def test_a_hook_that_refuses_goes_back_to_the_model(open_worktree, repository):
    desk = await open_worktree()
    hook(repository, "pre-commit", "! grep -H TODO c")
    await desk.run("echo TODO >c")
    desk.server.script("feat: c", bash("echo done >c"), "mended")
    await desk.type("/land --yes")
    assert "c:TODO" in desk.server.last.text and git(repository, "show main:c") == "done"


async def test_what_stops_it_before_anything_is_committed(open_worktree, repository):
    desk = await open_worktree("unchecked", check=None)
    sh(desk.cwd, f"echo {TOKEN} >c")
    with pytest.raises(OmkError, match="--unchecked"):
        await desk.type("/land --yes")
    with pytest.raises(OmkError, match="secret in c"):
        await desk.type("/land --yes --unchecked")
    with pytest.raises(OmkError, match="no branch mian"):
        await desk.type("/land mian")
    hook(repository, "post-merge", "touch ran")
    untrusted = await open_worktree("untrusted", trust=False)
    with pytest.raises(OmkError, match=r"not trusted.*post-merge hook"):
        await untrusted.type("/land --yes")
    assert git(repository, "rev-list --count --all") == "1"


@pytest.mark.parametrize("ignored", [False, True])
def test_print_mode_lands_and_removes_the_worktree(
    repository, configured, run_omk, agent_dir, ignored
):
    write_json(repository / ".omk/settings.json", {"checks": {"test": "test -e c"}})
    commit(repository, "echo notes >.gitignore")
    configured.script(bash("touch c notes" if ignored else "touch c"), "done", "feat: c")
    done = run_omk("--approve", "--worktree", "fix", "-p", "work", "/land --remove")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Landed 1 commit on main") and (repository / "c").exists()
    assert os.path.lexists(repository / ".omk/worktrees/project-fix") == ignored
    assert bool(git(repository, "branch --list omk/fix")) == ignored


def test_a_landing_waits_for_one_in_another_process(repository, configured, start_omk):
    write_json(repository / ".omk/settings.json", {"checks": {"test": NOT_BOTH}})
    configured.script(bash("touch left; git add left; git commit -qm left"), "done")
    with FileLock.try_acquire(repository / ".git/omk-landing"):
        omk = start_omk("--approve", "--worktree", "left", "-p", "work", "/land --no-mend")
        omk.close_stdin()
        until(lambda: "Waiting for another session" in omk.stderr)
        sh(repository, "touch right; git add right; git commit -qm right")
    assert omk.wait() == 3 and "Not landed on main" in omk.stdout


@pytest.mark.parametrize(
    ("history", "place"),
    [
        (f"echo {TOKEN} >c; git add c; git commit -qm one; echo fine >c; git commit -qam two", "c"),
        (f"touch c; git add c; git commit -qm 'use {TOKEN}'", "a commit message"),
    ],
    ids=["removed again", "message"],
)
async def test_a_secret_in_the_branchs_history_does_not_land(
    open_worktree, repository, history, place
):
    desk = await open_worktree()
    sh(desk.cwd, history)
    with pytest.raises(OmkError, match=f"secret in {place}"):
        await desk.type("/land --yes")
    assert git(repository, "rev-list --count main") == "1"


async def test_a_secret_that_is_typed_into_the_draft_is_not_committed(open_worktree, repository):
    desk = await open_worktree()
    await desk.run("echo new >c")
    desk.server.script("feat: c")
    with pytest.raises(OmkError, match="secret in a commit message"):
        await desk.type("/land", lambda draft: f"{draft} {TOKEN}", False)
    assert git(repository, "rev-list --count --all") == "1"


async def test_a_session_that_verifies_every_run_leaves_the_mending_to_the_landing(
    open_worktree, repository
):
    commit(repository, "mkdir tests; echo true >tests/all.sh")
    desk = await open_worktree(check="sh tests/all.sh", settings={"verify": {"auto": True}})
    commit(desk.cwd, "echo 'test -e a' >>tests/all.sh")
    commit(repository, "echo 'test -e b' >>tests/all.sh")
    desk.server.script(bash("sed -i '/^[<=>]/d' tests/all.sh"), "resolved")
    await desk.type("/land --yes")
    assert (repository / "tests/all.sh").read_text() == "true\ntest -e a\ntest -e b\n"
    assert len(desk.server.requests) == 2 and not desk.user.asked
    await desk.run("echo more >c")
    assert [x.details["loop"] for x in verdicts(desk)] == ["land", "auto"]


def verdicts(desk):
    messages = desk.session.tree.context()
    return [x for x in messages if getattr(x, "custom_type", None) == "omk.verdict"]


async def test_undo_says_that_the_landing_stays(open_worktree, repository):
    desk = await open_worktree()
    await desk.run("echo new >c")
    desk.server.script("feat: c")
    await desk.type("/land --yes")
    await desk.run("echo later >d")
    await desk.type("/undo")
    assert "stays landed" not in str(desk.user.notices)
    await desk.type("/undo")
    assert "stays landed on main" in str(desk.user.notices)
    assert (repository / "c").exists()


async def test_a_slow_removal_is_not_cut_short(open_worktree, repository, tmp_path, monkeypatch):
    slow = tmp_path / "bin" / "git"
    slow.parent.mkdir()
    wait = 'case "$*" in *"worktree remove"*) sleep 1.5;; esac'
    slow.write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n')
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{slow.parent}:{os.environ['PATH']}")
    monkeypatch.setattr("omk.runtime.session._CLOSING_SECONDS", 1)
    desk = await open_worktree()
    await desk.type("/land --yes --remove")
    monkeypatch.chdir(repository)
    await desk.session.close()
    assert not desk.cwd.exists() and not git(repository, "branch --list omk/fix")
