"""Machines for a cluster: network namespaces that reach each other and nothing else."""

import ctypes
import os
import shutil
import subprocess
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import psutil

from tests.support.process import Piped, run
from tests.support.request import COMPLETIONS
from tests.support.server import ScriptedServer
from tests.support.setup import KEY, OMK, scratch_environment, write_config
from tests.support.wait import until

_CLONE_NEWNET = 0x40000000
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
SCHEDULER = "tls://10.77.0.1:8786"


@cache
def why_no_namespaces():
    if os.geteuid() or not all(shutil.which(x, path=_PATH) for x in ("ip", "unshare", "nsenter")):
        return "it needs root, iproute2 and util-linux"
    done = run(["unshare", "--net", "--mount", "true"])
    return done.stderr.strip() if done.returncode else None


class Machine(ExitStack):
    """A network namespace with its own home, and a model server on its loopback.

    So a request that reaches `server` was sent from this machine. It does not see `hidden`.
    """

    def __init__(self, home, *, hidden=None, strict=True):
        super().__init__()
        self.home = home
        self.agent_dir = home / ".omk" / "agent"
        self.env = scratch_environment(home)
        holder = ["unshare", "--net", "--mount", "sh", "-c", "echo; exec cat"]
        self._holder = self.enter_context(Piped(holder))
        until(lambda: self._holder.stdout)
        self.pid = self._holder.pid
        self.ip("link set lo up")
        if hidden:
            assert not run(self.argv("mount", "-t", "tmpfs", "none", hidden)).returncode
        self.server = self.enter_context(self._inside(lambda: ScriptedServer(strict=strict)))
        self.server.key = self.key = f"sk-{os.urandom(12).hex()}"
        self.configure()

    def configure(self, api=COMPLETIONS, *, has_key=True, **options):
        write_config(self.agent_dir, self.server.base_url(api), api, **options)
        models = self.agent_dir / "models.json"
        models.write_text(models.read_text().replace(KEY, self.key if has_key else "$NO_SUCH_KEY"))

    def argv(self, *words, cwd="/"):
        return ["nsenter", "-t", self.pid, "--net", "--mount", f"--wdns={cwd}", *words]

    def ip(self, words):
        argv = map(str, self.argv(shutil.which("ip", path=_PATH), *words.split()))
        subprocess.run(list(argv), check=True)

    def programs(self):
        """The ids of the Python processes that run here."""
        own = os.readlink(f"/proc/{self.pid}/ns/net")  # noqa: PTH115
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                is_here = os.readlink(f"/proc/{process.pid}/ns/net") == own  # noqa: PTH115
                found += [process.pid] if is_here and "python" in process.exe() else []
        return found

    def shell(self, code):
        return run(self.argv("sh", "-c", code)).stdout

    def run(self, *args, cwd="/", env=None, **options):
        return run(self.argv(OMK, *args, cwd=cwd), env=self.env | (env or {}), **options)

    def start(self, *args, cwd="/", env=None):
        argv = self.argv(OMK, *args, cwd=cwd)
        return self.enter_context(Piped(argv, env=self.env | (env or {})))

    def _inside(self, make):
        """A socket stays in the namespace of the thread that made it."""
        made = Future()

        def work():
            try:
                with open(f"/proc/{self.pid}/ns/net") as namespace:  # noqa: PTH123
                    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                        raise OSError(ctypes.get_errno(), "setns failed")
                made.set_result(make())
            except BaseException as error:
                made.set_exception(error)

        threading.Thread(target=work).start()
        return made.result()


class Network(ExitStack):
    """The user's machine, which also has the scheduler, with a cable to each worker's.

    Projects belong in `projects`, which the workers do not see.
    """

    def __init__(self, folder, workers, *, strict=True):
        super().__init__()
        self.projects = folder / "projects"
        self.projects.mkdir()
        self.user = self.enter_context(Machine(folder / "user", strict=strict))
        self.user.ip("address add 10.77.0.1/32 dev lo")
        assert self.user.run("cluster", "certs").returncode == 0
        self.scheduler = None
        self.workers = {}
        self.processes = {}
        for number, name in enumerate(workers, 1):
            machine = Machine(folder / name, hidden=self.projects, strict=strict)
            self.workers[name] = self.enter_context(machine)
            shutil.copytree(self.user.agent_dir / "cluster", machine.agent_dir / "cluster")
            self.user.ip(f"link add {name} type veth peer name eth0 netns {machine.pid}")
            self.user.ip(f"address add 10.77.{number}.1/24 dev {name}")
            self.user.ip(f"link set {name} up")
            machine.ip(f"address add 10.77.{number}.2/24 dev eth0")
            machine.ip("link set eth0 up")
            machine.ip(f"route add 10.77.0.1/32 via 10.77.{number}.1")

    def start_workers(self, *names, slots):
        """Start the scheduler and these workers, or all, unless they are running."""
        if not _is_running(self.scheduler):
            for worker in self.processes.values():
                worker.__exit__()
            self.scheduler = self.user.start("cluster", "scheduler", SCHEDULER)
        new = [x for x in names or self.workers if not _is_running(self.processes.get(x))]
        for name in new:
            words = ("cluster", "worker", SCHEDULER, "--name", name, "--slots", slots)
            self.processes[name] = self.workers[name].start(*words)
        for process in (self.processes[name] for name in new):
            until(lambda p=process: "has joined" in p.stdout, lambda p=process: p.stderr, 60)

    def answer_with(self, reply):
        for worker in self.workers.values():
            worker.server.fallback = reply

    @property
    def requests(self):
        """Those that the workers have sent."""
        sent = [request for worker in self.workers.values() for request in worker.server.requests]
        return sorted(sent, key=lambda request: request.time)

    def bytes_received(self):
        """By each worker, over its cable."""
        tables = {name: x.shell("cat /proc/net/dev") for name, x in self.workers.items()}
        return {name: int(x.partition("eth0:")[2].split()[0]) for name, x in tables.items()}

    @contextmanager
    def cut(self, name):
        """A worker's packets vanish, and neither end is told."""
        route = f"blackhole 10.77.{[*self.workers].index(name) + 1}.2/32"
        self.user.ip(f"route add {route}")
        try:
            yield
        finally:
            self.user.ip(f"route del {route}")


def _is_running(program):
    return program is not None and program.process.poll() is None
