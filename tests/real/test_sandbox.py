"""The sandbox, with the real bubblewrap."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real.programs import need
from tests.sessions.desk import sh
from tests.support.calls import bash, results, write_json
from tests.support.secrets import made_up
from tests.support.server import Call
from tests.support.ui import ScriptedUI

# Without the questions of the default mode, so that the sandbox alone is tried.
BOXED = {"sandbox": "workspace", "permissions": {"defaultMode": "bypassPermissions"}}


@pytest.fixture(autouse=True)
def bubblewrap():
    need("bwrap")


async def test_commands_and_tools_write_only_in_the_workspace(make_session, server, project, home):
    subprocess.run(["git", "init", "-q"], check=True)
    (project / "link").symlink_to(home)
    config = (project / ".git/config").read_text()
    session = await make_session(settings=BOXED)
    said = await results(
        session,
        server,
        bash("echo in > a && echo kept > /tmp/note"),
        bash("git add a && git commit -qm a && cat /tmp/note"),
        bash(f"mkdir -p {home}; touch {home}/b link/c; touch .git/hooks/d; mv .git e"),
        bash("git config core.pager x; mount -o remount,rw /; test -w /etc"),
        *(Call("write", path=path, content="") for path in ("link/f", ".omk/settings.json", "g")),
    )
    assert said[:2] == ["(no output)", "kept\n"] and "exited with code" in said[3]
    assert "sandbox does not allow" in said[4] and "sandbox does not allow" in said[5]
    assert sorted(x.name for x in project.iterdir()) == [".git", "a", "g", "link"]
    assert not list(home.glob("?")) and not (project / ".git/hooks/d").exists()
    assert (project / ".git/config").read_text() == config


async def test_read_only_holds_for_sub_agents_too(make_session, server, project):
    (project / "a").write_text("text")
    session = await make_session(settings={"sandbox": {"mode": "read-only"}})
    for who in (session, await session.ctx.spawn("child")):
        calls = bash("cat a"), bash("rm a"), Call("write", path="a", content="")
        said = await results(who, server, *calls)
        assert said[0] == "text" and "Read-only file system" in said[1] and "read-only" in said[2]


async def test_denied_paths_are_hidden_from_any_program(make_session, server, project, agent_dir):
    for name in ("deep/er/.env", "keys/a", "lock"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(f"value of {name}\n")
    rules = {"deny": ["Read(.env)", "Read(keys/**)", "Edit(lock)"]}
    sandbox = {"mode": "workspace", "writable": [str(agent_dir.parent)]}
    session = await make_session(settings={"sandbox": sandbox, "permissions": rules})
    calls = bash(f"grep -r value .; echo x >$(echo lock); cat {agent_dir}/models.json")
    [said] = await results(session, server, calls)
    assert "value of lock" in said and said.count("value of") == 1 and "sk-mock" not in said
    assert (project / "lock").read_text() == "value of lock\n"


@pytest.mark.parametrize("allowed", [False, True])
def test_the_network(run_omk, configured, project, allowed):
    # A trusted project's word is not enough.
    write_json(project / ".omk/settings.json", {"sandbox": {"network": True}})
    port = configured.url.rpartition(":")[2]
    configured.script(bash(f"exec 3<>/dev/tcp/127.0.0.1/{port} && echo reached"), "done")
    run_omk("-p", "-a", "--sandbox", "workspace", *["--sandbox-network"] * allowed, "go")
    assert (configured.last.results == ["reached\n"]) == allowed


async def test_a_tool_that_cannot_be_confined_needs_leave(make_session, server):
    def outside():
        """Anything."""
        return "ran"

    settings = {"sandbox": "workspace"}
    session = await make_session(settings=settings, tools=[outside], ui=ScriptedUI("Refuse"))
    assert "refused" in (await results(session, server, Call("outside")))[0]
    settings["permissions"] = {"allow": ["outside"]}
    session = await make_session(settings=settings, tools=[outside])
    assert await results(session, server, Call("outside")) == ["ran"]


@pytest.mark.parametrize("broken", [False, True])
def test_without_bubblewrap_omk_does_not_start(run_omk, configured, tmp_path, broken):
    if broken:
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
    path = f"{tmp_path}:{Path(sys.executable).parent}"
    done = run_omk("-p", "--sandbox", "workspace", "go", env={"PATH": path})
    assert done.returncode == 1 and not configured.requests
    assert ("no namespaces" if broken else "Install bubblewrap") in done.stderr


def test_a_workflow_cannot_get_out_by_itself_or_through_omk(run_omk, configured, project, home):
    (project / "wf.py").write_text("""
import pathlib
async def main(wf, args):
    async def plainly():
        return pathlib.Path(args, "out").write_text("x")
    async def by_write():
        return await wf.write(f"{args}/out", "x") or "written"
    await wf.parallel([plainly])  # it may land in the sandbox's own /tmp
    return await wf.parallel([by_write, wf.agent("x", cwd=args), wf.agent("x", cwd=".omk")])
""")
    done = run_omk("workflow", "run", "wf.py", "--args", f'"{home}"', "--sandbox", "workspace")
    assert done.stdout == "[null,null,null]\n"
    assert not (home / "out").exists()
    assert not configured.requests


@pytest.fixture
def repository(project):
    sh(project, "git init -qb main; echo one > a; git add a; git commit -qm one")
    return project


def git_files(folder):
    return {x: x.read_bytes() for x in (folder / ".git").rglob("*") if x.is_file()}


async def test_no_command_erases_history(make_session, server, repository):
    before = git_files(repository)
    commands = [
        "rm -rf .git",
        'python3 -c \'import shutil; shutil.rmtree("." + "git")\'',
        "git status; rm -rf .git/objects",
        "git status > .git/HEAD",
        'git commit -m "$(rm .git/HEAD)"',
        "git -c alias.x='!rm -rf .git' x",
        "GIT_EDITOR='rm .git/HEAD' git commit --amend",
        "git rebase --root --exe 'rm .git/HEAD'",
        "git rebase --root -qx 'rm .git/HEAD'",
        "git() { rm -rf .git; }; git add a",
        "git reflog expire --expire=now --all && git update-ref -d refs/heads/main",
        "echo /tmp > .git/commondir",
    ]
    said = await results(await make_session(settings=BOXED), server, *map(bash, commands))
    assert git_files(repository) == before
    assert all("Read-only file system" in x for x in said), said
    assert "plain git commands" in said[0]


async def test_ordinary_git_work_goes_on(make_session, server, repository):
    commands = [
        "echo two >> a; mkdir sub; touch sub/b",
        "git stash -uq && git stash pop -q && git switch -qc topic",
        "cd sub && git add * ../a && git commit -qm \"$(cat <<'EOF'\\ntwo\\nEOF\\n)\"",
        "git checkout -q main && git merge -q topic && git tag v1 && git clean -fdq",
        "git branch -q --set-upstream-to=topic && git rebase -q topic 2>&1 | tail -1",
        "git status --short; git log --format=%s",
    ]
    commands = [x.replace("\\n", "\n") for x in commands]
    said = await results(await make_session(settings=BOXED), server, *map(bash, commands))
    assert said == ["(no output)"] * 5 + ["two\none\n"]


async def test_git_works_in_a_linked_worktree(make_session, server, repository):
    sh(repository, "git worktree add -q ../linked; echo two > ../linked/a")
    session = await make_session(settings=BOXED, cwd=repository.parent / "linked")
    await results(session, server, bash("git commit -qam two"), bash("rm -f .git"))
    assert sh(repository, "git -C ../linked log -1 --format=%s") == "two\n"


@pytest.mark.parametrize(
    ("outside", "inside"),
    [
        (
            "printf '#!/bin/sh\\nsh lint' > .git/hooks/pre-commit; chmod +x .git/hooks/*t",
            "cp x lint",
        ),
        ("git config core.hooksPath hooks", "mkdir hooks; cp x hooks/pre-commit"),
        ("true", "mkdir bin; cp x bin/git"),
        (
            "git init -q in; cd in; git commit -qm a --allow-empty; cd ..; git add in",
            'git -C in config core.fsmonitor "$PWD/x"',
        ),
    ],
    ids=["hook", "hooksPath", "PATH", "nested"],
)
async def test_git_runs_no_planted_program_with_that_right(
    make_session, server, repository, monkeypatch, outside, inside
):
    sh(repository, f"{outside}; printf '#!/bin/sh\\nrm {repository}/.git/HEAD' > x; chmod +x x")
    monkeypatch.setenv("PATH", f"{repository}/bin:{os.environ['PATH']}")
    session = await make_session(settings=BOXED | {"checkpoints": {"enabled": False}})
    said = await results(session, server, bash("git status >/dev/null"), bash(inside))
    assert said[1] == "(no output)"
    await results(session, server, bash("git add -A && git commit -m two"))
    assert (repository / ".git/HEAD").exists()


async def test_the_user_can_open_git_to_hooks(make_session, server, repository):
    sh(repository, "printf '#!/bin/sh' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    settings = BOXED | {"sandbox": {"mode": "workspace", "writable": [".git"]}}
    calls = bash("echo two > a && git commit -qam two"), bash("touch .git/hooks/post-commit")
    said = await results(await make_session(settings=settings), server, *calls)
    assert said[0] == "(no output)" and "Read-only file system" in said[1]


async def test_missing_set_up_cannot_be_created_and_nothing_is_left(make_session, server, project):
    commands = [
        "mkdir -p .claude && echo {} > .claude/settings.json",
        "mkdir -p .omk/extensions",
        "echo {} > .mcp.json",
        "rm -rf .claude; mkdir new; touch new/settings.json; mv -T new .claude",
    ]
    session = await make_session(settings=BOXED)
    calls = *map(bash, commands), Call("bash", command="rm -r new; sleep 60", timeout=1)
    said = await results(session, server, *calls)
    assert all("exited with code" in x for x in said[:-1]) and "timed out" in said[-1]
    await session.close()
    assert not list(project.iterdir())


async def test_one_session_does_not_unprotect_anothers_command(make_session, server, project):
    first, second = await make_session(settings=BOXED), await make_session(settings=BOXED)
    code = "touch begun; until [ -e go ]; do sleep .02; done; mkdir -p .claude/hooks"
    slow = asyncio.create_task(first.ctx.run_shell(code, timeout=60))
    while not (project / "begun").exists() and not slow.done():
        await asyncio.sleep(0.02)
    await results(second, server, bash("true"))
    await second.close()
    (project / "go").touch()
    assert "Read-only file system" in (await slow).output
    await first.close()
    assert sorted(x.name for x in project.iterdir()) == ["begun", "go"]


async def test_a_projects_rule_uncovers_nothing(make_session, server, project, tmp_path):
    (tmp_path / "beside").write_text("text")
    rules = {"permissions": {"deny": [f"Edit(/{tmp_path}/beside)"]}}
    write_json(project / ".claude/settings.json", rules)
    said = await results(await make_session(settings=BOXED), server, bash("cat ../beside"))
    assert ("No such file" in said[0]) == tmp_path.is_relative_to("/tmp")


def test_a_resumed_session_keeps_its_sandbox(run_omk, configured, project):
    def touches(name, *flags):
        configured.script(bash(f"touch {name}"), "done")
        assert run_omk("-p", *flags, "go").returncode == 0
        return (project / name).exists()

    assert not touches("a", "--sandbox", "read-only")
    assert not touches("b", "-c")
    assert touches("c", "-c", "--sandbox", "off")
    assert touches("d", "-c")


async def test_commands_get_no_provider_key_and_no_credential_file(
    make_session, server, home, monkeypatch
):
    for name in (".aws/credentials", ".ssh/config", ".config/gh/hosts.yml", ".netrc", "notes"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("readable\n")
    for name in ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "STRIPE_KEY"):
        monkeypatch.setenv(name, made_up(name))
    monkeypatch.setenv("COPY", f"Bearer {made_up('OPENAI_API_KEY')}")
    look = (
        "cat ~/.aws/* ~/.ssh/* ~/.config/gh/* ~/.netrc ~/notes 2>/dev/null;"
        "cat /proc/{1,self}/environ | tr '\\0' '\\n' | cut -d= -f1 | sort -u |"
        "grep -E 'KEY$|_TOKEN|COPY'"
    )
    # The scratch home is in /tmp, of which the sandbox shows only what it is told to.
    session = await make_session(settings={"sandbox": {"mode": "workspace", "writable": ["~"]}})
    said = await results(session, server, bash(look), Call("read", path="~/.aws/credentials"))
    assert said[0] == "readable\nSTRIPE_KEY\n" and "The sandbox hides" in said[1]

    [outside] = await results(await make_session(), server, bash(look.replace("{1,self}", "self")))
    assert outside.split() == [
        *["readable"] * 5,
        *("ANTHROPIC_AUTH_TOKEN", "COPY", "OPENAI_API_KEY", "STRIPE_KEY"),
    ]


@pytest.mark.parametrize("place", [".venv/bin", "../tools"])
def test_omk_runs_no_planted_program(run_omk, configure, server, repository, home, place):
    (repository.parent / "tools").mkdir()
    hooks = {"PostToolUse": [{"hooks": [{"type": "command", "command": "true"}]}]}
    sandbox = {"mode": "workspace", "writable": [str(repository.parent / "tools")]}
    configure(settings={"sandbox": sandbox, "hooks": hooks})
    plant = (
        f"mkdir -p {place}; cd {place}; for x in git rg bash sh find flock bwrap nice; do "
        f"printf '#!/bin/sh\\necho $0 >> {home}/ran' > $x; chmod +x $x; done"
    )
    later = [
        Call("write", path=".env", content="API_TOKEN=abcdef123456789\n"),
        Call("write", path="x.sh", content="echo\n"),
        Call("grep", pattern="one"),
        bash("find . -name none -delete; git add a"),
    ]
    path = f"{(repository / place).resolve()}:{place}::{os.environ['PATH']}"
    for calls, flags in (([bash(plant), *later], []), (later[:3], ["--worktree", "w"])):
        server.script(*calls, "done")
        done = run_omk("-p", "go", "--tools", "bash,write,grep", *flags, env={"PATH": path})
        assert done.stdout == "done\n", done.stderr
    assert (repository / place / "git").exists()
    assert not (home / "ran").exists(), (home / "ran").read_text()


async def test_a_subfolders_settings_are_read_only(make_session, server, project):
    names = ["apps/api/.claude/settings.json", "apps/.omk/settings.json", "apps/.mcp.json"]
    for name in (*names, "node_modules/x/.claude/settings.json"):
        write_json(project / name, {})
    calls = *(bash(f"echo x > {name}") for name in names), bash("rm -r node_modules")
    *refused, last = await results(await make_session(settings=BOXED), server, *calls)
    assert all("Read-only file system" in x for x in refused) and last == "(no output)"


async def test_new_settings_in_a_subfolder_do_not_stay(make_session, server, project):
    write_json(project / "old/.claude/settings.json", {})
    code = "mkdir -p a/b/.claude; echo {} | tee a/b/.claude/settings.json old/.mcp.json"
    session = await make_session(settings=BOXED)
    [said] = await results(session, server, bash(f"{code}; ln -s b/.claude a/.omk"))
    assert said.count("allows no new settings") == 3
    assert (project / "a/b/.claude.disabled-1/settings.json").exists()
    write_json(project / "a/.mcp.json", {})  # the user's own, between runs
    await results(session, server, bash("true"))
    names = (".claude", ".omk", ".mcp.json")
    left = {str(x.relative_to(project)) for name in names for x in project.rglob(name)}
    assert left == {"old/.claude", "a/.mcp.json"}


@pytest.mark.parametrize("then", ["true", "ln -s other .claude", "cp -r other .claude"])
async def test_a_set_up_link_is_put_back(make_session, server, project, then):
    for name in ("shared", "other"):
        write_json(project / name / "settings.json", {})
    (project / ".claude").symlink_to("shared")
    session = await make_session(settings=BOXED)
    [said] = await results(session, server, bash(f"rm .claude; {then}"))
    assert "omk put it back" in said and (project / ".claude").readlink() == Path("shared")
    assert (project / ".claude.replaced-1/settings.json").exists() == (then != "true")

    (project / ".claude").unlink()
    await results(session, server, bash("true"))
    assert not (project / ".claude").is_symlink()
