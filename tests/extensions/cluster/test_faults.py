"""A real scheduler and workers, which are killed, cut off and abandoned."""

import json
import signal
from collections import Counter

from tests.support.machines import SCHEDULER
from tests.support.process import is_alive
from tests.support.server import Call, Gate, Say
from tests.support.wait import until

SHORT_LEASE = {"cluster": {"leaseSeconds": 8}}
PATIENCE = 90
"""It includes the start of Dask's client and of an omk on each worker."""


def asked(network):
    """How often each node has been started."""
    return Counter(x.user_texts[0] for x in network.requests if "assistant" not in x.roles)


def hold(network, *prompts):
    """The first request of each of these nodes hangs. Gives their gates."""
    gates = {prompt: Gate() for prompt in prompts}

    def reply(request):
        name = request.user_texts[0]
        if name in gates and asked(network)[name] == 1:
            return Say("held", gate=gates[name])
        return "done" if request.results else Call("write", path=name, content=name)

    network.answer_with(reply)
    return gates


def worker_of(shop, call):
    return [line["worker"] for line in shop.journal("agent_run") if line["call"] == call][-1]


def test_a_killed_workers_node_is_a_new_attempt_and_its_finished_one_is_not(network, shop):
    gate = hold(network, "second")["second"]
    script = shop.script(
        "first = await wf.agent('first', isolation='worktree')",
        "second = await wf.agent('second', isolation='worktree')",
        "return [await wf.apply(first), await wf.apply(second)]",
    )
    with shop.start("workflow", "run", script) as omk:
        until(gate.reached.is_set, timeout=PATIENCE)
        victim = worker_of(shop, 2)
        assert worker_of(shop, 1) == victim
        network.processes[victim].signal(signal.SIGKILL)
        assert omk.wait(PATIENCE) == 0, omk.stderr

    assert json.loads(omk.stdout) == [True, True]
    assert asked(network) == {"first": 1, "second": 2}
    [attempt] = shop.journal("attempt")
    assert (attempt["call"], attempt["n"], attempt["kind"]) == (2, 1, "worker_lost")
    assert worker_of(shop, 2) != victim
    assert f"The worker {victim} was lost" in omk.stderr
    until(gate.dropped.is_set)
    assert [shop.read(name) for name in ("first", "second")] == ["first", "second"]


def test_a_worker_that_is_cut_off_stops_before_its_node_begins_again(network, shop):
    network.user.configure(has_key=False, settings=SHORT_LEASE)
    gate = Gate()
    had_stopped = []

    def reply(request):
        if not gate.reached.is_set():
            return Say("held", gate=gate)
        had_stopped.append(gate.dropped.is_set())
        return "done"

    network.answer_with(reply)
    with shop.start("workflow", "run", shop.script("return await wf.agent('go')")) as omk:
        until(gate.reached.is_set, timeout=PATIENCE)
        with network.cut(worker_of(shop, 1)):
            assert omk.wait(PATIENCE) == 0, omk.stderr

    assert json.loads(omk.stdout) == "done"
    assert had_stopped == [True]
    assert [line["kind"] for line in shop.journal("attempt")] == ["worker_lost"]


def test_workers_stop_when_the_client_is_killed_and_a_resume_pays_for_the_rest(network, shop):
    network.user.configure(has_key=False, settings=SHORT_LEASE)
    gates = hold(network, "c", "d")
    script = shop.script(
        "works = await wf.parallel(wf.agent(x, isolation='worktree') for x in 'ab')",
        "works += await wf.parallel(wf.agent(x, isolation='worktree') for x in 'cde')",
        "return [await wf.apply(work) for work in works]",
    )
    with shop.start("workflow", "run", script) as omk:
        until(lambda: all(x.reached.is_set() for x in gates.values()), timeout=PATIENCE)
        omk.signal(signal.SIGKILL)
    until(lambda: all(gate.dropped.is_set() for gate in gates.values()))
    until(lambda: all(len(worker.programs()) == 1 for worker in network.workers.values()))
    assert asked(network) == dict.fromkeys("abcd", 1)
    assert not [x for w in network.workers.values() for x in w.home.rglob("copies/*/*/files")]

    done = shop.run("workflow", "run", script, "--resume", "last")

    assert json.loads(done.stdout) == [True] * 5, done.stderr
    assert asked(network) == {"a": 1, "b": 1, "c": 2, "d": 2, "e": 1}
    assert [shop.read(name) for name in "abcde"] == list("abcde")


def test_escape_stops_a_command_and_a_request_and_keeps_the_work(network, shop, tmp_path):
    gate, file = Gate(), tmp_path / "pid"
    sleep = Call("bash", command=f"echo begun > begun.txt; echo $$ > {file}; exec sleep 600")
    network.answer_with(lambda x: sleep if x.user_texts[0] == "sleep" else Say("held", gate=gate))
    script = shop.script(
        "await wf.parallel(wf.agent(x, isolation='worktree') for x in ['sleep', 'ask', 'wait'])"
    )
    with shop.start("--mode", "rpc") as omk:
        omk.send({"type": "prompt", "message": f"/workflow run {script}"})
        pid = int(until(lambda: file.exists() and file.read_text(), timeout=PATIENCE))
        gate.wait()
        omk.call("abort")
        # omk is still there, and renews the lease, so only Escape can have stopped them.
        until(lambda: gate.dropped.is_set() and not is_alive(pid))
        omk.expect("agent_settled")

    assert asked(network) == {"sleep": 1, "ask": 1}
    ends = {line["call"]: line for line in shop.journal("agent_end")}
    assert [ends[call]["kind"] for call in (1, 2, 3)] == ["stopped"] * 3
    assert "+begun" in shop.read(ends[1]["kept"])
    assert ends[1]["kept"].rpartition("/")[2] in shop.journal("log")[-1]["msg"]


def test_ctrl_c_brings_unfinished_work_home(network, shop):
    gate = Gate()
    write = Call("write", path="half.txt", content="half done\n")
    network.answer_with(lambda request: Say("held", gate=gate) if request.results else write)
    script = shop.script("await wf.agent('go', isolation='worktree')")
    with shop.start("workflow", "run", script) as omk:
        until(gate.reached.is_set, timeout=PATIENCE)
        omk.signal(signal.SIGINT)
        assert omk.wait() == 130

    [patch] = shop.root.glob(".omk/patches/*.patch")
    assert "+half done" in patch.read_text()
    assert patch.name in omk.stderr
    until(gate.dropped.is_set)


def test_only_members_get_in_and_check_names_a_worker_with_another_omk(network, shop, tmp_path):
    user = network.user
    for name, process in network.processes.items():
        table = network.workers[name].shell("cat /proc/net/tcp").splitlines()[1:]
        listening = [row.split()[1] for row in table if row.split()[3] == "0A"]
        assert len([x for x in listening if not x.startswith("0100007F")]) == 1  # no HTTP
        assert process.stderr == ""  # Dask warns if it cannot route to a public address

    assert user.run("cluster", "certs", tmp_path / "other").returncode == 0
    stranger = user.run("cluster", "check", SCHEDULER, "--cluster-certs", tmp_path / "other")
    assert stranger.returncode == 1
    assert f"TLS with the scheduler at {SCHEDULER} failed" in stranger.stderr

    (tmp_path / "sitecustomize.py").write_text("import omk\nomk.__version__ = '0.0.9'\n")
    words = ("cluster", "worker", SCHEDULER, "--name", "old")
    with user.start(*words, env={"PYTHONPATH": str(tmp_path)}) as old:
        until(lambda: "has joined" in old.stdout, timeout=PATIENCE)
        check = user.run("cluster", "check", SCHEDULER)
        network.answer_with(lambda _: "done")
        assert shop.result_of("return await wf.parallel(wf.agent(x) for x in 'abc')")

    assert check.returncode == 1
    rows = [" ".join(line.split()) for line in check.stdout.splitlines()]
    assert rows[:2] == ["ash 1 slot ok", "birch 1 slot ok"]
    assert rows[2].startswith("old 4 slots cannot be used: it has omk 0.0.9")
    assert "The worker old is left out" in shop.stderr
    assert "old" not in {line["worker"] for line in shop.journal("agent_end")}


def test_a_run_fails_if_its_scheduler_dies_or_was_never_there(network, shop):
    network.user.configure(has_key=False, settings=SHORT_LEASE)
    gate = hold(network, "b")["b"]
    script = shop.script("return [await wf.agent('a'), await wf.agent('b'), await wf.agent('c')]")
    with shop.start("workflow", "run", script) as omk:
        until(gate.reached.is_set, timeout=PATIENCE)
        network.scheduler.signal(signal.SIGKILL)
        assert omk.wait(PATIENCE) == 1

    error = json.loads(omk.stderr.splitlines()[-1])
    assert error["error"] == "cluster_failed"
    assert error["message"] == f"The scheduler at {SCHEDULER} no longer answers."
    assert "Traceback" not in omk.stderr
    assert [line["ok"] for line in shop.journal("agent_end")] == [True, False, False]

    done = shop.run("-p", "--attempts", "2", "--until", "true", "go")
    assert done.returncode != 0
    assert f"No scheduler answers at {SCHEDULER}" in done.stderr
    assert "Traceback" not in done.stderr
    assert network.user.server.requests == []


def test_a_worker_without_the_users_guard_on_commands_is_left_out(network, shop):
    guard = "def activate(omk):\n    omk.on('shell_start')(lambda event, ctx: None)\n"
    shop.write({".git/jail.py": guard})
    installed = network.workers["birch"].agent_dir / "extensions" / "jail.py"
    installed.parent.mkdir(exist_ok=True)
    installed.write_text(guard)
    network.answer_with(lambda request: "done")
    script = shop.script("return [await wf.agent(name) for name in 'ab']")
    try:
        done = shop.run("workflow", "run", script, "-e", ".git/jail.py")
    finally:
        installed.unlink()
    assert done.returncode == 0, done.stderr
    assert {line["worker"] for line in shop.journal("agent_run")} == {"birch"}
    assert "ash" in done.stderr and "the extension jail" in done.stderr
