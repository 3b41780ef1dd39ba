"""Sub-agents and workflows."""

import itertools
import json
import random
import statistics
import time
from collections import Counter

from tests.bench.benchmark import Row, benchmark
from tests.bench.stopwatch import (
    Watch,
    echo_delay,
    enter,
    first_echo,
    ms,
    resident_megabytes,
    settle,
)
from tests.bench.workload import ANSWER_END, canned
from tests.support.server import Call, Gate, Say
from tests.support.wait import until

AGENTS = 64
NODES = 1000


def fan_out(harness, count):
    """From the reply that starts the children to the request with their results, and the cost."""
    server, rng = harness.server, random.Random(4)
    calls = [Call("task", agent="executor", prompt=f"part {n}") for n in range(count)]
    start, answer, end = canned(calls=calls), canned("done"), canned([ANSWER_END])

    def reply(request):
        if b"You are a sub-agent" not in request.raw:
            return end if request.results else start
        time.sleep(1)
        return answer

    server.requests.clear()
    server.fallback = reply
    with harness.terminal("--with", "agents") as terminal:
        first_echo(terminal)
        done, delays, memory = Watch(terminal, ANSWER_END), [], 0
        enter(terminal, "go")
        while not done.sightings():
            delays.append(echo_delay(terminal))
            memory = max(memory, resident_megabytes(terminal))
            time.sleep(rng.uniform(0.01, 0.05))
        settle(terminal)
    assert sum(result.startswith("done") for result in server.last.results) == count
    slow = statistics.quantiles(delays, n=20, method="inclusive")[-1]
    return ms(server.requests[0].time, server.last.time), memory, slow


@benchmark(
    "agents",
    Row("64 sub-agents at once in the app, at 1 s a reply, against one", "x", at_most=1.5),
    Row("Memory for each further one", "MB", at_most=2),
    Row("Key echo meanwhile, 95th percentile", "ms", at_most=100),
    beside_pi=False,
)
def sub_agents(harness):
    (one, little, _), (many, much, echo) = fan_out(harness, 1), fan_out(harness, AGENTS)
    return [many / one, (much - little) / (AGENTS - 1), echo]


@benchmark(
    "workflow",
    Row(
        "Finished nodes asked again, when 1,000 are killed half way and resumed", "nodes", at_most=0
    ),
    Row("The resumed run, start to exit", "ms"),
    runs=3,
    beside_pi=False,
)
def resumed_workflow(harness):
    server, gate, numbers = harness.server, Gate(), itertools.count()
    script = harness.project / "nodes.py"
    body = f"len([*filter(None, await wf.parallel(wf.agent(str(n)) for n in range({NODES})))])"
    script.write_text(f"async def main(wf, args):\n    return {body}\n")
    answer = canned("done")
    server.fallback = lambda _: answer if next(numbers) < NODES // 2 else Say("held", gate=gate)
    with harness.terminal("workflow", "run", script) as terminal:
        until(lambda: len(server.requests) >= NODES // 2 + 4, timeout=120)
        terminal.process.kill()
    journal = max(harness.project.glob(".omk/journals/*.jsonl"), key=lambda x: x.stat().st_mtime)
    lines = [json.loads(line) for line in journal.read_text().splitlines()]
    finished = {str(x["call"] - 1) for x in lines if x["ev"] == "agent_end" and x["ok"]}
    assert len(finished) == NODES // 2
    server.fallback, start = answer, time.monotonic()
    assert harness.run("workflow", "run", script, "--resume", journal).stdout == f"{NODES}\n"
    asked = Counter(request.last_user_text for request in server.requests)
    return [sum(asked[node] > 1 for node in finished), ms(start)]
