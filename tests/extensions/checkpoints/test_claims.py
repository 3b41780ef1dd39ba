"""Whose change is whose: the model's, the user's, or another omk's."""

import asyncio
import json
import random
import sys

import pytest

from omk.api import OmkError
from tests.extensions.checkpoints.conftest import stores
from tests.sessions.desk import sh, state
from tests.support.calls import write_json
from tests.support.disk import disk_full_at
from tests.support.server import Call
from tests.support.wait import eventually

BYPASS = {"permissions": {"defaultMode": "bypassPermissions"}}


def edit(path, old, new):
    return Call("edit", path=str(path), edits=[{"oldText": old, "newText": new}])


@pytest.fixture
async def paused(open_desk):
    """A desk, and `during(command, job)`, which does `job` before that call has ended."""
    jobs = []

    async def meanwhile(event, ctx):
        if jobs and asyncio.iscoroutine(started := jobs.pop()()):
            await started

    desk = await open_desk(extensions=[lambda omk: omk.on("tool_result")(meanwhile)])

    async def during(call, job):
        jobs.append(job)
        await desk.run(call)

    return desk, during


@pytest.mark.parametrize(
    "call", [edit("a", "old", "new"), Call("read", path="a"), "cat a | wc; git status; sleep 0"]
)
async def test_a_call_that_declares_or_only_looks_claims_nothing_else(paused, call):
    desk, during = paused
    desk.write(a="old", b="old")
    await during(call, lambda: desk.write(b="mine", c="mine"))
    await desk.type("/undo")
    assert desk.files() == {"a": "old", "b": "mine", "c": "mine"}


async def test_only_a_branchs_first_write_is_followed_by_a_snapshot(desk):
    desk.write(a="0")
    start = await desk.snapshots.current()
    await desk.run(edit("a", "0", "1"))
    assert desk.snapshots.first() == start
    await desk.snapshots.current()  # which waits for any scan that the run has begun
    taken = set(stores()[0].glob("snapshots/*"))
    await desk.session.ctx.call_tool("write", {"path": "b", "content": ""})
    await desk.session.ctx.call_tool("bash", {"command": "cat a"})
    await desk.session.close()
    assert set(stores()[0].glob("snapshots/*")) == taken


@pytest.mark.parametrize(
    ("answer", "prompts", "expected"),
    [
        ("keep the rest", [], {"a": "old", "src/b": "mine", "src/c": "mine"}),
        ("whoever changed", [], {"a": "old", "src/b": "old"}),
        (None, ["work"], {"a": "new", "src/b": "mine", "src/c": "mine"}),
    ],
)
async def test_what_a_command_did_not_name_is_asked_about(paused, answer, prompts, expected):
    desk, during = paused
    sh(desk.cwd, "mkdir src; printf old | tee a src/b")
    mine = {"src/b": "mine", "src/c": "mine"}
    await during("mkdir -p src; printf new >a; sh -n src/b", lambda: desk.write(**mine))
    await desk.type("/undo", answer)
    [asked] = desk.user.asked
    assert asked.startswith("These changed while `") and "mkdir -p src; printf new >a" in asked
    assert asked.endswith("` ran, and may be your own work: src/b, src/c.")
    assert (desk.prompts, desk.files()) == (prompts, expected)
    if answer:
        await desk.type("/redo")
        assert desk.files() == {"a": "new", **mine}
        await desk.type("/undo", "keep the rest")
        assert desk.files() == {"a": "old", **mine}


@pytest.mark.parametrize(
    "command",
    [
        "rm -r src",
        "mv src lib",
        "cp -r src lib",
        "cd src && sed -i s/1/2/ *.py",
        "chmod -R +x src",
        "git rm -qr src",
        "git mv src lib",
        "git checkout -- notes",
        "ruff format -q --no-cache src/a.py",
        "echo x >>~/.profile",
        "echo b=1 >>src/a.py; sed -i s/1/2/ src/a.py; ruff format -q --no-cache src/a.py",
        "cp notes src/x; touch new; (echo 1; echo 2) >out 2>&1",
        "for f in notes src/a.py; do perl -i -pe s/1/2/ $f; done",
    ],
)
async def test_what_a_command_named_is_restored_unasked(open_desk, project, home, command):
    sh(project, "git init -q; mkdir -p src/x; echo a=1 | tee notes src/a.py src/x/b ~/.profile")
    sh(project, "git add .; git commit -qm one; echo more >>notes")
    desk = await open_desk(settings=BYPASS)

    def files():
        found = state(project).items()
        return {k: v for k, v in found if ".git" not in k}, (home / ".profile").read_text()

    before = files()
    await desk.run(command)
    assert files() != before
    await desk.type("/undo")
    assert files() == before


COUNTED = pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts saves")


@pytest.mark.parametrize("save", ["echo mine >>$F", "(cat $F; echo mine) >../t; mv ../t $F"])
@pytest.mark.parametrize(
    ("command", "file"),
    [
        pytest.param("sed -i s/1/2/ src/*.py", "src/a.py", marks=COUNTED),
        pytest.param("echo b=2 >>src/a.py", "src/a.py", marks=COUNTED),
        pytest.param("cp src/a.py .", "a.py", marks=COUNTED),
        pytest.param("echo b=2 >.env", ".env", marks=COUNTED),
        ("ruff format -q --no-cache src/a.py", "src/a.py"),
        ("ruff format -q --no-cache src/neat.py", "src/neat.py"),
        ("ruff format -q --no-cache src", "src/a.py"),
        ("chmod +x src/a.py", "src/a.py"),
        ("touch new", "new"),
        ("rm src/a.py", "src/a.py"),
        ("mv src lib", "lib/a.py"),
        ("rm -r src; mkdir src", "src/a.py"),
    ],
)
async def test_a_save_during_a_command_that_names_the_file_is_asked_about(
    paused, command, file, save
):
    desk, during = paused
    sh(desk.cwd, "git init -q; mkdir src; echo a=1 >src/a.py; echo 'a = 1' >src/neat.py")
    sh(desk.cwd, "echo .env >.gitignore")
    await during(command, lambda: sh(desk.cwd, f"F={file}; set +e; {save}"))
    await desk.type("/undo", None)
    assert "may be your own work" in desk.user.asked[-1]
    await desk.type("/undo keep")
    assert (desk.cwd / file).read_text().endswith("mine\n")


async def test_a_save_in_the_middle_of_a_command_is_asked_about_on_any_system(desk):
    """The command's own write never comes, so the count of saves is as its text says."""
    desk.write(a="old")
    command = "sleep 1.1; touch ../in; until [ -e ../saved ]; do sleep 0.02; done; sleep 1.1"
    run = asyncio.create_task(desk.run(f"{command}; false && echo new >a"))
    await eventually((desk.cwd.parent / "in").exists)
    sh(desk.cwd, "printf mine >a; touch ../saved")
    await run
    await desk.type("/undo keep")
    assert desk.files() == {"a": "mine"}


async def test_what_another_omk_wrote_meanwhile_is_left(paused, open_desk):
    desk, during = paused
    other = await open_desk()
    desk.write(both="old\n")

    async def other_works():
        await other.session.ctx.call_tool("write", {"path": "x", "content": ""})
        await other.session.ctx.call_tool("bash", {"command": "touch y; echo theirs >>both"})

    await during("touch ours; echo ours >>both", other_works)
    await desk.type("/undo", "keep the rest")
    assert desk.user.asked[0].endswith("may be your own work: both.")
    assert desk.files() == {"x": "", "y": "", "both": "old\nours\ntheirs\n"}
    assert "Left what another omk wrote: x, y." in desk.user.heard


async def test_a_move_is_taken_back_whole_or_not_at_all(desk, tmp_path):
    desk.write(a="precious")
    (tmp_path / "download").write_text("fetched")
    await desk.run("mv a b", "mv b c", "mv ../download d")
    desk.write(a="mine")
    await desk.type("/undo keep")
    assert desk.files() == {"a": "mine", "c": "precious"}
    assert (tmp_path / "download").read_text() == "fetched"


async def test_words_that_are_no_files_are_not_missed(desk):
    desk.write(a="old")
    await desk.run(f"sed -i 's|old|{'x' * 300}|' a 2>/dev/null >/dev/stdout")
    await desk.type("/undo")
    assert desk.user.notices == ["Took back “work”. Restored a. /redo returns."]


async def test_a_file_that_could_not_be_saved_is_not_said_to_be_restored(desk):
    (desk.cwd / "a").write_text(f"old {random.Random(0).randbytes(200_000).hex()}")
    with disk_full_at(100_000):
        async with desk.snapshots.changing([desk.cwd / "a"]):
            desk.write(a="new")
    assert "Not all changes to files are recorded" in desk.user.heard
    with pytest.raises(OmkError, match="not recorded"):
        await desk.type("/diff")


async def test_a_hook_that_formats_is_part_of_the_edit(open_desk, agent_dir):
    settings = json.loads((agent_dir / "settings.json").read_text())
    hook = {"type": "command", "command": "echo formatted >>a"}
    hooks = {"PostToolUse": [{"matcher": "Edit", "hooks": [hook]}]}
    write_json(agent_dir / "settings.json", settings | {"hooks": hooks})
    desk = await open_desk()
    desk.write(a="old")
    await desk.run(edit("a", "old", "new"))
    assert desk.files() == {"a": "newformatted\n"}
    await desk.type("/undo")
    assert desk.files() == {"a": "old"}


async def test_written_files_come_back_wherever_they_are(open_desk, project, home):
    sh(project, r"printf '.env\nbuild\n' >.gitignore; mkdir build; ln -s ~/.profile link")
    sh(project, "echo old | tee .env build/o ~/.bashrc ~/.profile large; chmod 600 .env")
    sh(project, "seq 1000 >>large")
    desk = await open_desk(settings=BYPASS | {"checkpoints": {"maxFileMb": 0.001}})
    before = state(project)
    names = (".env", "build/o", "~/.bashrc", "link", "large")
    await desk.run(*(edit(x, "old", "new") for x in names), Call("write", path="~/n", content=""))
    await desk.type("/diff")
    assert desk.user.shown[0].count("+new") == 1 and "~/.bashrc" in desk.user.shown[0]
    await desk.type("/undo")
    assert state(project) == before and not (home / "n").exists()
    assert {(home / name).read_text() for name in (".bashrc", ".profile")} == {"old\n"}
    assert "Restored .env, ~/.bashrc, ~/.profile, build/o, large. Deleted ~/n." in desk.user.heard


async def test_small_ignored_files_survive_git_clean_and_are_in_no_diff(open_desk, project):
    sh(project, r"git init -q; printf '.env\ndata/\nnode_modules/\n' >.gitignore; git add .")
    sh(project, "mkdir data node_modules; echo s3cret | tee .env data/a node_modules/a")
    sh(project, "chmod 600 .env")
    desk = await open_desk(settings=BYPASS)
    before, id = state(project), await desk.snapshots.current()
    await desk.run("git clean -fdxq")
    assert await desk.snapshots.current() == id
    await desk.type("/diff")
    assert ".env" in desk.user.shown[0] and "s3cret" not in desk.user.shown[0]
    await desk.type("/undo overwrite")
    del before["node_modules/a"]
    assert state(project) == before
    assert stores()[0].stat().st_mode & 0o077 == stores()[0].parent.stat().st_mode & 0o077 == 0


async def test_omks_own_state_is_no_commands_work(paused):
    desk, during = paused
    goal = desk.session.ctx.state_dir("goals") / "goal.json"
    await during("env", lambda: goal.write_text("{}"))
    await desk.type("/undo")
    assert goal.exists()


async def test_another_branch_is_asked_about_and_a_commit_is_said_to_stay(desk):
    sh(desk.cwd, "git init -qb main; echo 0 >a; git add a; git commit -qm one; git pack-refs --all")
    await desk.run("echo 1 >a", "git commit -qam two")
    first, second = sh(desk.cwd, "git log --reverse --format=%h --abbrev=7").split()
    sh(desk.cwd, "git switch -qc other")
    await desk.type("/undo", None)
    assert desk.user.asked == ["These changes were made on main, and you are on other."]
    desk.user.interactive = False
    with pytest.raises(OmkError, match=r"Nothing was done\. /undo overwrite"):
        await desk.type("/undo")
    assert (desk.prompts, desk.files()) == (["work"], {"a": "1\n"})
    sh(desk.cwd, "git switch -q main")
    await desk.type("/undo")
    assert desk.files() == {"a": "0\n"}
    assert desk.user.notices[-1] == (
        f"Commit {second} stays: a restore changes only files. "
        f"At this point in the conversation, HEAD was {first}."
    )


async def test_a_commit_on_a_branch_that_the_user_has_left_is_said_to_stay(desk):
    sh(desk.cwd, "git init -qb main; echo 0 >a; git add a; git commit -qm one")
    await desk.run("echo 1 >a", "git switch -qc fix && git commit -qam two")
    commit = sh(desk.cwd, "git switch -q main; git rev-parse --short=7 fix").strip()
    await desk.type("/undo")
    assert desk.user.notices[-1] == f"Commit {commit} stays on fix."


async def test_an_undo_that_leaves_the_files_says_so(desk):
    await desk.run("echo 1 >a")
    await desk.type("/undo leave")
    assert desk.user.notices == ["Took back “work”. The files stay as they are. /redo returns."]


async def test_a_branch_that_the_run_made_is_not_another_branch(desk):
    sh(desk.cwd, "git init -qb main; echo 0 >a; git add a; git commit -qm one")
    await desk.run("echo 1 >a", "git switch -qc fix", "echo 2 >a")
    await desk.type("/undo")
    assert desk.files() == {"a": "0\n"} and "You are still on fix" in desk.user.heard


async def test_a_sub_agents_edit_beside_a_long_command_needs_no_question(desk):
    desk.write(a="0")
    await desk.run(prompt="delegate")
    command = "touch began; until [ -e ../end ]; do sleep 0.02; done; rm began"
    running = asyncio.create_task(desk.session.ctx.call_tool("bash", {"command": command}))
    await eventually((desk.cwd / "began").exists)
    agent = await desk.session.ctx.spawn("helper")
    desk.server.script(edit("a", "0", "1"), edit("a", "1", "2"), "done")
    await agent.run("work")
    (desk.cwd.parent / "end").touch()
    await running
    await desk.type("/undo")
    assert desk.files() == {"a": "0"}


def test_headless_the_rest_is_kept_and_the_way_on_is_named(configured, run_omk, project):
    (project / "make.sh").write_text("echo made >unnamed")
    configured.script(Call("bash", command="touch named; sh make.sh"), "done")
    assert run_omk("-p", "work").returncode == 0
    kept = run_omk("-c", "-p", "/undo")
    assert kept.returncode == 1 and "/undo overwrite" in kept.stderr
    assert state(project).keys() == {"make.sh", "unnamed"}
    done = run_omk("-c", "-p", "/undo overwrite")
    assert done.returncode == 0 and "Deleted named, unnamed." in done.stdout + done.stderr
    assert state(project).keys() == {"make.sh"}


def test_a_run_without_a_session_can_be_undone(configured, run_omk, project):
    sh(project, "git init -q; echo 0 >a; git add a; git commit -qm one; echo mine >a")
    configured.script(Call("bash", command="git reset -q --hard"), edit("a", "0", "1"), "done")
    assert run_omk("--no-session", "-p", "work").returncode == 0
    assert "`omk --no-session -p /undo`" in run_omk("-p", "/undo").stderr
    for command, code, text in [
        ("/undo", 1, "1\n"),
        ("/undo overwrite", 0, "mine\n"),
        ("/undo", 1, "mine\n"),
        ("/redo", 0, "1\n"),
    ]:
        assert run_omk("--no-session", "-p", command).returncode == code
        assert (project / "a").read_text() == text
