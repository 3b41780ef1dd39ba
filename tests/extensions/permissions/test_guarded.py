"""The default mode asks only for what omk cannot take back."""

import json
import random
import tempfile
from pathlib import Path

import pytest

from omk.api import Effects, ToolCheck
from tests.sessions.desk import sh
from tests.support.calls import bash, results, write_json
from tests.support.server import Call
from tests.support.ui import ScriptedUI

# The home folder, with the project in it, lies inside the temp folder.
FILES = r"""
mkdir -p ~/other ~/'my files' ~/.omk/agent/extensions $TMPDIR/scratch
echo text | tee ~/.bashrc ~/other/notes.txt ~/'my files'/a $TMPDIR/scratch/file
git init -q $TMPDIR/theirs; echo text > $TMPDIR/theirs/file
(cd ~/other; git init -qb main; git add .; git commit -qm a; echo more >> notes.txt; touch new)
git init -qb main; git config alias.pf 'push --force'
printf '%s\n' .env '*.db' '*.log' '*.pyc' node_modules build dist .venv data > .gitignore
mkdir -p src/__pycache__ docs scripts node_modules/left-pad build dist .venv data empty .claude
echo text | tee README.md notes.txt .env .env.example src/app.py src/old.py docs/a.md package.json \
    scripts/check.sh node_modules/left-pad/i.js src/__pycache__/app.pyc .venv/pyvenv.cfg
echo {} > .claude/settings.json; ln -s ~/other link; ln -s ~/.bashrc file-link
git add .; git commit -qm a; git branch merged
git checkout -qb unmerged; git commit -qm b --allow-empty; git checkout -q main
git worktree add -q --detach ~/linked; echo work > ~/linked/new
echo more >> README.md; git stash -q; echo more >> src/app.py; echo text > untracked.txt
git init -q lib; (cd lib; touch a; git add a; git commit -qm a)
truncate -s 2M data.db data/big big.log build/app dist/app; truncate -s 11M video.mp4
git add video.mp4; git commit -qm video
"""


@pytest.fixture
def home(home, monkeypatch):
    inner = home / "user"
    inner.mkdir()
    monkeypatch.setenv("HOME", str(inner))
    monkeypatch.setenv("TMPDIR", str(home))
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    return inner


@pytest.fixture
def project(home, monkeypatch):
    (folder := home / "project").mkdir()
    monkeypatch.chdir(folder)
    sh(folder, FILES)
    return folder


async def refusal(session, command):
    """Why the guard stops a command, or None. It is never run."""
    check = ToolCheck("1", "bash", {"command": command}, Effects(commands=[command]))
    guard = session.workspace.extensions.merged(lambda offer: offer.services)["permissions"].guard()
    block = await guard.check(check, session.ctx)
    return block and block.reason


def listed(name):
    heading = ""
    for line in Path(__file__).with_name(name).read_text().splitlines():
        if line.startswith("#"):
            heading = line.lstrip("# ")
        else:
            yield heading, line.replace("⏎", "\n")


async def test_an_ordinary_day_asks_nothing(make_session):
    session, commands = await make_session(), [x for _, x in listed("ordinary.txt")]
    assert len(commands) > 300
    assert {x: said for x in commands if (said := await refusal(session, x))} == {}


async def test_every_spelling_of_a_loss_asks(make_session):
    session, wrong = await make_session(), {}
    for reason, command in listed("destructive.txt"):
        if reason not in (said := await refusal(session, command) or ""):
            wrong[command] = said
    assert wrong == {}


async def test_it_asks_exactly_when_bash_would_delete_outside(make_session, project, home):
    """Real bash is the judge. Every name stays inside the scratch home."""
    session, chance, deleted = await make_session(), random.Random(3), 0
    moves = ["true", "cd src", "cd ..", "(cd ..)", "cd ~/project/src", "cd src; cd -", "x=$(cd ..)"]
    moves += ["pushd ..; popd", "cd ../project", "cd nowhere"]
    names = [
        "victim",
        "../victim",
        "~/victim",
        "'~'/victim",
        "../vic*",
        "'../vic*'",
        "{.,..}/victim",
    ]
    forms = [
        "rm -f {}",
        "f={}; rm -f $f",
        "for f in {}; do rm -f $f; done",
        "echo {} | xargs rm -f",
    ]
    forms += ["(rm -f {})", "find {} -delete", "echo rm -f {}"]
    for _ in range(120):
        (victim := home / "victim").write_text("text")
        code = f"{chance.choice(moves)}; {chance.choice(forms).format(chance.choice(names))}"
        if "{.," in code and "f={" in code:
            continue
        asked = await refusal(session, code)
        sh(project, f"bash -c \"$(cat <<'END'\n{code}\nEND\n)\" || true")
        assert bool(asked) == (not victim.exists()), code
        deleted += bool(asked)
    assert deleted > 20


@pytest.mark.parametrize("place", ["$TMPDIR/scratch", "build"])
async def test_what_an_earlier_call_moved_away_is_not_scratch(make_session, server, place):
    moves = f"mv data.db notes.txt {place}/", f"mv {place}/data.db {place}/x"
    session = await make_session()
    for command in moves:
        await results(session, server, bash(command))
    assert await refusal(session, f"rm {place}/notes.txt") is None
    assert "no snapshot holds" in await refusal(session, f"rm -r {place}")


def test_headless_it_refuses_and_names_the_way(run_omk, configured, agent_dir, home):
    def run(*flags):
        configured.script(bash("rm ../other/new"), bash("rm -r ../other/*.txt"), "done")
        return run_omk("-p", *flags, "go").stderr

    said = run()
    assert "It would delete ~/other/new, outside the project." in said
    assert "add Bash(rm ../other/new) to permissions.allow in ~/.omk/agent/settings.json" in said
    assert said.count("--permission-mode bypassPermissions") == 2 and said.count("add Bash") == 1
    settings = json.loads((file := agent_dir / "settings.json").read_text())
    write_json(file, settings | {"permissions": {"allow": ["Bash(rm ../other/new)"]}})
    assert run().count("Refused") == 1
    assert not (home / "other/new").exists() and (home / "other/notes.txt").exists()
    assert run("--permission-mode", "bypassPermissions") == ""
    assert not (home / "other/notes.txt").exists()


async def test_the_question_says_what_would_be_lost(make_session, server, project):
    session = await make_session(ui=(ui := ScriptedUI("Refuse", "once")))
    said = await results(session, server, bash("rm data.db"), bash("rm -r build data"))
    assert "refused" in said[0] and (project / "data.db").exists()
    assert not (project / "data").exists()
    assert "It would delete data/big, which no snapshot holds." in ui.questions[1][0]


async def test_an_allow_rule_covers_only_its_own_part(make_session):
    allow = ["Bash(git push *)", "Edit(~/other/**)", "Bash(make *)"]
    session = await make_session(settings={"permissions": {"allow": allow}})
    assert not await refusal(session, "make && git push -f; rm ~/other/new")
    assert await refusal(session, "git push -f && rm ~/other/new ~/.bashrc")
    assert await refusal(session, "make > ~/.bashrc")


async def test_always_for_a_push_is_no_leave_to_force_one(make_session):
    ui = ScriptedUI("Always allow Bash(git push *)", "Always allow Bash(git push -f)", "Refuse")
    session = await make_session(settings={"permissions": {"defaultMode": "default"}}, ui=ui)
    for command in ("git push", "git push -f", "git push -f"):
        assert not await refusal(session, command)
    assert await refusal(session, "git push -f origin other") and not ui.answers


async def test_the_file_tools_ask_only_for_settings_and_history(make_session, server, home):
    (home / "dotfiles").mkdir()
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").symlink_to(write_json(home / "dotfiles/claude.json", {}))
    asking = ["~/.omk/agent/settings.json", ".omk/settings.json", "src/.claude/settings.json"]
    asking += [".mcp.json", ".omk/extensions/a.py", "~/dotfiles/claude.json", ".git/HEAD"]
    quiet = [".env", "~/.bashrc", "~/new", ".omk/prompts/a.md", "AGENTS.md", ".git/info/exclude"]
    calls = [Call("write", path=path, content="x") for path in asking + quiet]
    said = await results(await make_session(), server, *calls)
    assert [x.startswith("Refused") for x in said] == [True] * len(asking) + [False] * len(quiet)


async def test_what_the_session_made_is_its_own(make_session, server, project):
    commands = ["git clone -q . $TMPDIR/copy", "rm -rf $TMPDIR/copy"]
    commands += ["head -c 2M /dev/zero > new.db", "rm new.db"]
    said = await results(await make_session(), server, *map(bash, commands))
    assert said == ["(no output)"] * 4


async def test_without_snapshots_only_deleting_what_git_lacks_asks(make_session):
    session = await make_session(settings={"checkpoints": {"enabled": False}})
    for command in ("rm -r docs build src/old.py", "echo x > src/app.py", "git checkout docs"):
        assert not await refusal(session, command)
    for command in ("rm untracked.txt", "rm -r src", "rm .env", "git reset --hard"):
        assert "no snapshot holds" in await refusal(session, command)


@pytest.mark.parametrize("enabled", [True, False])
async def test_a_write_outside_can_be_taken_back_or_asks(make_session, server, home, enabled):
    session = await make_session(settings={"checkpoints": {"enabled": enabled}})
    [said] = await results(session, server, Call("write", path="~/.bashrc", content="new"))
    assert ("can keep no copy" in said) != enabled
    await session.prompt("/undo")
    assert (home / ".bashrc").read_text() == "text\n"


async def test_a_sub_agents_worktree_is_scratch_space(make_session, server, project):
    sh(project, "git worktree add -q --detach .omk/worktrees/a; touch .omk/worktrees/a/new.db")
    child = await (await make_session()).ctx.spawn("child", cwd=project / ".omk/worktrees/a")
    calls = bash("git clean -fdxq; rm -r src"), bash("rm ../../../data.db")
    said = await results(child, server, *calls)
    assert said[0] == "(no output)" and "no snapshot holds" in said[1]


async def test_the_home_folder_is_no_project(make_session, home):
    session = await make_session(cwd=home)
    assert await refusal(session, "rm -r other") and await refusal(session, "echo > .bashrc")
    assert not await refusal(session, "echo > new")


async def test_from_a_subfolder_the_repository_is_the_project(make_session, project):
    session = await make_session(cwd=project / "src")
    assert not await refusal(session, "rm -r ../docs ../build")
    assert "history" in await refusal(session, "rm -rf ../.git")


async def test_an_extension_that_is_the_project_is_no_setting(make_session, agent_dir):
    (folder := agent_dir / "extensions" / "mine").mkdir()
    session = await make_session(cwd=folder)
    assert not await refusal(session, "echo > a.py")
    assert "settings" in await refusal(session, "echo > ../other.py")


async def test_a_sub_agent_is_guarded_too(make_session, server, project):
    child = await (await make_session()).ctx.spawn("child")
    assert "history" in (await results(child, server, bash("rm -rf .git")))[0]


async def test_looking_at_a_command_runs_none_of_a_repositorys_programs(make_session, project):
    sh(
        project,
        "git config core.fsmonitor 'touch ran; false'; git config filter.x.clean 'touch ran'",
    )
    sh(project, "echo '* filter=x' > .gitattributes")
    session = await make_session(settings={"permissions": {"defaultMode": "default"}})
    for command in ("git reset --hard", "git clean -fd", "find . -exec touch ran ';' -delete"):
        assert await refusal(session, command)
    assert not (project / "ran").exists()


async def test_a_command_cannot_pose_as_the_output_of_another(make_session):
    assert "not known" in await refusal(await make_session(), "rm -rf \ue0009\ue001")


async def test_code_past_the_limits_asks(make_session):
    session = await make_session()
    for command in ("a;" * 3000, 'f() { eval "$c"; }; c=\'eval "$c"\'; eval "$c"'):
        assert "more code than omk can check" in await refusal(session, command)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("mv data.db old.db", "rm old.db"),
        ("mkdir old && mv data.db old", "rm -r old"),
        ("mv data old", "rm -r old"),
        ("rm -f later.db", "rm later.db"),
    ],
)
async def test_naming_a_path_does_not_make_the_users_data_the_sessions(
    make_session, server, project, first, then
):
    session = await make_session()
    sh(project, "echo old >> .gitignore")
    assert await results(session, server, bash(first)) == ["(no output)"]
    sh(project, "truncate -s 2M later.db")
    assert "no snapshot holds" in (await refusal(session, then) or "")
