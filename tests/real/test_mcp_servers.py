"""The protocol's reference servers, used as the model and the user would."""

import json
import os
import socket
from contextlib import suppress

import pytest

from tests.extensions.mcp.conftest import only_loopback, rig
from tests.extensions.mcp.rig import offered
from tests.real.programs import need
from tests.support.process import Piped, run
from tests.support.server import Call
from tests.support.wait import eventually

__all__ = ["only_loopback", "rig"]


def test_time_and_git(rig, project, run_omk):
    for words in ("init -q", "commit -q --allow-empty -m Genesis"):
        run(["git", *words.split()], cwd=project)
    git = {"command": need("mcp-server-git"), "args": ["-r", "."]}
    rig.add({"time": {"command": need("mcp-server-time")}, "git": git})
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    rig.model.script(
        Call("mcp__time__convert_time", time="12:00", **zones),
        Call("mcp__time__get_current_time", timezone="Nowhere/Land"),
        Call("mcp__git__git_log", repo_path=str(project)),
        "done",
    )
    done = run_omk("-p", "go")
    assert (done.stdout, done.stderr) == ("done\n", "")
    converted, refused, log = rig.model.last.results
    assert "T21:00:00+09:00" in converted and "Nowhere/Land" in refused and "Genesis" in log
    assert len(offered(rig.model.requests[0])) >= 14


def test_a_remembered_tool_that_the_server_adds_only_after_the_handshake(rig, project, run_omk):
    rig.add({"all": {"command": need("mcp-server-everything"), "args": ["stdio"]}})
    rig.model.script("ok", "ok", Call("mcp__all__get-roots-list"), "ok")
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    runs = [run_omk("-p", "go", env=env) for _ in range(3)]
    assert ["mcp.client" in x.stderr for x in runs] == [True, False, True]
    assert project.as_uri() in rig.model.last.results[0]


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
async def everything(request):
    program = need("mcp-server-everything")
    if request.param == "stdio":
        yield {"command": program, "args": ["stdio"]}
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with Piped([program, request.param], env=os.environ | {"PORT": str(port)}):
        await eventually(listening)
        kind, path = ("sse", "sse") if request.param == "sse" else ("http", "mcp")
        yield {"type": kind, "url": f"http://127.0.0.1:{port}/{path}"}


async def test_everything(rig, everything, project):
    await rig.open({"e": everything})
    await eventually(lambda: "mcp__e__trigger-sampling-request" in rig.tools, lambda: rig.panel)
    assert "is 5" in await rig.call("mcp__e__get-sum", a=2, b=3)
    await rig.call("mcp__e__get-tiny-image")
    assert any(message.images for message in rig.model.last.messages)
    weather = await rig.call("mcp__e__get-structured-content", location="Chicago")
    assert "temperature" in json.loads(weather)
    assert project.as_uri() in await rig.call("mcp__e__get-roots-list")
    assert "demo://resource/static" in await rig.call("mcp__e__read_resource")
    assert "Resource 1" in (await rig.say("@e:demo://resource/dynamic/text/1")).last_user_text
    assert "weather in Oslo" in (await rig.say("/mcp__e__args-prompt Oslo")).last_user_text

    rig.session.subscribe((events := []).append)
    await rig.call("mcp__e__trigger-long-running-operation", duration=0.2, steps=2)
    assert "1 of 2" in str([x for x in events if x.type == "tool_execution_update"])

    rig.ui.answers += ["Send", "Ada", "Send", True]
    assert "Ada" in await rig.call("mcp__e__trigger-elicitation-request")
    rig.model.script(Call("mcp__e__trigger-sampling-request", prompt="A colour?"), "Teal.")
    assert "Teal." in (await rig.say()).results[-1]
    assert rig.ui.notices == []
