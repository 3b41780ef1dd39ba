"""What edits and shell commands cost in a large repository, where omk records them for /undo."""

import itertools
import shutil
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

from omk.api import FileLock
from tests.bench.benchmark import Benchmark, Row
from tests.bench.headless import timed_answer
from tests.bench.stopwatch import ms
from tests.bench.workload import ANSWER_END, canned, code, git, source_file
from tests.support.server import Call
from tests.support.wait import until

ROUNDS = 20
_IGNORED = {".env": "DEBUG=1\n", "node_modules/left/index.js": "", "src0/__pycache__/a.pyc": ""}
_numbers = itertools.count()


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def use_repository(files, harness):
    """Moves the harness to a repository that is packed, as after a clone. All share one."""
    harness.project = Path(_scratch().name, str(files)).resolve()
    if harness.project.exists():
        return
    harness.project.mkdir()
    contents = {source_file(n): "".join(code(8, n)) for n in range(files)}
    contents[".gitignore"] = ".env\nnode_modules/\n__pycache__/\n"
    contents["generate.sh"] = 'echo "# $1" >>"$2"\n'
    stream = "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\n" + "".join(
        f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in contents.items()
    )
    git(harness, "init", "-b", "main")
    load = ["git", "fast-import", "--quiet"]
    subprocess.run(load, input=stream.encode(), cwd=harness.project, env=harness.env, check=True)
    git(harness, "reset", "--hard")
    for path, text in _IGNORED.items():
        (harness.project / path).parent.mkdir(parents=True, exist_ok=True)
        (harness.project / path).write_text(text)


def _stores(harness):
    home = Path(harness.env["HOME"])
    places = (".local/share", "Library/Application Support")
    return [store for place in places for store in (home / place).glob("omk/checkpoints/*")]


def _settle(harness):
    """Waits for what omk has left running in its store, which would slow the next sample."""
    until(lambda: not any(FileLock.is_held(x / "packing") for x in _stores(harness)), timeout=120)


def _megabytes(harness):
    files = (file for store in _stores(harness) for file in store.rglob("*"))
    return sum(file.lstat().st_blocks for file in files) * 512 / 1e6


def _run(harness, calls):
    sizes = [6000 + 800 * step for step in range(len(calls) + 1)]
    replies = [canned("", size, calls=[call]) for size, call in zip(sizes, calls, strict=False)]
    harness.server.script(*replies, canned([ANSWER_END], sizes[-1]))
    elapsed, _ = timed_answer(harness, "-p", "work")
    _settle(harness)
    if harness.name == "omk":  # or it has been quick by giving up
        assert any(any(store.glob("snapshots/*")) for store in _stores(harness))
    return elapsed


def steps(harness):
    """Of four commands one only looks, one names what it writes, and two write through a script."""
    mark, calls, written = f"mark_{next(_numbers)}_", [], set()
    for number in range(ROUNDS):
        edited, other, new = (
            source_file(37 * number),
            source_file(37 * number + 1),
            f"{mark}{number}",
        )
        line = f"total_{37 * number}_0 = "
        command, target = [
            (f"sh generate.sh {mark} {other}", other),
            (f"grep -c total {other}", edited),
            (f"echo '# {mark}' >>{other}", other),
            (f"sh generate.sh {mark} src1/{new}.py", f"src1/{new}.py"),
        ][number % 4]
        edit = {"oldText": line, "newText": f"{line}{mark} + "}
        calls += [Call("edit", path=edited, edits=[edit]), Call("bash", command=command)]
        written |= {edited, target}
    # The first command of a process pays for what the other benchmark measures.
    _run(harness, [Call("bash", command=f"sh generate.sh {mark} first.py"), *calls])
    assert all(mark in (harness.project / path).read_text() for path in written)
    return [
        ms(harness.server.requests[-1 - len(calls)].time, harness.server.last.time) / len(calls)
    ]


def first_command(harness):
    for store in _stores(harness):
        shutil.rmtree(store)
    mark = f"mark_{next(_numbers)}_"
    elapsed = _run(harness, [Call("bash", command=f"sh generate.sh {mark} {source_file(2)}")])
    assert mark in (harness.project / source_file(2)).read_text()
    return [elapsed, _megabytes(harness)]


def _benchmarks(files, suffix, runs, step_target=None, first_target=None):
    where, prepare = f"{files:,} files", (partial(use_repository, files),)
    step = Row(f"Time per step, edits and commands in turn, {where}", "ms", of_pi=step_target)
    first = Row(f"`-p` with one command, {where}, no snapshot yet", "ms", of_pi=first_target)
    disk = Row("The store on disk afterwards", "MB")
    return [
        Benchmark(f"steps{suffix}", steps, (step,), runs, prepare),
        Benchmark(f"first{suffix}", first_command, (first, disk), runs, prepare),
    ]


BENCHMARKS = [*_benchmarks(20_000, "", 5, 3, 1.2), *_benchmarks(200_000, "-200k", 3)]
