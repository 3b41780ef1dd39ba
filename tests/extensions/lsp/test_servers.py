"""Finding, trusting and outliving servers. The real ones are in tests/real."""

import asyncio
import random
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from extensions.lsp.source import Source
from omk.api import OmkError
from omk.runtime.spending.tokens import tool_tokens
from tests.support.calls import results, write_json
from tests.support.server import Call, Say
from tests.support.ui import ScriptedUI
from tests.support.wait import eventually

FAULTY = {
    "command": [sys.executable, str(Path(__file__).with_name("faulty_server.py"))],
    "languages": {".toy": "toy"},
}
HOVER = Call("lsp_find", what="hover", path="a.toy", line=1, symbol="one")


def edit(old, new, path="a.toy"):
    return Call("edit", path=path, oldText=old, newText=new)


@pytest.fixture
def start(make_session, project):
    (project / "a.toy").write_text("one\nBAD two\nthree\n")

    def start(on=True, trust=True, **options):
        settings = {"with": ["lsp"] * on, "lsp": {"servers": {"toy": FAULTY}} | options}
        return make_session(settings=settings, trust=trust, ui=ScriptedUI())

    return start


def living(project):
    pids = (project / "pids").read_text().split() if (project / "pids").exists() else []
    return [pid for pid in map(int, pids) if psutil.pid_exists(pid)]


def test_positions_agree_with_the_protocols_count():
    dice = random.Random(7)
    pieces = ["a", "é", "😀", "e\u0301", "\n", "\r\n", "\r ", "\u2028", "\x0c", "\udce9"]
    for _ in range(200):
        parts = dice.choices(pieces, k=dice.randint(0, 12))
        before = "".join(parts[: dice.randint(0, len(parts))])
        source = Source("".join(parts))
        lines = before.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        position = {"line": len(lines) - 1, "character": len(lines[-1]) + lines[-1].count("😀")}
        assert source.position(len(before)) == position
        assert source.place(position) == (before.count("\n") + 1, len(before.split("\n")[-1]) + 1)
        change = {"range": {"start": position, "end": position}, "newText": "X"}
        assert source.edited([change]) == f"{before}X{source.text[len(before) :]}"


async def test_it_works_only_while_it_is_on(start, server, project):
    session = await start(on=False)
    assert tool_tokens(x for x in session.ctx.tools() if x.toolset == "lsp") < 600
    (said,) = await results(session, server, edit("three", "BAD three"))
    assert "error" not in said and not living(project)
    session.ctx.set_toolset("lsp")
    (said,) = await results(session, server, edit("one", "BAD new\none"))
    assert said.endswith("\n\ntoy finds 1 new error:\na.toy:1:1 error: BAD é")
    session.ctx.set_toolset("lsp", False)
    (said,) = await results(session, server, edit("one", "BAD one"))
    assert "error" not in said and not living(project)


async def test_edits_of_one_reply_report_each_error_once(start, server):
    server.script(Say(calls=[edit("one", "BAD 1"), edit("three", "BAD 3")]), "done")
    await (await start()).prompt("go")
    said = "".join(server.last.results)
    assert [said.count(f"a.toy:{line}:1") for line in (1, 2, 3)] == [1, 0, 1]


async def test_a_missing_server_gives_a_hint(start, server, project, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(shutil.which("git")).parent))
    (project / "a.ts").write_text("x\n")
    session = await start()
    checks = [Call("lsp_diagnostics", path=x) for x in ("a.ts", "pids", "a.ts/b", ".")]
    (project / "pids").touch()
    edits = [edit("x", "y", "a.ts"), edit("y", "z", "a.ts")]
    said = await results(session, server, *checks, *edits)
    assert "is not installed (npm install -g typescript-language-server" in said[0]
    assert "lsp.servers adds one" in said[1] and "does not exist" in said[2]
    assert said[3].startswith("1 error and 0 warnings in 1 file.") and "npm install" in said[3]
    assert "npm" not in said[4] and session.ui.said.count("npm install") == 1


async def test_an_untrusted_project_starts_nothing(start, server, project, monkeypatch):
    (own := project / ".venv/bin/ty").parent.mkdir(parents=True)
    own.write_text("#!/bin/sh\ntouch ran\n")
    own.chmod(0o755)
    (project / "a.py").write_text("x = 1\n")
    monkeypatch.setenv("PATH", f".venv/bin:{own.parent}:{Path(shutil.which('git')).parent}")
    check = Call("lsp_diagnostics", path="a.py")
    session = await start(trust=False)
    assert all("/trust" in said for said in await results(session, server, HOVER, check))
    assert not (project / "ran").exists() and not living(project)
    (said,) = await results(await start(), server, check)
    assert (project / "ran").exists() and "uv tool install ty" in said


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("crash hover", "toy exited with code 1 (error: out of cheese). The next call starts"),
        ("crash initialize", "toy exited with code 1 (error: out of cheese)."),
        ("babble hover", "not the language server protocol"),
        ("hang hover", "within 1 s"),
        ("hang initialize", "did not start within 1 s"),
    ],
)
async def test_a_failed_server_is_started_again(start, server, project, fault, words):
    (project / "fault").write_text(fault)
    session = await start(timeout=1 if "hang" in fault else 30)
    assert words in (await results(session, server, HOVER))[0]
    await eventually(lambda: not living(project))
    (project / "fault").unlink()
    for _ in range(2):  # on a busy machine, one start may miss the short deadline
        if (said := await results(session, server, HOVER)) == ["fine"]:
            break
    assert said == ["fine"]


async def test_restarts_have_a_ceiling(start, server, project):
    (project / "fault").write_text("crash initialize")
    session = await start()
    assert "keeps failing" in (await results(session, server, *[HOVER] * 5))[-1]
    assert len((project / "pids").read_text().split()) == 3
    await session.prompt("/lsp")
    assert "failed in " in session.ui.shown[0] and "out of cheese" in session.ui.shown[0]
    (project / "fault").unlink()
    await session.prompt("/lsp restart")
    assert await results(session, server, HOVER) == ["fine"]


async def test_a_hung_server_delays_an_edit_only_until_the_deadline(start, server, project):
    session = await start(timeout=3, editTimeout=1.5)
    assert await results(session, server, HOVER) == ["fine"]
    (project / "fault").write_text("hang didChange")
    for said in await results(session, server, edit("one", "1"), edit("three", "3")):
        assert said.endswith("[Not checked: toy did not answer within 1.5 s.]")
    await eventually(lambda: not living(project))


@pytest.mark.parametrize("call", [HOVER, edit("one", "1")])
async def test_escape_and_reload_beat_a_hung_server(start, server, project, call):
    (project / "fault").write_text("hang didOpen")
    session = await start(timeout=600, editTimeout=60)
    server.script(call)
    run = asyncio.create_task(session.prompt("go"))
    await eventually((project / "reached").exists)
    session.ctx.abort()
    with pytest.raises(OmkError, match="aborted"):
        await asyncio.wait_for(run, 30)
    assert living(project)
    await session.ctx.reload()
    await eventually(lambda: not living(project))


async def test_what_cannot_be_guarded_is_not_done(start, server, project, tmp_path):
    span = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 3}}
    here, change = (project / "a.toy").as_uri(), {"range": span, "newText": "x"}
    session = await start()
    for answer, words in [
        ({"changes": {here: [change], (tmp_path / "b").as_uri(): [change]}}, "outside the project"),
        ({"documentChanges": [{"kind": "delete", "uri": here}]}, "move or delete a file"),
        ({"changes": {here: [change, change]}}, "overlap"),
        (None, "cannot rename"),
    ]:
        write_json(project / "answer", answer)
        rename = Call("lsp_rename", path="a.toy", line=1, symbol="one", newName="x")
        assert words in (await results(session, server, rename))[0]
    write_json(project / "answer", [{"title": "Run tests", "command": "toy.run"}])
    said = await results(session, server, Call("lsp_actions", path="a.toy", line=1))
    assert said == ["toy offers no action there."]
    assert (project / "a.toy").read_text().startswith("one\n")


async def test_bad_places_and_settings_are_explained(start, server, project):
    (project / "a.toy").write_text("é one + one\n")
    cases = {
        "give column 3 or 9": {},
        "fine": {"column": 9},
        "is not on line 1, which is: é one + one": {"symbol": "on"},
        "There is no line 7: the file has 1 line": {"line": 7},
        "toy does not offer references": {"what": "references", "column": 3},
    }
    given = {"what": "hover", "path": "a.toy", "line": 1, "symbol": "one"}
    calls = [Call("lsp_find", **given | more) for more in cases.values()]
    for words, said in zip(cases, await results(await start(), server, *calls), strict=True):
        assert words in said
    session = await start(servers={"toy": FAULTY | {"comand": []}})
    assert "lsp_find" not in session.ctx.active_tools()
    assert "lsp.servers.toy is wrong: Object contains unknown field `comand`" in session.ui.said
