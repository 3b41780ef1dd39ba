import itertools
import json
import subprocess

import pytest

from tests.real.programs import absent, need_modules
from tests.support.machines import SCHEDULER, Network, why_no_namespaces
from tests.support.process import json_lines

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def _network(tmp_path_factory):
    need_modules("distributed")
    if reason := why_no_namespaces():
        absent(f"there are no network namespaces here: {reason}")
    with Network(tmp_path_factory.mktemp("network"), ["ash", "birch"]) as network:
        yield network


@pytest.fixture
def network(_network):
    """A scheduler, and two workers with one slot each. Only the workers have a key."""
    _network.start_workers(slots=1)
    _network.user.configure(has_key=False)
    for worker in _network.workers.values():
        worker.configure()
    servers = [x.server for x in (_network.user, *_network.workers.values())]
    for server in servers:
        server.requests.clear()
        server.problems.clear()
        server.fallback = None
    yield _network
    assert [problem for server in servers for problem in server.problems] == []


class Project:
    """A repository on the user's machine, which no worker sees."""

    def __init__(self, network):
        self.user = network.user
        self.root = network.projects / f"shop{next(_numbers)}"
        self.root.mkdir()
        self.git("init", "-q")
        self.commit({"a.txt": "one\n"})

    def git(self, *args):
        subprocess.run(["git", *args], cwd=self.root, env=self.user.env, check=True)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "files")

    def read(self, name):
        return (self.root / name).read_text()

    def script(self, *lines):
        """A workflow of these lines, where no snapshot has it."""
        path = self.root / ".git" / "flow.py"
        path.write_text("async def main(wf, args):\n" + "".join(f"    {x}\n" for x in lines))
        return path

    def run(self, *args, **options):
        return self.user.run(*args, "--cluster", SCHEDULER, cwd=self.root, timeout=110, **options)

    def start(self, *args):
        return self.user.start(*args, "--cluster", SCHEDULER, cwd=self.root)

    def result_of(self, *lines, **options):
        done = self.run("workflow", "run", self.script(*lines), **options)
        assert done.returncode == 0, done.stderr
        self.stderr = done.stderr
        return json.loads(done.stdout)

    def journal(self, ev):
        """The lines of one kind in the last run's."""
        journals = sorted(self.root.glob(".omk/journals/*.jsonl"), key=lambda x: x.stat().st_mtime)
        text = journals[-1].read_text().rpartition("\n")[0] if journals else ""
        return [line for line in json_lines(text) if line["ev"] == ev]


@pytest.fixture
def shop(network):
    return Project(network)
