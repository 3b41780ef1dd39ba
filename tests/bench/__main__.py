"""Run omk beside pi against one loopback server and print a Markdown table."""

import argparse
import os
import platform
import re
import shutil
import statistics
import sys
import tempfile
import traceback
from pathlib import Path

import psutil

from tests.bench import agents, app, cluster, editor, headless, live, repository, sessions, workload
from tests.bench.benchmark import HEADING
from tests.bench.realistic import with_setup
from tests.support.harness import Codex, Harness
from tests.support.process import run
from tests.support.server import ScriptedServer
from tests.support.setup import OMK, ROOT

DOCUMENT = ROOT / "docs" / "performance.md"
CORE = [headless.print_mode, app.start, app.idle, headless.read_loop, app.stream, app.resume]


BENCHMARKS = [
    *CORE,
    *(headless.mcp, headless.gemini, headless.request_size, headless.json_mode, headless.rpc_mode),
    *(
        app.read_loop,
        app.typing,
        app.navigate,
        app.fence,
        app.review,
        live.attach,
        live.dashboard,
        editor.file_search,
    ),
    *(sessions.picker, sessions.tree, sessions.load, sessions.redact, sessions.snapshot),
    sessions.copy,
    *repository.BENCHMARKS,
    *(agents.sub_agents, agents.resumed_workflow, cluster.cluster),
    *map(with_setup, [*CORE, app.read_loop, *repository.BENCHMARKS[:2]]),
]


def set_up(name, program, folder, server, benchmark):
    (folder / "project").mkdir(parents=True)
    kind = Codex if name == "codex" else Harness
    harness = kind(name, program, folder / "home", folder / "project", server)
    workload.fill_project(harness)
    for step in benchmark.prepare:
        step(harness)
    headless.print_mode.sample(harness)  # fills the caches that only a first start lacks
    return harness


def measure(benchmark, programs, runs):
    """Each program's median for each row. The programs take turns, so drift hits both alike."""
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer(strict=False) as server:
        harnesses = [
            set_up(name, program, Path(scratch, name).resolve(), server, benchmark)
            for name, program in programs.items()
            if name == "omk" or getattr(benchmark, f"beside_{name}")
        ]
        samples = {harness.name: [] for harness in harnesses}
        for _ in range(runs or benchmark.runs):
            for harness in harnesses:
                server.requests.clear()
                samples[harness.name].append(benchmark.sample(harness))
                assert not server.problems, server.problems
            harnesses.reverse()
    return {
        name: [statistics.median(values) for values in zip(*taken, strict=True)]
        for name, taken in samples.items()
    }


def describe_setting(programs):
    cpu_info = Path("/proc/cpuinfo")
    named = cpu_info.exists() and re.search(r"model name\s*: (.*)", cpu_info.read_text())
    parts = [
        f"{os.cpu_count()} cores ({named[1] if named else platform.machine()})",
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        platform.system(),
        f"Python {platform.python_version()}",
    ]
    for name, program in {**programs, "Node": shutil.which("node")}.items():
        if program:
            version = re.search(r"\d[\d.]+", run([program, "--version"]).stdout)[0]
            parts.append(f"{name} {version}")
    return f"Measured on {', '.join(parts)}."


def parse_arguments():
    names = [benchmark.name for benchmark in BENCHMARKS]
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--runs", type=int, help="samples per benchmark, instead of its own count")
    parser.add_argument("--no-pi", action="store_true", help="measure omk alone")
    parser.add_argument("--write", action="store_true", help="put the table in the docs")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    if options.write and (options.names or options.no_pi):
        parser.error("--write replaces the whole table, so it takes no names and needs pi")
    if not options.no_pi and not shutil.which("pi"):
        parser.error("pi is not on PATH: see docs/performance.md, or pass --no-pi")
    return options


def main():
    options = parse_arguments()
    peers = {} if options.no_pi else {name: shutil.which(name) for name in ("pi", "codex")}
    programs = {"omk": OMK} | {name: program for name, program in peers.items() if program}
    lines = [describe_setting(programs), "", HEADING]
    print(*lines, sep="\n", flush=True)
    missed = broken = False
    for benchmark in BENCHMARKS:
        if options.names and benchmark.name not in options.names:
            continue
        try:
            medians = measure(benchmark, programs, options.runs)
        except Exception:
            traceback.print_exc()
            medians, broken = {}, True
        for index, row in enumerate(benchmark.rows):
            omk, pi, codex = (
                medians[name][index] if name in medians else None for name in ("omk", "pi", "codex")
            )
            missed |= row.is_met(omk, pi) is False
            lines.append(row.render(benchmark.name, omk, pi, codex))
            print(lines[-1], flush=True)
    if options.write and broken:
        sys.exit(f"A benchmark failed to run, so {DOCUMENT.name} was left as it is.")
    if options.write:
        before, mark, rest = DOCUMENT.read_text().partition("<!-- results -->\n")
        after = rest[rest.index("<!-- end of results -->") :]
        DOCUMENT.write_text(before + mark + "\n".join(lines) + "\n\n" + after)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
