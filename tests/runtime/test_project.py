"""The project is the repository, from any subfolder or worktree. Real git is the judge."""

import json
import subprocess
import sys

import pytest

from omk import OmkError
from omk.commands.tools import install as install_tools_command
from omk.config import trust
from omk.config.paths import project_root
from omk.config.settings.sections import read_sections
from omk.config.settings.store import SettingsStore
from omk.config.state import state_dir
from tests.config.files import skill, write
from tests.support.calls import bash, results
from tests.support.server import Call
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually

EXTENSION = "def activate(omk):\n    @omk.command('{0}')\n    def run(args, ctx):\n        'Runs'\n"


def git(folder, script):
    return subprocess.check_output(script, shell=True, text=True, cwd=folder).strip()


@pytest.fixture
def repo(project):
    write(project, {"apps/api/a.txt": "a", ".omk/extensions/tracked.py": EXTENSION.format("t")})
    git(project, "git init -q && git add . && git commit -qm First && git worktree add -q ../side")
    return project


@pytest.fixture(params=["project/apps/api", "side", "side/apps/api"])
def inside(request, repo):
    return repo.parent / request.param


def test_the_root_is_the_one_that_git_names(repo, inside, tmp_path):
    common = git(inside, "git rev-parse --path-format=absolute --git-common-dir")
    assert f"{project_root(inside)}/.git" == common
    (tmp_path / "link").symlink_to(inside)
    assert project_root(tmp_path / "link") == repo


def test_submodules_and_a_bare_repositorys_worktrees_stand_alone(repo, tmp_path):
    git(tmp_path, "git clone -q --bare project bare/.git && git -C bare worktree add -q ../tree")
    git(repo, "git -c protocol.file.allow=always submodule add -q ../tree lib")
    assert project_root(tmp_path / "tree/apps") == tmp_path / "tree"
    assert project_root(repo / "lib/apps") == repo / "lib"


def test_a_home_folder_of_dotfiles_is_nobodys_project(home):
    git(home, "git init -q && mkdir notes")
    assert project_root(home / "notes") == home / "notes"
    assert state_dir(home / "notes", "goals", create=False, trusted=False).parent.parent != home


@pytest.mark.parametrize("trick", ["copy", "link", "own record", "garbage", "pipe"])
def test_a_crafted_git_file_borrows_no_trust(repo, tmp_path, trick):
    trust.save_decision(repo, True)
    (other := tmp_path / "download").mkdir()
    record = "mkdir -p x/.git/worktrees/w && echo gitdir: x/.git/worktrees/w > .git"
    tricks = {
        "copy": "cp ../side/.git .git",
        "link": "ln -s ../side/.git .git",
        "own record": f"{record} && echo {repo}/.git > x/.git/worktrees/w/commondir",
        "garbage": r"printf 'gitdir: \0\377' > .git",
        "pipe": "mkfifo .git",
    }
    git(other, tricks[trick])
    assert project_root(other) == other
    assert trust.trusted_folders(SettingsStore(other, False).paths) == []


async def test_all_of_the_root_holds(repo, inside, make_session, configure, configured):
    configure(models=["mock", "pinned"])
    files = {
        ".omk/settings.json": {"defaultModel": "pinned", "retry": {"maxRetries": 7}},
        "apps/.omk/settings.json": {"retry": {"maxRetries": 8}},
        ".claude/skills/deploy/SKILL.md": skill(),
        ".claude/commands/ship.md": "Ship it",
        ".omk/rules/style.md": "ROOT-RULE",
        ".omk/APPEND_SYSTEM.md": "ROOT-PROMPT",
        ".omk/agents/critic.md": "---\ndescription: ROOT-ROLE\n---\nCriticise.",
        ".omk/workflows/tidy.py": '"""ROOT-FLOW"""\n',
        "AGENTS.md": "ROOT-NOTES",
    }
    trust.save_decision(write(repo, files), True)
    session = await make_session(cwd=inside, toolsets=["agents"], ui=(ui := ScriptedUI()))
    configured.script("ok")
    await session.prompt("/ship")
    assert (configured.last.model, configured.last.user_texts) == ("pinned", ["Ship it"])
    for text in ("ROOT-RULE", "ROOT-PROMPT", "ROOT-NOTES", "deploy", "ROOT-ROLE"):
        assert json.dumps(configured.last.body).count(text) >= 1, text
    assert session.settings.current.retry.max_retries == (7 if inside.name == "side" else 8)
    names = [command.name for command in session.commands.all()]
    assert "t" in names and "t:2" not in names
    assert session.ctx.state_dir("memory") == repo / ".omk/memory"
    await session.prompt("/workflow list")
    assert "ROOT-FLOW" in ui.said + str(ui.shown)


async def test_servers_and_checks_run_where_they_are_declared(repo, inside, make_session):
    server = {"command": sys.executable, "args": ["-c", "open('served', 'w')"]}
    write(repo, {".mcp.json": {"mcpServers": {"s": server}}})
    write(repo, {".omk/settings.json": {"checks": {"where": "touch checked"}}})
    session = await make_session(cwd=inside, trust=True, ui=ScriptedUI())
    await session.prompt("/verify")
    top = session.settings.paths.checkout
    await eventually((top / "served").exists)
    assert (top / "checked").exists()


async def test_a_trusted_subfolder_does_not_vouch_for_its_root(repo, make_session, capsys):
    sub = write(repo / "apps/api", {".omk/extensions/own.py": EXTENSION.format("own")})
    trust.save_decision(sub, True)
    for cwd in (sub, repo.parent / "side/apps/api"):
        session = await make_session(cwd=cwd)
        assert session.commands.get("own") and not session.commands.get("t")
        assert "tracked.py" in capsys.readouterr().err
    session = await make_session(cwd=sub, ui=ScriptedUI("Not now"))
    assert session.commands.get("own") and not session.commands.get("t")
    await session.reload()  # which does not ask again
    session = await make_session(cwd=sub, ui=ScriptedUI("Trust this folder"))
    assert session.commands.get("t") and trust.read_decisions() == {repo: True, sub: True}


async def test_an_untrusted_main_checkout_imports_nothing_for_its_worktree(
    repo, make_session, home
):
    write(home, {"diary": "PRIVATE"})
    write(repo, {"CLAUDE.md": "@~/diary"})
    git(repo, "git worktree add -q .omk/worktrees/inner")
    session = await make_session(cwd=repo / ".omk/worktrees/inner")
    assert [file.text for file in session.workspace.project.resources.context_files] == ["@~/diary"]


def test_sections_run_from_the_root_down_and_say_what_is_trusted(repo, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "CLAUDE_CONFIG_DIR", str(write(tmp_path / "cc", {"settings.json": {"k": 0}}))
    )
    side = write(tmp_path / "side", {".claude/settings.json": {"k": 1}})
    write(repo, {".claude/settings.json": {"k": 1}, "apps/.omk/settings.json": {"k": 2}})
    store = SettingsStore(side / "apps", False)
    assert [x.value for x in read_sections(store, "k")] == [0]
    store.trust([repo / "apps", side / "apps"])
    found = [(x.value, x.trusted, x.folder) for x in read_sections(store, "k", untrusted=True)]
    assert found == [(0, True, None), (1, False, side), (2, True, side / "apps")]


def test_an_untrusted_budget_holds_only_where_it_is_stricter(repo, inside, agent_dir):
    write(agent_dir, {"settings.json": {"budget": {"maxCost": 2, "maxTurns": 9}}})
    asked = {"maxCost": 50, "maxTurns": 3, "maxTime": 60, "maxRepeats": 0}
    write(repo, {".omk/settings.json": {"budget": asked, "theme": "x"}})
    now = SettingsStore(inside, False).current
    limits = now.budget
    assert (limits.max_cost, limits.max_turns, limits.max_time, limits.max_repeats) == (2, 3, 60, 5)
    assert now.theme is None
    assert SettingsStore(inside, False, {"budget.maxTurns": 20}).current.budget.max_turns == 20


def test_state_that_a_worktree_already_has_is_still_found(repo, tmp_path):
    side = write(tmp_path / "side", {".omk/memory/page.md": "kept"})
    assert state_dir(side, "memory", create=False, trusted=False) == side / ".omk/memory"
    assert state_dir(side, "plans", create=False, trusted=False) == repo / ".omk/plans"


async def talk(make_session, server, text, **options):
    session = await make_session(**options)
    server.script("ok")
    await session.prompt(text)
    await session.close()
    return session


async def test_a_session_goes_on_from_any_subfolder(repo, make_session, configured):
    first = await talk(make_session, configured, "one", cwd=repo / "apps/api")
    git(repo, "git init -q vendor && mkdir ../project-apps")
    for other in (repo / "vendor", repo.parent / "project-apps"):
        await talk(make_session, configured, "not this project's", cwd=other)
    second = await talk(make_session, configured, "two", continue_recent=True)
    assert second.tree.path == first.tree.path and len(second.conversation.store.list()) == 1
    assert f"is now {repo}. Before this message it was {repo}/apps/api" in configured.last.text
    await talk(make_session, configured, "three", continue_recent=True)
    assert configured.last.text.count("is now") == 1


async def test_a_session_returns_to_its_worktree_and_continue_stays_in_this_one(
    repo, make_session, configured
):
    side = repo.parent / "side"
    main = await talk(make_session, configured, "main")
    copy = await talk(make_session, configured, "side", cwd=side, continue_recent=True)
    assert copy.cwd == side and copy.tree.header.parent_session == str(main.tree.path)
    assert (await make_session(continue_recent=True)).tree.path == main.tree.path
    again = await talk(make_session, configured, "again", session=copy.tree.header.id)
    assert (again.cwd, again.tree.path) == (side, copy.tree.path)
    assert len(again.conversation.store.list()) == 2


@pytest.mark.parametrize("removal", ["rm -r", "git worktree remove --force"])
async def test_a_session_whose_worktree_is_gone_does_not_slip_into_the_main_checkout(
    repo, make_session, configured, removal
):
    git(repo, "git worktree add -q .omk/worktrees/w")
    session = await talk(make_session, configured, "one", cwd=repo / ".omk/worktrees/w/apps")
    git(repo, f"{removal} .omk/worktrees/w")
    with pytest.raises(OmkError, match=r"which is gone.*--fork"):
        await make_session(session=session.tree.header.id)


async def test_a_session_remembers_its_toolsets(make_session, configured):
    await talk(make_session, configured, "one", toolsets=["search"])
    await talk(make_session, configured, "two", continue_recent=True)
    assert "grep" in configured.last.tool_names
    await talk(make_session, configured, "three", continue_recent=True, active_tools=["read"])
    assert configured.last.tool_names == ["read"]
    session = await make_session(continue_recent=True)
    await session.navigator.new()
    assert "grep" not in session.toolbox.active()


def test_the_printed_resume_command_goes_on_as_it_ran(repo, terminal, run_omk, configured):
    configured.script("first answer", Call("write", path="new.txt", content="x"), "done")
    omk = terminal("--inline", "-na", "--worktree", "fix", "--with", "search", "go")
    omk.wait_for("first answer")
    omk.submit("/quit")
    assert omk.wait() == 0
    command = omk.screen.split("this session: omk ")[1].split()
    assert run_omk(*command, "-p", "more").stdout == "done\n"
    assert (repo / ".omk/worktrees/project-fix/new.txt").exists()
    assert not (repo / "new.txt").exists() and "grep" in configured.last.tool_names


@pytest.mark.parametrize("front", [[], ["--inline"]], ids=["app", "inline"])
def test_resume_moves_to_the_sessions_worktree(repo, terminal, run_omk, configured, front):
    configured.script("side answer", Call("write", path="new.txt", content="x"), "written")
    run_omk("-p", "on the side", cwd=repo.parent / "side")
    omk = terminal(*front, "-na", "-r")
    omk.wait_for("on the side")
    omk.press("enter")
    omk.wait_for("(side)")
    omk.submit("carry on")
    omk.wait_for("written")
    assert (repo.parent / "side/new.txt").exists()
    assert configured.last.user_texts == ["on the side", "carry on"]


async def test_the_roots_deny_rule_holds_untrusted_and_its_memory_is_written_unasked(
    repo, inside, make_session, configured
):
    write(repo, {".claude/settings.local.json": {"permissions": {"deny": ["Bash(touch *)"]}}})
    session = await make_session(cwd=inside, toolsets=["memory"])
    note = Call("memory_write", page="style", text="Use tabs")
    denied, _ = await results(session, configured, bash("touch x"), note)
    assert "Bash(touch *)" in denied and not (inside / "x").exists()
    assert "Use tabs" in (repo / ".omk/memory/style.md").read_text()


def test_a_goal_is_resumed_without_its_id_only_in_its_own_worktree(repo, run_omk, configured):
    side = repo.parent / "side"
    goal = {"brief": "On the side", "checkout": str(side)}
    write(repo, {".omk/goals/20260101-000000-side-0000/goal.json": goal})
    assert "On the side" in run_omk("goal", "list").stdout
    done = run_omk("-p", "/goal resume")
    assert "There is no goal here" in done.stderr and not configured.requests


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        ("--tools read,grep", ["read", "grep"]),
        ("--no-tools", []),
        ("--exclude-tools bash,write", ["read", "edit", "grep", "find", "ls"]),
        ("--no-builtin-tools", ["grep", "find", "ls"]),
    ],
)
async def test_a_session_does_not_come_back_with_more_tools(
    make_session, configured, run_omk, flags, left
):
    await talk(make_session, configured, "one", toolsets=["search"])
    configured.script("ok")
    run_omk("-c", "-p", "two", *flags.split())
    for prompt in ("three", "four"):
        await talk(make_session, configured, prompt, continue_recent=True, ui=(ui := ScriptedUI()))
        assert configured.last.tool_names == left
        assert "--tools default" in str(ui.notices)
    await talk(make_session, configured, "five", continue_recent=True, active_tools=["default"])
    await talk(make_session, configured, "six", continue_recent=True)
    assert configured.last.tool_names[:4] == ["read", "bash", "edit", "write"]


async def test_a_tool_that_was_switched_off_stays_off(make_session, configured):
    session = await make_session()
    configured.script("ok")
    install_tools_command(session)
    await session.prompt("/tools bash")
    await session.prompt("one")
    await session.close()
    await talk(make_session, configured, "two", continue_recent=True)
    assert configured.last.tool_names == ["read", "edit", "write"]
