"""A few of the histories of `tests.stress.undo`, which forks and so needs a process of its own."""

import subprocess
import sys

from tests.support.setup import ROOT


def test_some_histories_lose_nobodys_work():
    argv = [sys.executable, "-m", "tests.stress.undo", "--histories", "12"]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for event in ("killed in a run", "killed in a restore", "user switches", "runs taken back"):
        assert event in done.stdout
