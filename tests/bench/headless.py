"""Print, JSON and RPC mode."""

import time

from tests.bench.benchmark import Row, benchmark
from tests.bench.realistic import install_mcp_server
from tests.bench.stopwatch import ms
from tests.bench.workload import ANSWER_END, answer, canned, source_file
from tests.support.request import GEMINI
from tests.support.server import Call

STEPS = 100


def timed_answer(harness, *args):
    """How long a run takes from start to exit, and its output."""
    start = time.monotonic()
    done = harness.run(*args)
    elapsed = ms(start)
    assert done.returncode == 0, done.stderr
    assert ANSWER_END in done.stdout, done.stdout[-500:] + done.stderr
    return elapsed, done.stdout


@benchmark(
    "print",
    Row("`-p` with an instant answer, start to exit", "ms", of_pi=0.35),
    runs=9,
    beside_codex=True,
)
def print_mode(harness):
    harness.server.script(ANSWER_END if harness.name == "codex" else canned([ANSWER_END]))
    return [timed_answer(harness, "-p", "hi")[0]]


@benchmark(
    "mcp",
    Row("`-p` with one MCP server, the second time", "ms", of_pi=0.6),
    prepare=(install_mcp_server,),
)
def mcp(harness):
    elapsed = print_mode.sample(harness)
    if harness.name == "omk":  # or it has been quick by leaving the server out
        assert "mcp__everything__echo" in harness.server.last.tool_names
    return elapsed


@benchmark("gemini", Row("`-p` with an instant answer from Gemini", "ms", of_pi=0.5), runs=9)
def gemini(harness):
    harness.configure(GEMINI, models=["gemini-3.1-pro-preview"])
    harness.server.script(canned([ANSWER_END], api=GEMINI))
    return [timed_answer(harness, "-p", "hi")[0]]


@benchmark("request", Row("Size of the first request", "bytes", of_pi=0.7), runs=1)
def request_size(harness):
    print_mode.sample(harness)
    return [len(harness.server.last.raw)]


def script_reads(server):
    # The reported prompt grows as a real one does. Otherwise it looks as if the server cut it.
    sizes = [6000 + 800 * step for step in range(STEPS + 1)]
    reads = [canned("", sizes[n], calls=[Call("read", path=source_file(n))]) for n in range(STEPS)]
    server.script(*reads, canned([ANSWER_END], sizes[-1]))


def time_per_step(server):
    results = server.last.results
    assert len(results) == STEPS
    assert all(f"total_{step}_0" in text for step, text in enumerate(results))
    return ms(server.requests[0].time, server.last.time) / STEPS


@benchmark("loop", Row("Time per step in a 100-step read loop, `-p`", "ms", of_pi=0.6))
def read_loop(harness):
    script_reads(harness.server)
    timed_answer(harness, "-p", "read them all")
    return [time_per_step(harness.server)]


@benchmark(
    "json",
    Row("A 4,000-delta answer in JSON mode, start to exit", "ms", of_pi=0.6),
    Row("Its output", "kB", of_pi=1),
)
def json_mode(harness):
    harness.server.script(canned(answer(4_000)))
    elapsed, output = timed_answer(harness, "--mode", "json", "explain")
    return [elapsed, len(output.encode()) / 1000]


@benchmark("rpc", Row("RPC mode, start to first answer", "ms", of_pi=0.5), runs=9)
def rpc_mode(harness):
    start = time.monotonic()
    with harness.start("--mode", "rpc") as client:
        assert client.call("get_state")["success"]
        return [ms(start)]
