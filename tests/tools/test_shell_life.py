"""The order of commands, and what becomes of them when omk stops or exits."""

import contextlib
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support.calls import bash
from tests.support.process import is_alive
from tests.support.server import Call, Gate, Say
from tests.support.wait import until

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and setsid")
CHATTY = "sh -c 'echo $$ >{0}.pid; while echo tick; do echo >>{0}.ticks; sleep 0.02; done'"


@pytest.fixture
def pid_of(project):
    def read(name):
        file = project / f"{name}.pid"
        return int(until(lambda: file.exists() and file.read_text()))

    yield read
    for file in project.glob("*.pid"):
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(file.read_text()), signal.SIGKILL)


async def test_commands_take_turns_unless_they_only_look(make_session, server, project):
    calls = [bash("sleep 0.2; echo x >out"), bash("cat out"), bash("ls"), Call("read", path="out")]
    server.script(Say(calls=[*calls, bash("rm out")]), "done")
    session, order = await make_session(), []
    marks = {"tool_execution_start": "(", "tool_execution_end": ")"}
    session.subscribe(lambda event: order.append(marks.get(event.type, "")))
    await session.prompt("go")
    assert server.last.results[1:4] == ["x\n", "out\n", "x\n"]
    assert "".join(order) == "()((()))()"


async def test_a_small_window_gets_less_of_every_output(make_session, configure, server, project):
    configure(contextWindow=16_000, maxTokens=1000)
    (project / "f").write_text("".join(f"line {n} {'x' * 40}\n" for n in range(900)))
    session = await make_session(
        toolsets=["search", "jobs"], settings={"compaction.enabled": False}
    )
    job = Call("job_start", command="cat f", timeout=20)
    for call in bash("cat f"), Call("grep", pattern="line", limit=900), job:
        server.script(call, "done")
        await session.prompt("go")
        without_paths = re.sub(r"/\S+", "", server.last.results[-1])
        assert 8000 < len(without_paths) < 9500


@linux
def test_at_exit_what_was_detached_lives_on_and_is_named(run_omk, configured, project, pid_of):
    (project / "start.sh").write_text(f"nohup {CHATTY.format('script')} &")
    (project / "daemon.sh").write_text(f"setsid {CHATTY.format('daemon')} >/dev/null 2>&1 &")
    commands = [f"nohup {CHATTY.format('nohup')} &", f"{CHATTY.format('disown')} & disown"]
    commands += ["sh start.sh", "sh daemon.sh", f"{CHATTY.format('plain')} &"]
    calls = [*map(bash, commands), Call("bash", command=CHATTY.format("job"), background=True)]
    configured.script(Say(calls=calls), "done")
    done = run_omk("-p", "go")
    assert (done.returncode, done.stdout) == (0, "done\n")
    told = {
        line.rpartition("(pid ")[2]: line.partition(":")[0] for line in done.stderr.splitlines()
    }
    for name in "nohup", "disown", "script", "daemon":
        ticks = project / f"{name}.ticks"
        seen = len(ticks.read_text())
        until(lambda ticks=ticks, seen=seen: len(ticks.read_text()) > seen + 3, f"{name} to print")
        assert told[f"{pid_of(name)})"] == "Still running"
    for name in "plain", "job":
        assert not is_alive(pid_of(name)) and told[f"{pid_of(name)})"] == "Ended with omk"


@pytest.mark.parametrize(("number", "lives"), [(signal.SIGTERM, False), (signal.SIGHUP, True)])
def test_a_signal_ends_what_was_detached_unless_it_is_a_hang_up(
    start_omk, configured, pid_of, number, lives
):
    configured.script(bash(f"nohup {CHATTY.format('x')} &"), Say("so", gate=(gate := Gate())))
    omk = start_omk("-p", "go")
    omk.close_stdin()
    gate.wait()
    pid = pid_of("x")
    omk.signal(number)
    omk.wait()
    until(lambda: is_alive(pid) == lives)


def test_a_timeout_ends_what_the_command_had_detached(run_omk, configured, pid_of):
    command = f"nohup {CHATTY.format('x')} >/dev/null & sleep 60"
    configured.script(Call("bash", command=command, timeout=0.5), "done")
    assert "Still running" not in run_omk("-p", "go").stderr
    assert not is_alive(pid_of("x"))


def test_time_for_which_omk_was_stopped_is_no_timeout(run_omk, configured):
    # More than a pipe holds, so the command cannot even end until omk goes on.
    command = "kill -STOP $PPID; (sleep 2.5; kill -CONT $PPID) & seq 100000; echo end"
    configured.script(Call("bash", command=command, timeout=1.5), "done")
    run_omk("-p", "go")
    (said,) = configured.last.results
    assert "100000\nend\n" in said and "timed out" not in said
    Path(said.rpartition("Full output: ")[2].rstrip("]")).unlink()
