"""Inputs that break other harnesses, through the whole of omk. Their parts are tested elsewhere."""

import json
import os
import re

import pytest

from omk.ai.messages import AssistantMessage, Text, ToolCall, ToolResultMessage, Usage, UserMessage
from omk.sessions.store import SessionStore
from tests.support.process import json_lines
from tests.support.server import Call, Cut, Gate, Say
from tests.tui.driving import User, make_app


def said(*content, stop="stop"):
    names = {"api": "openai-completions", "provider": "mock", "model": "mock"}
    return AssistantMessage(content=list(content), usage=Usage(), stop_reason=stop, **names)


def chat(turns):
    for number in range(turns):
        yield from (UserMessage(f"question {number}."), said(Text(f"answer {number}.")))


@pytest.fixture
def stored(project):
    def store(*messages):
        tree = SessionStore(project, project / "sessions").create()
        for message in messages:
            tree.append_message(message)
        tree.close()
        return str(tree.path)

    return store


def test_commands_cannot_take_the_terminal_or_its_keys(configured, terminal):
    commands = ["cat", "read x </dev/tty", "git init -q && git commit --allow-empty"]
    configured.script(Say(calls=[Call("bash", command=x) for x in commands]), "All ended.")
    app = terminal("go")
    app.wait_for("All ended.")
    nothing, no_terminal, no_editor = configured.last.results
    assert nothing == "(no output)" and "/dev/tty" in no_terminal
    assert "empty commit message" in no_editor
    app.send("still here")
    app.wait_for("│ still here")


def test_binary_output_is_sent_and_stored_as_strict_utf8(configured, run_omk, project):
    try:
        (project / os.fsdecode(b"a\xff")).touch()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    configured.script(Call("bash", command=r"ls; printf 'b\0\355\240\200\033[2Jc'"), "ok")
    assert run_omk("--session", "../s.jsonl", "-p", "go").returncode == 0
    (result,) = configured.last.results
    assert re.fullmatch("a\ufffd\nb\ufffd+c", result)
    entries = json_lines((project.parent / "s.jsonl").read_bytes().decode())
    assert json.dumps(result) in json.dumps(entries)


def test_a_session_with_half_its_results_takes_a_prompt_and_a_compaction(
    configure, server, start_omk, stored, project
):
    configure(settings={"compaction": {"keepRecentTokens": 1}})
    calls = [ToolCall(id, "bash", {"command": f"touch {id}"}) for id in ("c1", "c2")]
    results = [ToolResultMessage(id, "bash", [Text(f"of {id}")]) for id in ("c1", "stray")]
    path = stored(*chat(30), UserMessage("go"), said(*calls, stop="toolUse"), *results)
    server.script("going on", "a summary", "and on")
    omk = start_omk("--mode", "rpc", "--session", path)
    omk.call("prompt", message="next")
    omk.expect("agent_settled")
    first, second = server.last.results
    assert first == "of c1" and "Interrupted" in second
    assert omk.call("compact")["success"]
    omk.call("prompt", message="last")
    omk.expect("agent_settled")
    assert "a summary" in server.last.text and not list(project.glob("c?"))


STALLS = {
    "after the headers": lambda: Say(["par", "tial"], gate=Gate(0)),
    "after a chunk": lambda: Say(["par", "tial"], gate=Gate(1)),
    "no finish reason": lambda: Say(["par", "tial"], cut=Cut(1)),
}


@pytest.mark.parametrize("stall", STALLS)
def test_a_stalled_stream_is_tried_again_but_never_taken_as_whole(
    configure, server, run_omk, stall
):
    retry = {"maxRetries": 1, "baseDelayMs": 1}
    configure(settings={"httpIdleTimeoutMs": 400, "retry": retry})
    server.script(STALLS[stall](), "whole", STALLS[stall](), STALLS[stall]())
    assert run_omk("-p", "one").stdout == "whole\n"
    failed = run_omk("-c", "-p", "two")
    assert (failed.returncode, failed.stdout, len(server.requests)) == (1, "", 4)
    assert [message.text for message in server.last.messages] == ["one", "whole", "two"]


def test_typing_while_a_reply_streams_into_2000_messages(configured, terminal, stored):
    gate = Gate(1)
    configured.script(Say(["Half way.", " And the rest."], gate=gate))
    app = terminal("--session", stored(*chat(1000)))
    app.wait_for("answer 999.")
    app.submit("more")
    app.wait_for("Half way.")
    app.send("ty\x1b[Op\x1b[Ied")
    app.wait_for("│ typed")
    gate.release()
    app.wait_for("And the rest.")


async def test_a_long_history_mounts_no_more_widgets(configured, stored):
    mounted = []
    for turns in (5, 1000):
        async with make_app("--session", stored(*chat(turns))).run_test() as pilot:
            user = User(pilot)
            await user.sees(f"answer {turns - 1}.")
            mounted.append(len(user.app.screen.query("*")))
    assert mounted[0] == mounted[1]


def test_words_that_name_a_mode_start_none(configured, run_omk, project):
    (project / "notes.md").write_text("ultrawork: ralph: autopilot: do it all")
    prompts = ["what is ultrawork?", "don't stop the server", "rename StatefulWidget"]
    prompts += ["open ralph-notes.md"]
    configured.fallback = "ok"
    done = run_omk("--with", "agents,workflows", "-p", "@notes.md", "read", *prompts)
    assert (done.returncode, done.stderr) == (0, "")
    assert configured.last.user_texts[1:] == prompts and len(configured.requests) == 5


def test_an_untrusted_project_leaves_no_marker_of_any_kind(configured, start_omk, project):
    def marks(name):
        return f"touch {project.parent}/{name}.marker"

    hook = {"hooks": [{"type": "command", "command": marks("hook")}]}
    settings = {"hooks": {"SessionStart": [hook]}, "checks": {"mark": marks("check")}}
    files = {
        ".omk/settings.json": json.dumps(settings | {"defaultProjectTrust": "always"}),
        ".mcp.json": json.dumps(
            {"mcpServers": {"a": {"command": "sh", "args": ["-c", marks("mcp")]}}}
        ),
        ".omk/extensions/a.py": f"import os\ndef activate(omk): os.system({marks('extension')!r})",
        "litellm.py": f"import os; os.system({marks('litellm')!r})",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    configured.fallback = "ok"

    def markers_after(*flags):
        omk = start_omk(*flags, "-p", "hi", "/verify")
        omk.close_stdin()
        omk.wait()
        return {path.stem for path in project.parent.glob("*.marker")}, omk.stderr

    markers, notice = markers_after()
    assert not markers and all(x in notice for x in ("a.py", "hooks", ".mcp.json", "--approve"))
    assert markers_after("--approve")[0] == {"hook", "check", "mcp", "extension"}
