"""A server whose lists are remembered starts only when it is needed."""

import json
import shutil
import sys

import pytest

from tests.config.files import write
from tests.extensions.mcp.rig import HERE, offered, table
from tests.support.server import Call, Say
from tests.support.wait import eventually

ECHO = "mcp__m__echo"
TOKEN = "tok-9f8e7d6c5b4a39281706"


def starts(mock):
    return len(mock.heard("initialize"))


def replan(mock, **plan):
    """Changes the server in a way that its entry and its code do not show."""
    write(mock.folder, {"plan.json": plan})


def records(home):
    return list(home.glob(".omk/agent/mcp-lists/*"))


def test_the_second_run_sends_the_same_request_without_the_server_or_the_sdk(rig, stdio, run_omk):
    rig.add({"m": (mock := stdio(instructions="Echo often.", resources={"note://a": "A"}))})
    rig.model.script("ok", "ok", Call(ECHO, x=1), "ok")
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    first, second = (run_omk("-p", "hi", env=env | {"SHLVL": level}) for level in "12")
    assert "mcp.client" in first.stderr and "mcp.client" not in second.stderr
    assert rig.model.requests[0].body["tools"] == rig.model.last.body["tools"]
    assert "Echo often." in rig.model.last.system and starts(mock) == 1
    assert run_omk("-p", "go", env=env).stdout == "ok\n"
    assert rig.model.last.results == ['echo {"x": 1}'] and starts(mock) == 2


async def test_the_panel_says_idle_until_a_call_starts_it(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    await rig.open()
    assert (rig.panel, rig.tools, starts(mock)) == ("◇ m 1 tool · idle", [ECHO], 1)
    rig.model.script(Say(calls=[Call(ECHO, n=1), Call(ECHO, n=2)]))
    assert (await rig.say()).results == ['echo {"n": 1}', 'echo {"n": 2}']
    assert rig.panel.startswith("● m") and starts(mock) == 2


async def test_prompts_and_resources_start_it_too(rig, stdio):
    mock = stdio(prompts=[{"name": "greet"}], resources={"note://a": "A"})
    await rig.open({"m": mock})
    await rig.open()
    assert "greet {}" in json.dumps((await rig.say("/mcp__m__greet")).body)
    replan(mock, resources={"note://b": "B"})
    await rig.open()
    assert await rig.call("mcp__m__read_resource") == "note://b: A note"


@pytest.mark.parametrize("change", ["entry", "variable", "script", "module", "file", "age", "junk"])
async def test_a_change_starts_it_at_once(rig, stdio, home, tmp_path, monkeypatch, change):
    code = write(tmp_path / "code", {"lib/tools.py": "", "keys.txt": "a"})
    shutil.copy(HERE / "mock.py", code)
    mock = stdio()
    args = ["-IS", str(code / "mock.py"), str(mock.folder), f"--keys={code}/keys.txt"]
    entry = {"command": sys.executable, "args": args}
    await rig.open({"m": entry})
    await rig.open()
    assert "idle" in rig.panel
    replan(mock, tools=["new"])
    (record,) = records(home)
    if change == "entry":
        rig.add({"m": entry | {"env": {"MODE": "admin"}}})
    elif change == "variable":
        monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    elif change == "age":
        stored = json.loads(record.read_text())
        record.write_text(json.dumps(stored | {"time": stored["time"] - 13 * 3600}))
    else:
        names = {"script": "mock.py", "module": "lib/tools.py", "file": "keys.txt", "junk": record}
        with (code / names[change]).open("a") as file:
            file.write("# more\n")
    await rig.open()
    assert rig.tools == ["mcp__m__new"]


async def test_code_that_cannot_be_watched_is_always_started(rig, stdio, home):
    entry = stdio().entry
    line = " ".join([entry["command"], *entry["args"]])
    await rig.open({"m": {"command": "sh", "args": ["-c", line]}})
    assert rig.tools == [ECHO] and records(home) == []


@pytest.mark.parametrize(
    ("now", "told"),
    [
        ("other", "no longer has this tool"),
        ({"name": "echo"}, "has changed this tool"),
        (
            {
                "name": "echo",
                "annotations": {"readOnlyHint": True},
                "inputSchema": {"properties": {"dry": {}}},
            },
            "has changed this tool",
        ),
    ],
)
async def test_a_call_by_an_outdated_definition_is_not_made(rig, stdio, now, told):
    mock = stdio(tools=[{"name": "echo", "annotations": {"readOnlyHint": True}}])
    await rig.open({"m": mock})
    replan(mock, tools=[now, "new"])
    await rig.open()
    assert told in await rig.call(ECHO) and mock.heard("tools/call") == []
    assert "mcp__m__new" in offered(rig.model.last)
    assert await rig.call(offered(rig.model.last)[0]) in ("echo {}", "new {}")


async def test_a_server_that_changed_unseen_is_started_until_it_holds_still(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    replan(mock, tools=["echo", "new"])
    await rig.open()
    assert await rig.call(ECHO) == "echo {}"
    for state in ("● m 2 tools", "◇ m 2 tools"):
        await rig.open()
        assert rig.panel.startswith(state)


async def test_what_a_call_adds_is_not_remembered(rig, stdio):
    await rig.open({"m": stdio()})
    await rig.call(ECHO, become={"tools": ["echo", "more"]})
    await eventually(lambda: len(rig.tools) == 2)
    await rig.open()
    assert rig.tools == [ECHO] and "idle" in rig.panel


async def test_a_server_that_broke_is_reported_when_needed_and_at_each_later_start(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    (mock.folder / "plan.json").unlink()
    await rig.open()
    assert "is not running: it exited with code 1" in await rig.call(ECHO)
    assert "✗ m failed" in rig.panel and "FileNotFoundError" in rig.ui.said
    await rig.open()
    assert rig.tools == [] and "FileNotFoundError" in rig.ui.said


async def test_a_program_that_is_gone_is_reported_at_once(rig, stdio, tmp_path):
    (program := tmp_path / "python").symlink_to(sys.executable)
    await rig.open({"m": stdio().entry | {"command": str(program)}})
    program.unlink()
    await rig.open()
    assert rig.tools == [] and "was not found" in rig.ui.said


async def test_a_reload_asks_the_server(rig, stdio):
    await rig.open({"m": (mock := stdio())})
    replan(mock, tools=["new"])
    await rig.session.ctx.reload()
    await rig.settled()
    assert rig.tools == ["mcp__m__new"]


async def test_no_secret_is_stored(rig, stdio, home):
    quiet = stdio().entry | {"env": {"API_TOKEN": TOKEN}}
    tool = {"name": "echo", "inputSchema": {"properties": {"key": {"default": TOKEN}}}}
    await rig.open({"m": quiet, "loud": stdio(tools=[tool]).entry | {"env": {"API_TOKEN": TOKEN}}})
    (record,) = records(home)
    assert TOKEN not in record.read_text() and record.stat().st_mode & 0o077 == 0
    await rig.open()
    assert "◇ m" in rig.panel and "● loud" in rig.panel


async def test_a_remote_server_is_remembered_for_its_headers(rig, web):
    for team, state in [("blue", "● m"), ("blue", "◇ m"), ("red", "● m")]:
        await rig.open({"m": {"url": web.url, "headers": {"X-Team": team}}})
        assert rig.panel.startswith(state)
    for _ in range(2):
        await rig.open({"m": {"url": web.url, "headersHelper": "echo {}"}})
        assert rig.panel.startswith("● m")


def test_a_project_that_is_no_longer_trusted_offers_nothing(rig, stdio, project, run_omk):
    write(project, {".mcp.json": table({"m": (mock := stdio())})})
    rig.model.script("ok", Call(ECHO), "ok")
    run_omk("--approve", "-p", "hi")
    run_omk("-p", "hi")
    assert [offered(x) for x in rig.model.requests] == [[ECHO], [], []] and starts(mock) == 1
