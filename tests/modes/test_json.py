import itertools
import subprocess

import psutil
import pytest

from tests.support.process import is_alive, json_lines, kill_tree
from tests.support.server import Call, Fail, Say
from tests.support.setup import OMK
from tests.support.wait import until


def outline(records):
    names = (
        r["type"] + ":" * ("message" in r) + r.get("message", {}).get("role", "") for r in records
    )
    return [name for name, _ in itertools.groupby(names)]


def test_every_event_in_its_order(configured, run_omk, project, conforms):
    (project / "a").write_text("x\u2028y")
    calls = [Call("read", path="a"), Call("read", path="gone")]
    configured.script(Say(thinking="hm", calls=calls), "done")
    done = run_omk("--mode", "json", "go")
    conforms(records := json_lines(done.stdout))
    reply = ["message_start:assistant", "message_update", "message_end:assistant"]
    assert outline(records) == [
        *["session", "agent_start", "turn_start", "message_start:user", "message_end:user", *reply],
        *["tool_execution_start", "tool_execution_end"],
        *["message_start:toolResult", "message_end:toolResult"] * 2,
        *["turn_end:assistant", "turn_start", *reply, "turn_end:assistant"],
        *["agent_end", "agent_settled"],
    ]


def test_a_failure_exits_non_zero(configured, run_omk, conforms):
    configured.fallback = Fail(503)
    done = run_omk("--mode", "json", "go")
    conforms(records := json_lines(done.stdout))
    assert done.returncode == 1
    assert [r["willRetry"] for r in records if r["type"] == "agent_end"] == [True] * 3 + [False]
    assert outline(records)[-2:] == ["auto_retry_end", "agent_settled"]


def test_output_grows_linearly_unless_full_updates_are_asked_for(configured, run_omk):
    configured.script(*(Say(["word "] * count) for count in (200, 400, 3)))
    small, large = (len(run_omk("--mode", "json", "go").stdout) for _ in range(2))
    assert large < 2 * small
    records = json_lines(run_omk("--mode", "json", "--full-updates", "go").stdout)
    update = [record for record in records if record["type"] == "message_update"][-1]
    assert update["message"] == update["assistantMessageEvent"]["partial"]
    assert update["message"]["content"] == [{"type": "text", "text": "word " * 3}]


@pytest.fixture
def unread(configured, project):
    process = subprocess.Popen(
        [OMK, "--mode", "json", "go"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    yield process
    kill_tree(process)
    process.stdout.close()


def test_a_slow_reader_holds_the_agent_back(configured, project, request):
    configured.script(Say(["word "] * 8000, calls=[Call("bash", command="touch ran")]), "done")
    omk = request.getfixturevalue("unread")
    until(lambda: configured.requests)
    until(lambda: psutil.Process(omk.pid).cpu_percent(0.3) == 0)
    assert not (project / "ran").exists()
    assert omk.stdout.read().count(b'"text_delta"') == 8001
    assert omk.wait() == 0 and (project / "ran").exists()


def test_a_closed_pipe_ends_it_and_its_children(configured, project, request):
    configured.script(Call("bash", command="echo $$ >pid; while echo x; do sleep 0.05; done"))
    omk = request.getfixturevalue("unread")
    pid = int(until(lambda: (project / "pid").exists() and (project / "pid").read_text()))
    omk.stdout.close()
    assert omk.wait(30) == 141 and not is_alive(pid)
