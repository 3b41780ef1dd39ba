"""Servers that are slow, dead or crashing, /mcp, and the end of omk."""

import asyncio
import signal

import pytest
from acp import schema

from omk.api import OmkError
from tests.extensions.mcp.rig import offered
from tests.modes.test_acp import Editor, connected, say
from tests.support.process import is_alive
from tests.support.server import Call, Gate, Say
from tests.support.wait import eventually, until

ECHO = "mcp__m__echo"


def test_the_app_does_not_wait_for_slow_servers(rig, stdio, terminal):
    slow, mute = stdio(held=True), stdio(held=True)
    rig.add({"fast": stdio(), "slow": slow, "mute": mute.entry | {"startup_timeout_sec": 0.5}})
    rig.model.script("First answer.", "Second answer.")
    app = terminal(size=(140, 40))
    app.wait_for("● fast")
    app.submit("hi")
    app.wait_for("First answer.")
    assert offered(rig.model.last) == ["mcp__fast__echo"] and "◌ slow" in app.screen
    slow.release()
    app.wait_for("● slow")
    app.wait_for('MCP server "mute": it did not answer in 0.5 s')
    app.wait_for("✗ mute")
    assert not is_alive(mute.pid)
    app.submit("again")
    app.wait_for("Second answer.")
    assert offered(rig.model.last) == ["mcp__fast__echo", "mcp__slow__echo"]
    app.press("ctrl+d")
    assert app.wait() == 0 and not is_alive(slow.pid)


async def test_a_headless_run_waits_once_and_up_to_a_limit(rig, stdio):
    await rig.open(
        {"m": (mock := stdio(held=True))}, wait=False, settings={"mcp": {"waitSeconds": 0.1}}
    )
    assert offered(await rig.say()) == offered(await rig.say()) == []
    assert rig.ui.said.count('"m" is not ready after 0.1 s') == 1
    mock.release()
    await rig.settled()
    assert offered(await rig.say()) == [ECHO]


async def test_escape_ends_the_wait(rig, stdio):
    await rig.open({"m": (mock := stdio(held=True))}, wait=False)
    await rig.session.submit("hi")
    await eventually(lambda: mock.pid)
    async with asyncio.timeout(10):
        await rig.session.abort()
    assert rig.model.requests == [] and "connecting" in rig.panel


def test_the_prompt_is_the_same_whichever_server_is_first(rig, stdio, start_omk):
    for seed, order in enumerate(["ab", "ba"]):
        tools = list("xyz" if seed else "zyx")
        mocks = {x: stdio(held=True, tools=tools, instructions=f"Use {x}.") for x in order}
        rig.add(mocks)
        rig.model.script("ok")
        omk = start_omk("-p", "hi", *["-c"] * seed, env={"PYTHONHASHSEED": seed})
        omk.close_stdin()
        for mock in mocks.values():
            mock.release()
            until(lambda m=mock: (m.folder / "heard.jsonl").exists() and m.heard("tools/list"))
        assert (omk.wait(), omk.stderr) == (0, "")
        assert not any(is_alive(mock.pid) for mock in mocks.values())
    first, second = (request.body for request in rig.model.requests)
    assert len(offered(rig.model.last)) == 6 and first["tools"] == second["tools"]
    assert first["messages"] == second["messages"][:2]


async def test_dead_servers_are_named_and_the_rest_work(rig, stdio):
    dying = {"command": "sh", "args": ["-c", "echo 'Error: no licence' >&2; exit 3"]}
    lost = stdio().entry | {"cwd": "nowhere"}
    await rig.open(
        {"m": stdio(), "dying": dying, "absent": {"command": "no-such-mcp"}, "lost": lost}
    )
    assert await rig.call(ECHO) == "echo {}"
    for text in ("code 3: Error: no licence", '"no-such-mcp" was not found', "does not exist"):
        assert text in rig.ui.said and text in rig.panel
    assert len(rig.ui.notices) == 3


async def test_a_crash_fails_one_call_and_the_next_restarts_the_server(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    assert "exited with code 7: Error: out of cheese" in await rig.call(ECHO, exit=7)
    assert "✗ m failed" in rig.panel and len(mock.heard("tools/call")) == 1
    assert offered(rig.model.last) == [ECHO]
    assert await rig.call(ECHO) == "echo {}" and "● m" in rig.panel


async def test_restarts_have_a_ceiling(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    told = [await rig.call(ECHO, exit=n) for n in range(1, 7)]
    assert len(mock.heard("initialize")) == 4 and "is not running" in told[-1]
    await rig.command("/mcp restart m")
    assert "code 9" in await rig.call(ECHO, exit=9)
    assert await rig.call(ECHO) == "echo {}"


async def test_switching_a_server_off_fails_its_running_call(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    calling = asyncio.create_task(rig.call(ECHO, hang=1))
    await eventually(lambda: mock.heard("tools/call"))
    await rig.session.submit("/mcp disable m")
    assert 'MCP server "m"' in await asyncio.wait_for(calling, 10)


async def test_switching_restarting_and_the_log(rig, stdio):
    await rig.open({"m": (mock := stdio(stderr="warming \x1b[31mup", stdout="Welcome!"))})
    await rig.command("/mcp log m")
    assert "warming up" in rig.ui.shown[0] and "stdout: Welcome!" in rig.ui.shown[0]
    first = mock.pid
    rig.ui.answers += ["m", "Restart"]
    await rig.command("/mcp")
    assert mock.pid != first and not is_alive(first)
    await rig.command("/mcp disable m")
    assert (rig.panel, rig.tools, is_alive(mock.pid)) == ("○ m off", [], False)
    await rig.open()
    assert rig.panel == "○ m off"
    await rig.command("/mcp enable m")
    assert rig.tools == [ECHO]
    for wrong, said in [("restart x", "There are: m"), ("login m", "no login"), ("m", "Use /mcp")]:
        with pytest.raises(OmkError, match=said):
            await rig.command(f"/mcp {wrong}")


async def test_a_new_session_keeps_the_servers_and_a_reload_replaces_them(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    first = mock.pid
    await rig.session.ctx.new_session()
    assert await rig.call(ECHO) == "echo {}" and mock.pid == first
    rig.add({"other": (other := stdio())})
    await rig.session.ctx.reload()
    assert offered(await rig.say()) == ["mcp__other__echo"] and not is_alive(first)
    await rig.session.close()
    assert not is_alive(other.pid)


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGHUP])
def test_stubborn_servers_are_gone_on_exit(rig, stdio, start_omk, ending):
    rig.add({"m": (mock := stdio(stubborn=True))})
    rig.model.script(Say("ok", gate=(gate := Gate())))
    omk = start_omk("-p", "hi")
    omk.close_stdin()
    gate.wait()
    pids = [mock.pid, int((mock.folder / "child").read_text())]
    assert all(map(is_alive, pids))
    omk.signal(ending) if ending else gate.release()
    until(lambda: not any(map(is_alive, pids)), timeout=3)
    assert omk.wait() == (128 + ending if ending else 0) and "Traceback" not in omk.stderr


async def test_an_editors_servers(rig, stdio, web, project):
    rig.add({"m": stdio(tools=["mine"])})
    env = [schema.EnvVariable(name="MODE", value="${HOME}")]
    headers = [schema.HttpHeader(name="X-Team", value="blue")]
    servers = [
        schema.McpServerStdio(name="m", env=env, **(mock := stdio()).entry),
        schema.HttpMcpServer(type="http", name="web", url=web.url, headers=headers),
    ]
    rig.model.script(Call(ECHO, env="MODE"), "ok")
    async with connected(editor := Editor()) as agent:
        opened = await agent.new_session(cwd=str(project), mcp_servers=servers)
        await say(agent, opened.session_id, "go")
    assert offered(rig.model.last) == [ECHO, "mcp__web__echo"] and editor.text() == "ok"
    assert rig.model.last.results == ["${HOME}"] and web.headers[-1]["x-team"] == "blue"
    await eventually(lambda: not is_alive(mock.pid))


async def test_the_keys_of_the_list(rig, stdio):
    seen = []

    async def press_each(picker):
        for key in ("ctrl+r", "ctrl+t", "ctrl+l"):
            await next(x for x in picker.actions if x.key == key).run("m")
            await rig.settled()
            seen.append(picker.preview("m").text.splitlines()[-1])

    await rig.open({"m": (mock := stdio())})
    rig.ui.answers.append(press_each)
    await rig.command("/mcp")
    assert len(mock.heard("initialize")) == 2 and rig.ui.shown[0].endswith(" off")
    assert seen[0] == "echo: echo" and seen[1].endswith("from ~/.omk/mcp.json")
