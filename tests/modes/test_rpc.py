import json

import pytest

from omk.modes.rpc.commands import HANDLERS
from tests.config.files import skill, write
from tests.support.process import is_alive
from tests.support.server import Call, Fail, Gate, Say
from tests.support.wait import until


def test_models_and_settings_change_for_this_process_only(rpc, configure, agent_dir):
    configure(models=["one", "two"])
    before = (agent_dir / "settings.json").read_bytes()
    omk = rpc()
    assert [model["id"] for model in omk.data("get_available_models")["models"]] == ["one", "two"]
    assert omk.data("set_model", provider="mock", modelId="two")["contextWindow"] == 200_000
    assert omk.call("set_model", provider="mock", modelId="x")["error"] == "Model not found: mock/x"
    assert omk.data("cycle_model")["model"]["id"] == "one"
    omk.data("set_thinking_level", level="low")
    assert omk.data("cycle_thinking_level") == {"level": "medium"}
    assert omk.data("get_available_thinking_levels")["levels"][0] == "off"
    omk.data("set_steering_mode", mode="all")
    omk.data("set_follow_up_mode", mode="all")
    omk.data("set_auto_compaction", enabled=False)
    omk.data("set_auto_retry", enabled=False)
    omk.data("set_session_name", name=" billing ")
    wanted = {"steeringMode": "all", "followUpMode": "all", "autoCompactionEnabled": False}
    assert (wanted | {"sessionName": "billing"}).items() <= omk.data("get_state").items()
    assert (agent_dir / "settings.json").read_bytes() == before


def test_queues_and_abort(rpc, server):
    server.script(Say("slow", gate=(gate := Gate())))
    omk = rpc()
    assert omk.data("prompt", message="go") == {"disposition": "started"}
    gate.wait()
    assert [record["type"] for record in omk.records[:2]] == ["response", "agent_start"]
    assert omk.call("prompt", message="more")["error"].startswith("Agent is already processing.")
    omk.data("prompt", message="a", streamingBehavior="steer")
    omk.data("steer", message="b")
    assert omk.data("follow_up", message="c") == {"disposition": "queued"}
    omk.expect("queue_update", steering=["a", "b"], followUp=["c"])
    omk.data("abort")
    omk.expect("agent_settled", aborted=True)
    assert omk.data("get_state")["pendingMessageCount"] == 3
    assert omk.data("clear_queue") == {"steering": ["a", "b"], "followUp": ["c"]}


def test_a_retry_can_be_called_off(rpc, server):
    server.script(Fail(429, headers={"Retry-After": "50"}))
    omk = rpc()
    omk.data("prompt", message="go")
    omk.expect("auto_retry_start", delayMs=50_000)
    omk.data("abort_retry")
    omk.expect("auto_retry_end", success=False, finalError="Retry cancelled")


def test_the_tree_and_its_sessions(rpc, server, project):
    server.script("one", "two", "other", "notes")
    omk = rpc()
    omk.ask("first")
    omk.ask("second")
    original = omk.data("get_state")["sessionFile"]
    second = omk.data("get_fork_messages")["messages"][1]["entryId"]
    assert omk.data("navigate_tree", targetId=second) == {"cancelled": False, "text": "second"}
    omk.ask("instead")
    assert server.last.user_texts == ["first", "instead"]
    assert omk.data("get_last_assistant_text") == {"text": "other"}
    node = omk.data("get_tree")["tree"][0]
    while len(node["children"]) == 1:
        node = node["children"][0]
    assert len(node["children"]) == 2
    later = omk.data("get_entries", since=second)
    assert (
        later["entries"][0]["parentId"] == second and later["entries"][-1]["id"] == later["leafId"]
    )
    assert omk.data("get_session_stats")["userMessages"] == 3
    assert "instead" in (project / omk.data("export_html")["path"]).read_text()
    assert omk.data("compact", customInstructions="brief")["summary"].startswith("notes")
    assert omk.data("get_session_stats")["contextUsage"]["tokens"] is None

    assert omk.data("clone") == {"cancelled": False}
    assert omk.data("get_state")["sessionFile"] != original
    omk.data("new_session")
    assert omk.data("get_messages") == {"messages": []}
    omk.data("switch_session", sessionPath=original)
    assert omk.data("fork", entryId=second)["text"] == "second"
    assert len(omk.data("get_messages")["messages"]) == 2


def test_shell_commands(rpc, server):
    server.script("seen")
    omk = rpc()
    expected = {"output": "shown\n", "exitCode": 3, "cancelled": False, "truncated": False}
    assert omk.data("bash", command="echo shown; exit 3") == expected
    omk.data("bash", command="echo hidden", excludeFromContext=True)
    omk.send({"id": "long", "type": "bash", "command": "echo begun; sleep 60"})
    omk.expect("bash_execution_update", id="long")
    omk.data("abort_bash")
    assert omk.expect("response", id="long")["data"]["cancelled"]
    omk.ask("look")
    assert "shown" in server.last.text and "hidden" not in server.last.text


def test_undo_works_through_prompt_and_panels_follow(rpc, server, project):
    server.script(Call("write", path="new.txt", content="x"), "done")
    omk = rpc()
    panels = [each["id"] for each in omk.data("get_panels")["panels"]]
    assert {"route", "context", "skills", "runtime"} <= set(panels)
    omk.ask("make it")
    omk.expect("panel_update", id="changes", where=lambda record: "new.txt" in json.dumps(record))
    assert omk.data("prompt", message="/undo") == {"disposition": "handled"}
    assert not (project / "new.txt").exists()


def test_dialogs_and_commands_of_extensions(rpc, agent_dir):
    source = """
def activate(omk):
    @omk.command("quiz")
    async def quiz(args, ctx):
        "Ask things."
        ui = ctx.ui
        ui.set_status("k", "asking")
        ui.set_widget("w", ["line"])
        ui.set_title("quiz")
        ui.set_editor_text("draft")
        answers = [await ui.select("Pick", ["a", "b"]), await ui.confirm("Sure?", "really")]
        answers += [await ui.input("Name"), await ui.editor("Text", "old")]
        ui.notify(repr([*answers, await ui.confirm("Late", timeout=0.01)]))
    omk.on("session_info_changed")(lambda event, ctx: 1 / 0)
"""
    write(agent_dir, {"extensions/quiz.py": source, "skills/a/SKILL.md": skill("A")})
    omk = rpc()
    commands = {c["name"]: c["source"] for c in omk.data("get_commands")["commands"]}
    assert (commands["quiz"], commands["skill:a"]) == ("extension", "skill")
    omk.send({"id": 1, "type": "prompt", "message": "/quiz"})
    answers = {"select": {"value": "b"}, "confirm": {"confirmed": True}}
    for method, answer in (
        answers | {"input": {"cancelled": True}, "editor": {"value": "new"}}
    ).items():
        asked = omk.expect("extension_ui_request", method=method)
        omk.send({"type": "extension_ui_response", "id": asked["id"], **answer})
    omk.expect(method="notify", message="['b', True, None, 'new', False]")
    omk.expect("response", id=1, success=True)
    for method in ("setStatus", "setWidget", "setTitle", "set_editor_text"):
        omk.expect(method=method)
    omk.data("set_session_name", name="x")
    assert "ZeroDivisionError" in omk.expect("extension_error")["error"]


def test_bad_input_is_answered_and_the_process_lives(rpc):
    omk = rpc()
    lines = [b"{", b"", b'"text"', b"[]", b'{"type":"\xff"}', b"[" * 100_000, b"x" * (65 * 1024**2)]
    for line in lines:
        omk.send(line + b"\n")
        assert omk.expect(command="parse", success=False)["error"].startswith("Failed to parse")
    assert omk.call("nope")["error"] == "Unknown command: nope"
    assert "`message`" in omk.call("prompt")["error"]
    assert "mode" in omk.call("set_steering_mode", mode="some")["error"]
    assert "enabeld" in omk.call("set_auto_retry", enabled=True, enabeld=True)["error"]
    assert not omk.call("switch_session", sessionPath="a\0b")["success"]
    omk.send('{"id":"u","type":"set_session_name","name":"a\u2028b"}\r'.encode() + b"\n")
    assert omk.expect("response", id="u")["success"] and omk.stderr == ""


def test_closing_stdin_ends_it_with_no_children_left(rpc, server, project):
    server.script(Call("bash", command="echo $$ >pid; exec sleep 60"))
    omk = rpc()
    omk.data("prompt", message="go")
    pid = int(until(lambda: (project / "pid").exists() and (project / "pid").read_text()))
    omk.send(b'{"id":"last","type":"get_state"}')
    omk.close_stdin()
    assert omk.wait() == 0 and not is_alive(pid) and omk.expect("response", id="last")


@pytest.mark.parametrize("name", HANDLERS)
def test_every_command_is_tried_here_and_documented(name, request):
    assert f'"{name}"' in request.path.read_text()
    assert f"`{name}`" in (request.config.rootpath / "docs" / "embedding.md").read_text()
