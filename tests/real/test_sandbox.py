"""The sandbox, with the real bubblewrap."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.real.programs import need
from tests.support.calls import bash, results, write_json
from tests.support.server import Call
from tests.support.ui import ScriptedUI


@pytest.fixture(autouse=True)
def bubblewrap():
    need("bwrap")


async def test_commands_and_tools_write_only_in_the_workspace(make_session, server, project, home):
    subprocess.run(["git", "init", "-q"], check=True)
    (project / "link").symlink_to(home)
    config = (project / ".git/config").read_text()
    session = await make_session(settings={"sandbox": "workspace"})
    said = await results(
        session,
        server,
        bash("echo in > a && git add a && git commit -qm a && echo kept > /tmp/note"),
        bash("cat /tmp/note"),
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
