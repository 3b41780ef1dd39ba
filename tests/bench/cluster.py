"""Workflows on a cluster of two workers, each in a network namespace of its own, over TLS."""

import json
import subprocess
import time

from tests.bench.benchmark import Row, benchmark
from tests.bench.workload import canned
from tests.support.machines import SCHEDULER, Network

NODES = 200
FEW_SLOTS, MANY_SLOTS = 8, 32
NODES_IN_COPIES = 32
_SCRIPT = """\
import time

async def main(wf, args):
    count, isolation = args
    began = time.monotonic()
    answers = await wf.parallel(wf.agent(str(n), isolation=isolation) for n in range(count))
    assert all(answers)
    return time.monotonic() - began
"""


def _seconds(network, *flags, nodes=NODES, isolation=None):
    """From start to exit, and from the first node to the last."""
    began = time.monotonic()
    args = ("--args", json.dumps([nodes, isolation]))
    done = network.user.run("workflow", "run", "nodes.py", *args, *flags, cwd=network.projects)
    assert done.returncode == 0, done.stderr[-2000:]
    return time.monotonic() - began, float(done.stdout)


def _slow_reply(_):
    time.sleep(1)
    return canned("done")


@benchmark(
    "cluster",
    Row("200 nodes at 1 s a reply on 8 slots: a node, beyond the local run", "ms", at_most=100),
    Row("A node with a copy of its own, beyond its reply", "ms"),
    Row("Connecting and leaving", "ms"),
    Row("Nodes a second on 8 slots", "nodes"),
    Row("On 32 slots", "nodes"),
    Row("The time on 32 slots, against that on 8", "x", at_most=0.5),
    runs=1,
    beside_pi=False,
)
def cluster(harness):
    """A node's time is that for which it takes a slot, so running side by side hides nothing."""
    folder = harness.project.with_name(f"network-{time.monotonic_ns()}")
    folder.mkdir()
    with Network(folder, ["ash", "birch"], strict=False) as network:
        subprocess.run(["cp", "-a", f"{harness.project}/.", network.projects], check=True)
        (network.projects / "nodes.py").write_text(_SCRIPT)
        network.user.server.fallback = _slow_reply
        network.answer_with(_slow_reply)
        here, there = ("--concurrency", FEW_SLOTS), ("--cluster", SCHEDULER)

        local_whole, local = _seconds(network, *here)
        network.start_workers(slots=FEW_SLOTS // 2)
        few_whole, few = _seconds(network, *there)
        _, copies = _seconds(network, *there, nodes=NODES_IN_COPIES, isolation="worktree")
        network.scheduler.__exit__()
        network.start_workers(slots=MANY_SLOTS // 2)
        _, many = _seconds(network, *there)
        assert len(network.requests) == 2 * NODES + NODES_IN_COPIES
    return [
        (few - local) * FEW_SLOTS / NODES * 1000,
        (copies * FEW_SLOTS / NODES_IN_COPIES - 1) * 1000,
        (few_whole - few - (local_whole - local)) * 1000,
        NODES / few,
        NODES / many,
        many / few,
    ]
