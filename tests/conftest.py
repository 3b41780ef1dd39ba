import gc
import itertools
import os
import re
import signal
import sys
from contextlib import AsyncExitStack, ExitStack

import pytest

from tests.support.process import Piped, run
from tests.support.request import COMPLETIONS
from tests.support.server import ScriptedServer
from tests.support.setup import OMK, scratch_environment, write_config
from tests.support.terminal import Terminal

_folder_numbers = itertools.count()


def pytest_configure():
    # Each session imports the extensions anew, which without bytecode means compiling them.
    sys.dont_write_bytecode = False
    gc.set_threshold(50_000, 10, 10)
    # Under `nohup` or `&`, children would inherit an ignored signal, but not a handler.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_finish():
    gc.freeze()  # or each full collection goes through every test and module again


def _new_folder(factory, name):
    """pytest finds a free number by listing all that earlier tests have made."""
    return factory.mktemp(f"{name}{next(_folder_numbers)}", numbered=False)


@pytest.fixture
def tmp_path(request, tmp_path_factory):
    return _new_folder(tmp_path_factory, re.sub(r"\W", "_", request.node.name)[:26] + "_")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch home folder, in an environment with no keys, proxies or colour settings."""
    folder = _new_folder(tmp_path_factory, "home")
    environment = scratch_environment(folder)
    for name in os.environ.keys() - environment.keys():
        monkeypatch.delenv(name)
    for name, value in environment.items():
        if os.environ.get(name) != value:
            monkeypatch.setenv(name, value)
    monkeypatch.setattr("omk.system.programs._avoided", set())
    # These take long to make, and omk checks that they are still those of its sources.
    (cache := folder / ".cache" / "omk").mkdir(parents=True)
    for name in ("catalogue.json", "prices.json"):
        (cache / name).symlink_to(tmp_path_factory.getbasetemp() / name)
    return folder


@pytest.fixture(autouse=True)
def agent_dir(home):
    folder = home / ".omk" / "agent"
    folder.mkdir(parents=True)
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty folder, which is also the working directory."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted
    if scripted.problems:
        pytest.fail("\n".join(scripted.problems), pytrace=False)


@pytest.fixture
def configure(server, agent_dir):
    """Point omk at the scripted server. Takes the options of `write_config`."""

    def write(api=COMPLETIONS, **options):
        write_config(agent_dir, server.base_url(api), api, **options)

    return write


@pytest.fixture
def configured(configure, server):
    """The scripted server, with `mock/mock` as the default model."""
    configure()
    return server


@pytest.fixture
def _launch(project):
    def launch(start, args, env=None, cwd=None, **options):
        merged = os.environ | (env or {})
        env = {name: str(value) for name, value in merged.items() if value is not None}
        return start([OMK, *args], env=env, cwd=cwd or project, **options)

    return launch


@pytest.fixture
def run_omk(_launch):
    """Run omk to its end: `run_omk(*args, stdin=, env=, cwd=)`. None in `env` unsets."""
    return lambda *args, **options: _launch(run, args, **options)


@pytest.fixture
def start_omk(_launch):
    """Start omk on pipes: `start_omk(*args, env=, cwd=)` gives a `Piped`."""
    with ExitStack() as running:
        yield lambda *args, **options: running.enter_context(_launch(Piped, args, **options))


@pytest.fixture
def terminal(_launch):
    """Start omk on a pty: `terminal(*args, size=, env=, cwd=)` gives a `Terminal`."""
    with ExitStack() as running:
        yield lambda *args, **options: running.enter_context(_launch(Terminal, args, **options))


@pytest.fixture
async def make_session(project, configured):
    """`await make_session(**options)` gives a started session in this process."""
    from omk import create_session

    async with AsyncExitStack() as sessions:

        async def make(**options):
            session = await create_session(**{"cwd": project, **options})
            sessions.push_async_callback(session.close)
            await session.start()
            return session

        yield make


@pytest.fixture
def snap_compare(snap_compare):
    """The plug-in's own leaves the app running for ever when `run_before` fails an assertion."""

    def compare(app, *, run_before=None, **options):
        failures = []

        async def act(pilot):
            try:
                await run_before(pilot)
            except BaseException as failure:
                failures.append(failure)

        is_same = snap_compare(app, run_before=run_before and act, **options)
        if failures:
            raise failures[0]
        return is_same

    return compare
