"""The terminal app, on a 120 x 36 pty."""

import random
import statistics
import subprocess
import time
from contextlib import contextmanager

from tests.bench import workload
from tests.bench.benchmark import Row, benchmark
from tests.bench.headless import script_reads, time_per_step
from tests.bench.stopwatch import (
    Watch,
    cpu_seconds,
    echo_delay,
    enter,
    first_echo,
    ms,
    resident_megabytes,
    settle,
)
from tests.bench.workload import ANSWER_END, LAST_WORD, canned, widen_window, write_session
from tests.support.server import Call, Gate, Say, Usage

LONG_SESSION = 10_000


@contextmanager
def ready(harness, messages=0):
    """The app at rest, on a session of this many messages."""
    args = ["--session", write_session(harness, messages)] if messages else []
    with harness.terminal(*args) as terminal:
        if messages:
            Watch(terminal, LAST_WORD, start=0).first()
        first_echo(terminal)
        settle(terminal)
        yield terminal


def time_to_draw(terminal, line, word):
    """From Enter on a line until a word is drawn."""
    watch = Watch(terminal, word)
    return ms(enter(terminal, line), watch.first())


@benchmark(
    "start",
    Row("Start until a key echoes", "ms", of_pi=0.5),
    Row("Start until the whole app is drawn and echoes a key", "ms", of_pi=0.8),
    runs=9,
    beside_codex=True,
)
def start(harness):
    with harness.terminal() as terminal:
        echoed = first_echo(terminal)
        if harness.name != "omk":  # the others draw their whole screen first
            return [ms(terminal.started, echoed)] * 2
        Watch(terminal, "ROUTE", start=0).first()
        return [ms(terminal.started, echoed), ms(terminal.started, first_echo(terminal))]


@benchmark(
    "idle",
    Row("Resident memory when idle after one turn", "MB", of_pi=0.4),
    Row("CPU when idle", "%", at_most=1),
    runs=3,
)
def idle(harness, seconds=2):
    harness.server.script(canned(workload.answer(200)))
    with ready(harness) as terminal:
        time_to_draw(terminal, "hi", ANSWER_END)
        settle(terminal)
        before = cpu_seconds(terminal)
        time.sleep(seconds)
        return [resident_megabytes(terminal), 100 * (cpu_seconds(terminal) - before) / seconds]


@benchmark("app-loop", Row("Time per step in a 100-step read loop, app", "ms", of_pi=0.6), runs=3)
def read_loop(harness):
    script_reads(harness.server)
    with ready(harness) as terminal:
        time_to_draw(terminal, "read them all", ANSWER_END)
    return [time_per_step(harness.server)]


@benchmark(
    "stream",
    Row("A 20,000-delta Markdown answer, Enter until its last word is drawn", "ms", of_pi=0.4),
    runs=3,
)
def stream(harness):
    harness.server.script(canned(workload.answer(20_000)))
    with ready(harness) as terminal:
        return [time_to_draw(terminal, "explain", ANSWER_END)]


@benchmark(
    "resume",
    Row("Resuming 10,000 messages (20 MB), until the last is drawn and a key echoes", "ms", 0.15),
    runs=3,
    prepare=(widen_window,),
)
def resume(harness):
    with harness.terminal("--session", write_session(harness, LONG_SESSION)) as terminal:
        Watch(terminal, LAST_WORD, start=0).first()
        return [ms(terminal.started, first_echo(terminal))]


def echo_while_streaming(harness, messages, keys=100):
    """The 95th percentile of key echo, at 200 deltas a second."""
    gate, rng = Gate(after=1), random.Random(4)
    harness.server.script(Say(workload.answer(20_000), delay=0.005, gate=gate, usage=Usage()))
    with ready(harness, messages) as terminal:
        enter(terminal, "explain")
        gate.wait()
        gate.release()
        delays = []
        for _ in range(keys):
            time.sleep(rng.uniform(0.01, 0.05))  # uneven, so as not to fall in step with frames
            delays.append(echo_delay(terminal))
        assert not Watch(terminal, ANSWER_END, start=0).sightings(), "the reply ended too soon"
    return statistics.quantiles(delays, n=20)[-1]


@benchmark(
    "typing",
    Row("Key echo, 95th percentile, 10,000 messages loaded, a reply streaming", "ms", at_most=30),
    Row("The same, against an empty session", "x", at_most=1.5),
    runs=3,
    prepare=(widen_window,),
    beside_pi=False,
)
def typing(harness):
    loaded = echo_while_streaming(harness, LONG_SESSION)
    return [loaded, loaded / echo_while_streaming(harness, 0)]


def time_to_redraw(terminal, action, word):
    """Until the last time the word is drawn, as a first frame may still have the old layout."""
    watch = Watch(terminal, word)
    began = time.monotonic()
    action()
    watch.first()
    settle(terminal)
    return ms(began, watch.sightings()[-1])


@benchmark(
    "navigate",
    Row("A resize with 10,000 messages loaded", "ms", at_most=100),
    Row("A jump to the top of them", "ms", at_most=100),
    runs=3,
    prepare=(widen_window,),
    beside_pi=False,
)
def navigate(harness):
    with ready(harness, LONG_SESSION) as terminal:
        return [
            time_to_redraw(terminal, lambda: terminal.resize(150, 45), LAST_WORD),
            time_to_redraw(terminal, lambda: terminal.press("ctrl+home"), workload.FIRST_WORD),
        ]


def cpu_per_fenced_line(harness, lines):
    # Paced, because a fence that arrives at once is drawn only a few times and hides its cost.
    deltas = ["```python\n", *workload.code(lines), f"```\n\n{ANSWER_END}"]
    harness.server.script(Say(deltas, delay=0.001, usage=Usage()))
    with ready(harness) as terminal:
        before = cpu_seconds(terminal)
        time_to_draw(terminal, "write it", ANSWER_END)
        return (cpu_seconds(terminal) - before) / lines


@benchmark(
    "fence",
    Row("CPU per line of a streamed code fence, 5,000 lines against 1,000", "x", at_most=1.5),
    runs=3,
    beside_pi=False,
)
def fence(harness):
    return [cpu_per_fenced_line(harness, 5_000) / cpu_per_fenced_line(harness, 1_000)]


@benchmark(
    "review",
    Row("Opening a diff of 1,000 files and 50,000 lines, the session's", "ms", at_most=300),
    Row("The same against HEAD", "ms", at_most=300),
    Row("Drawing the next file there, 95th percentile", "ms", at_most=30),
    runs=3,
    beside_pi=False,
)
def review(harness):
    folder = harness.project
    for number in range(1000):
        lines = (f"def f{number}_{n}(old): return old + {n}  # OLD\n" for n in range(25))
        (folder / f"module{number:03}.py").write_text("".join(lines))
    commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty"
    subprocess.run(f"git init -q; {commit}", shell=True, cwd=folder, check=True)
    harness.server.script(Call("bash", command="sed -i s/OLD/NEW/ *.py"), ANSWER_END)
    with harness.terminal() as terminal:
        first_echo(terminal)
        time_to_draw(terminal, "rename", ANSWER_END)
        opening = []
        for line in ("/diff session", "/diff HEAD"):
            terminal.send("q" if opening else "")
            settle(terminal)
            opening.append(time_to_draw(terminal, line, "f0_20"))
        delays = []
        for number in range(1, 61):
            time.sleep(0.05)
            watch, pressed = Watch(terminal, f"f{number}_0"), time.monotonic()
            terminal.send("\t")
            delays.append(ms(pressed, watch.first()))
    return [*opening, statistics.quantiles(delays, n=20)[-1]]
