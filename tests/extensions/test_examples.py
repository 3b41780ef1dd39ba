import subprocess

import pytest

from tests.support.server import Call, Say
from tests.support.setup import ROOT
from tests.support.ui import ScriptedUI


def example(name):
    return ROOT / "extensions" / "examples" / f"{name}.py"


@pytest.fixture
def repository(project):
    (project / "a.py").write_text("x = 1\n")
    subprocess.run("git init -q && git add . && git commit -qm 'Add a'", shell=True, check=True)


async def test_protect_paths(make_session, server, project):
    (project / "link").symlink_to(".env")
    names = [".env", "@.env", "link", "sub/uv.lock", "ok.txt"]
    server.script(Say(calls=[Call("write", path=name, content="x") for name in names]), "done")
    await (await make_session(extensions=[example("protect_paths")])).prompt("go")
    assert ["is protected" in text for text in server.last.results] == [True] * 4 + [False]
    assert sorted(path.name for path in project.iterdir()) == ["link", "ok.txt"]


def test_git_log(configured, run_omk, repository):
    configured.script("hi", Call("git_log", path="a.py"), "done")
    run_omk("-e", example("git_log"), "-p", "hi")
    assert "git_log" not in configured.last.tools
    run_omk("-e", example("git_log"), "--with", "history", "-p", "hi")
    assert configured.last.results[0].endswith("test: Add a\n")


async def test_notes(make_session):
    session = await make_session(extensions=[example("notes")], ui=ScriptedUI("second"))
    await session.prompt("/note first")
    first = session.tree.leaf_id
    await session.prompt("/note")
    assert [row.left[0].text for row in session.panels.all()["notes"].rows] == ["first", "second"]
    await session.ctx.navigate(first)
    assert len(session.panels.all()["notes"].rows) == 1
    await session.ctx.new_session()
    assert "notes" not in session.panels.all()


def test_no_leftovers(configured, run_omk, repository):
    configured.script(
        Call("read", path="a.py"), Call("write", path="a.py", content="breakpoint()\n")
    )
    configured.script("done", "it stays")
    done = run_omk("-e", example("no_leftovers"), "--no-leftovers", "-p", "go")
    assert done.stdout == "it stays\n" and configured.last.last_user_text.endswith("+breakpoint()")


async def test_second_opinion(make_session, server):
    server.script("It is in a.py.", "No, in b.py.")
    session = await make_session(extensions=[example("second_opinion")], ui=(ui := ScriptedUI()))
    await session.prompt("where?")
    await session.prompt("/opinion")
    assert server.last.tool_names == ["read", "grep", "find"]
    assert ui.shown == ["No, in b.py."] and ui.statuses == {"opinion": None}
