"""The protocol, proved from outside: by pi's client, and against pi's own events."""

import json
from pathlib import Path

from tests.real.programs import need
from tests.support.process import json_lines, run
from tests.support.server import Call, Fail, Say, Usage
from tests.support.setup import OMK


def test_pis_client_drives_omk(configured, project, tmp_path):
    program = Path(need("pi")).resolve()
    package = next(folder for folder in program.parents if (folder / "package.json").exists())
    # The client insists on starting a Node script.
    (launcher := tmp_path / "omk.mjs").write_text(
        'import { spawn } from "node:child_process";\n'
        f'const omk = spawn({json.dumps(OMK)}, process.argv.slice(2), {{ stdio: "inherit" }});\n'
        'process.on("SIGTERM", () => omk.kill());\n'
    )
    configured.script(Call("write", path="made.txt", content="made"), "Written.")
    driver = Path(__file__).with_name("rpc_client.mjs")
    done = run([need("node"), driver, package, launcher], cwd=project)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["events"][-1] == "agent_settled" and "tool_execution_end" in report["events"]
    assert (report["answer"], report["shell"]["output"]) == ("Written.", "made")
    assert (report["state"]["sessionName"], report["state"]["thinkingLevel"]) == ("driven", "high")
    assert report["stats"]["toolCalls"] == 1
    assert (report["fork"]["text"], report["left"]) == ("write it", [])


def conversation():
    calls = [Call("read", call_id="c1", path="a.txt")]
    first = Say("Let me look.", thinking="I should read.", calls=calls, usage=Usage(100, 10, 50))
    return [first, Fail(503, "overloaded"), Say("It says hello.", usage=Usage(200, 5))]


VARYING = {"id", "timestamp", "durationMs", "delayMs", "responseId", "errorMessage"}
# The differences below are those that docs/embedding.md lists.
ONLY_PIS = {"rawStopReason", "thinkingLevel", "reasoning", "totalFromProvider", "structuredContent"}


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value if not is_system(item)]
    if isinstance(value, dict):
        if list(value.get("details") or ()) == ["seen"]:
            value = {key: item for key, item in value.items() if key != "details"}
        return {key: plain(item) for key, item in value.items() if key not in VARYING | ONLY_PIS}
    return round(value, 9) if isinstance(value, float) else value


def is_system(value):
    return isinstance(value, dict) and value.get("role") == "system"


def comparable(output):
    """The events, and apart from them the updates to each block of each reply."""
    events, blocks = [], {}
    for record in plain(json_lines(output)):
        message = record.get("message", {})
        if record["type"] == "message_update":
            if (update := record["assistantMessageEvent"]).get("delta") != "":
                blocks.setdefault((len(events), update["contentIndex"]), []).append(update)
        elif record["type"] != "entry_appended" and not is_system(message):
            unfinished = record["type"] == "message_start" and message["role"] == "assistant"
            events.append({"type": "message_start"} if unfinished else record)
    return events, blocks


def test_one_conversation_gives_the_same_events(pi, configure, configured, project, run_omk):
    configure(settings={"retry": {"baseDelayMs": 1, "maxRetries": 3}})
    (project / "a.txt").write_text("hello\n")
    streams = []
    for harness in (pi.run, run_omk):
        configured.script(*conversation())
        streams.append(comparable(harness("--mode", "json", "go").stdout))
    theirs, ours = streams
    assert (len(ours[0]), len(ours[1])) == (26, 4)
    for mine, its in zip(ours[0], theirs[0], strict=True):
        assert mine == its
    assert ours[1] == theirs[1]
