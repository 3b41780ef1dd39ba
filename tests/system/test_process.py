import asyncio
import os
import signal
import sys

import psutil
import pytest

from omk.system.process import run, stop_all
from tests.support.process import Piped, is_alive
from tests.support.wait import eventually, until

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and setsid")


def sh(script, **options):
    return run(["bash", "-c", script], **{"timeout": 30, **options})


async def pid_in(path):
    return int(await eventually(lambda: path.exists() and path.read_text().strip()))


async def test_input_output_status_and_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("GONE", "here")
    done = await sh(
        'cat; echo "$ADDED${GONE-}" >&2; exit 3',
        stdin=b"x" * 300_000,
        env={"ADDED": "yes", "GONE": None},
    )
    assert (done.code, done.stdout, done.stderr) == (3, b"x" * 300_000, b"yes\n")
    assert not (done.ok or done.truncated or done.timed_out)


async def test_input_that_is_never_read_does_not_block():
    assert (await sh("true", stdin=b"x" * 1_000_000)).ok


async def test_a_missing_program_raises():
    with pytest.raises(FileNotFoundError):
        await run(["/no/such/program"], timeout=1)


async def test_output_is_bounded():
    done = await sh("head -c 1000000 /dev/zero", limit=10)
    assert (done.stdout, done.truncated, done.ok) == (bytes(10), True, True)


async def test_no_descriptor_is_left_open():
    await sh("echo")  # the first starts the janitor
    before = psutil.Process().num_fds()
    for _ in range(5):
        await sh("echo")
    assert psutil.Process().num_fds() <= before


async def test_a_timeout_ends_a_program_that_closed_its_output():
    done = await sh("exec >&- 2>&-; sleep 60", timeout=0.1)
    assert done.timed_out
    assert done.code == -signal.SIGTERM


@pytest.mark.parametrize(
    "child",
    [
        """sh -c 'trap "" TERM; echo $$ >pid; sleep 60' &""",
        pytest.param("set -m; sh -c 'echo $$ >pid; sleep 60' &", marks=linux),
        pytest.param("setsid sh -c 'echo $$ >pid; sleep 60' &", marks=linux),
    ],
)
async def test_cancelling_ends_every_descendant(tmp_path, child):
    task = asyncio.create_task(sh(f"{child} wait", cwd=tmp_path))
    pid = await pid_in(tmp_path / "pid")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await eventually(lambda: not is_alive(pid), timeout=3)


async def test_an_exception_from_the_sink_ends_the_program():
    def sink(chunk):
        raise LookupError(int(chunk))

    with pytest.raises(LookupError) as raised:
        await sh("echo $$; sleep 60", on_output=sink)
    assert not is_alive(raised.value.args[0])


@pytest.mark.parametrize("jobs", ["", pytest.param("set -m;", marks=linux)])
async def test_a_printing_child_lives_until_stop_all(tmp_path, jobs):
    loop = "while echo tick; do echo >>ticks; sleep 0.02; done"
    done = await sh(f"{jobs} ({loop}) & echo $! >pid", cwd=tmp_path)
    pid, ticks = await pid_in(tmp_path / "pid"), tmp_path / "ticks"
    seen = len(await eventually(lambda: ticks.exists() and ticks.read_text()))
    await eventually(lambda: len(ticks.read_text()) > seen + 3)
    assert done.ok
    await stop_all()
    assert not is_alive(pid)


async def test_a_disowned_child_outlives_stop_all():
    pid = int((await sh("sleep 60 & echo $!", disown=True)).stdout)
    await stop_all()
    assert is_alive(pid)
    os.kill(pid, signal.SIGKILL)


def test_a_running_program_ends_when_its_owner_is_killed(tmp_path):
    owner = """import asyncio, sys
from omk.system.process import run
async def main():
    await run(["sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $! >kept"], timeout=60, disown=True)
    await run(["sh", "-c", sys.argv[1]], timeout=60, on_output=lambda pid: print(int(pid)))
asyncio.run(main())"""
    stubborn = 'trap "" TERM; sleep 60 & echo $!; wait'
    with Piped([sys.executable, "-uc", owner, stubborn], cwd=tmp_path) as process:
        (pid,) = until(lambda: process.records)
        process.signal(signal.SIGKILL)
        until(lambda: not is_alive(pid))
    disowned = int((tmp_path / "kept").read_text())
    assert is_alive(disowned)
    os.kill(disowned, signal.SIGKILL)
