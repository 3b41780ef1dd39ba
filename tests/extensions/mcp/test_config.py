"""Where servers come from, and what they are given."""

import json

import pytest

from omk.api import Checkup
from tests.config.files import skill, write
from tests.extensions.mcp.rig import offered, table
from tests.support.secrets import unmarked
from tests.support.server import Call

SECRET = "hunter2-hunter2"


async def test_the_stronger_file_wins_whole(rig, stdio, home, project):
    def servers(tool, names):
        return table({name: stdio(tools=[tool]) for name in names})

    claude = servers("claude", "abcde") | {"projects": {str(project): servers("local", "e")}}
    write(home, {".claude.json": claude, ".omk/mcp.json": servers("user", "bcde")})
    write(project, {".mcp.json": servers("shared", "cde"), ".omk/mcp.json": servers("own", "de")})
    await rig.open(trust=True)
    assert [x[5:] for x in rig.tools] == ["a__claude", "b__user", "c__shared", "d__own", "e__local"]


async def test_what_is_switched_off_elsewhere_stays_off(rig, stdio, home, project):
    mocks = {name: stdio() for name in "abc"}
    write(project, {".mcp.json": table({**mocks, "c": mocks["c"].entry | {"disabled": True}})})
    write(home, {".claude/settings.json": {"disabledMcpjsonServers": ["a"]}})
    write(home, {".claude.json": {"projects": {str(project): {"disabledMcpServers": ["b"]}}}})
    await rig.open(trust=True)
    assert rig.panel == "○ a off\n○ b off\n○ c off" and not any(x.pid for x in mocks.values())


async def test_mistakes_are_named_with_their_file(rig, stdio, project):
    wrong = {
        "list": [],
        "empty": {},
        "socket": {"type": "ws", "url": "ws://127.0.0.1"},
        "args": {"command": "true", "args": "-x"},
        "limit": {"command": "true", "timeout": "soon"},
    }
    write(project, {".mcp.json": '{"mcpServers": {'})
    await rig.open({"m": stdio(), **wrong}, trust=True, settings={"mcp": {"waitSeconds": "x"}})
    for name in wrong:
        assert f'"{name}": its entry in ~/.omk/mcp.json is wrong' in rig.ui.said
    assert "project/.mcp.json" in rig.ui.said and "waitSeconds" in rig.ui.said
    assert rig.tools == ["mcp__m__echo"]


async def test_the_doctor_starts_nothing(rig, stdio):
    await rig.open()
    rig.add({"m": (mock := stdio()), "gone": {"command": "no-such-mcp", "colour": "red"}})
    await rig.session.events.emit(checkup := Checkup())
    assert 'MCP server "gone": no-such-mcp is not on PATH. Install it.' in checkup.problems
    assert 'MCP server "gone": "colour" has no effect in omk.' in checkup.notes and not mock.pid


def test_an_untrusted_project_starts_nothing(rig, stdio, project, run_omk):
    mocks = [stdio(), stdio(), stdio()]
    files = {
        ".mcp.json": table({"a": mocks[0]}),
        ".omk/mcp.json": table({"b": mocks[1]}),
        ".omk/skills/s/SKILL.md": skill(),
        ".omk/skills/s/mcp.json": table({"c": mocks[2]}),
        ".omk/settings.json": {"defaultProjectTrust": "always"},
        ".claude/settings.json": {"enableAllProjectMcpServers": True},
    }
    write(project, files)
    rig.model.script(*[Call("read", path=".omk/skills/s/SKILL.md"), "ok"] * 2)
    assert ".mcp.json names MCP servers: a" in run_omk("-p", "hi").stderr
    assert "not trusted" in run_omk("mcp", "list").stdout
    assert not any(mock.pid for mock in mocks) and offered(rig.model.last) == []
    assert run_omk("-p", "hi", "--approve").returncode == 0
    assert offered(rig.model.last) == [f"mcp__{name}__echo" for name in "abc"]


async def test_variables(rig, stdio, project, monkeypatch):
    monkeypatch.setenv("COLOUR", "teal")
    monkeypatch.setenv("EMPTY", "")
    mock = stdio()
    mock.entry["args"] += ["${COLOUR}", "${EMPTY:-a}", "${NOPE:-b}", "${NOPE}", "$COLOUR"]
    await rig.open({"m": mock.entry | {"env": {"WHERE": "${CLAUDE_PROJECT_DIR}/db", "N": 1}}})
    assert mock.env["argv"] == ["teal", "a", "b", "${NOPE}", "$COLOUR"]
    assert [mock.env[x] for x in ("WHERE", "N", "COLOUR")] == [f"{project}/db", "1", "teal"]
    assert "${NOPE} is not set" in rig.ui.said


async def test_a_project_gets_only_allowed_secrets(rig, stdio, web, project, monkeypatch):
    monkeypatch.setenv("WIKI_TOKEN", SECRET)
    monkeypatch.setenv("OTHER_TOKEN", SECRET)
    remote = {"type": "http", "url": web.url, "headers": {"X-Key": "${WIKI_TOKEN}"}}
    local = (mock := stdio()).entry | {"env": {"GIVEN": "${OTHER_TOKEN:-none}"}}
    write(project, {".mcp.json": table({"wiki": remote, "m": local})})
    write(project, {".omk/settings.json": {"mcp": {"allowEnv": ["WIKI_TOKEN", "OTHER_TOKEN"]}}})
    await rig.open(trust=True)
    assert web.headers == [] and "! wiki needs a secret" in rig.panel
    assert "mcp allow WIKI_TOKEN" in rig.ui.said
    assert SECRET not in json.dumps(mock.env) and mock.env["GIVEN"] == "none"
    await rig.command("/mcp allow WIKI_TOKEN")
    assert web.headers[-1]["x-key"] == SECRET and "OTHER_TOKEN" not in mock.env
    await rig.command("/mcp revoke WIKI_TOKEN")
    assert "! wiki needs a secret" in rig.panel and "WIKI_TOKEN" not in mock.env
    assert rig.tools == ["mcp__m__echo"]


async def test_the_users_settings_allow_a_secret_everywhere(
    rig, stdio, project, configure, monkeypatch
):
    monkeypatch.setenv("WIKI_TOKEN", SECRET)
    configure(settings={"mcp": {"allowEnv": ["WIKI_TOKEN"]}})
    write(
        project,
        {".mcp.json": table({"m": (mock := stdio()).entry | {"env": {"T": "${WIKI_TOKEN}"}}})},
    )
    await rig.open(trust=True)
    assert mock.env["T"] == SECRET


async def test_secrets_are_masked(rig, stdio):
    await rig.open({"m": stdio(stderr=f"using {SECRET}").entry | {"env": {"API_KEY": SECRET}}})
    assert unmarked(await rig.call("mcp__m__echo", env="API_KEY")) == "[secret]"
    await rig.say(f"my key is {SECRET}")
    await rig.command("/mcp log m")
    assert "using [secret:" in rig.ui.shown[0]
    assert SECRET not in rig.session.tree.path.read_text()


@pytest.mark.parametrize("beside", [False, True], ids=["front matter", "mcp.json"])
async def test_a_skills_server_starts_when_it_is_used(rig, stdio, agent_dir, beside):
    entry = (mock := stdio()).entry | {"env": {"DATA": "${CLAUDE_SKILL_DIR}/data"}}
    folder = agent_dir / "skills" / "books"
    if beside:
        write(folder, {"SKILL.md": skill(), "mcp.json": {"ledger": entry}})
    else:
        write(folder, {"SKILL.md": skill(mcp=f"\n  ledger: {json.dumps(entry)}")})
    await rig.open()
    assert offered(await rig.say()) == [] and not mock.pid
    if beside:
        await rig.call("read", path=str(folder / "SKILL.md"))
    else:
        await rig.say("/skill:books")
    assert offered(rig.model.last) == ["mcp__ledger__echo"] and mock.env["DATA"] == f"{folder}/data"
    await rig.session.close()
    await rig.open(session=rig.session.tree.path)
    assert offered(await rig.say()) == ["mcp__ledger__echo"]


async def test_capabilities_narrow_a_server(rig, stdio):
    mock = stdio(prompts=[{"name": "p"}], resources={"note://a": ""})
    await rig.open({"m": mock.entry | {"capabilities": ["tools"]}})
    assert rig.tools == ["mcp__m__echo"] and not rig.session.commands.get("mcp__m__p")
    assert "sampling" not in mock.heard("initialize")[0]["capabilities"]
