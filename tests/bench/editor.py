"""`@` file search in a large repository, on a 120 x 36 pty."""

import statistics
import time

from tests.bench import workload
from tests.bench.app import ready
from tests.bench.benchmark import Row, benchmark
from tests.bench.stopwatch import Watch, ms, settle

FILES = 100_000


def grow_project(harness):
    workload.fill_project(harness, files=FILES, lines=1)


def time_to_offer(terminal, query, number):
    """From the keys until the menu shows the file's folder, which the query does not hold."""
    watch = Watch(terminal, workload.source_file(number).partition("/")[0] + "/")
    start = time.monotonic()
    terminal.send(f"@{query}")
    taken = ms(start, watch.first())
    terminal.send("\x15")
    settle(terminal)
    return taken


@benchmark(
    "files",
    Row("The first `@` search in 100,000 files, with their listing", "ms", at_most=1000),
    Row("A later search by a file's name", "ms", at_most=50),
    Row("A later search by scattered letters", "ms", at_most=150),
    runs=3,
    prepare=(grow_project,),
    beside_pi=False,
)
def file_search(harness):
    numbers = range(61_234, FILES, 8_000)
    with ready(harness) as terminal:
        first = time_to_offer(terminal, "module_54321", 54_321)
        by_name = [time_to_offer(terminal, f"module_{n}", n) for n in numbers]
        scattered = [time_to_offer(terminal, f"mdl{n}", n) for n in numbers]
    return [first, statistics.median(by_name), statistics.median(scattered)]
