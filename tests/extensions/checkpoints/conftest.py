import pytest

from extensions.checkpoints.settings import CheckpointSettings
from extensions.checkpoints.store.scope import find_scope
from extensions.checkpoints.store.store import Store
from omk.api import FileLock, Git, data_dir
from tests.sessions.conftest import desk, open_desk
from tests.support.wait import eventually

__all__ = ["desk", "open_desk"]


def stores():
    return sorted((data_dir() / "checkpoints").glob("*"))


async def recorded(desk):
    """Wait until the snapshot that follows the last call has been taken."""
    record = desk.session.ctx.stored("checkpoint.calls")[-1]["record"]
    await eventually(lambda: not any((x / "running" / record).exists() for x in stores()))


@pytest.fixture
async def open_store(project):
    """Opens the project's store as a new process would, without a session."""
    opened = []

    async def open(**settings):
        opened.append(Store(await find_scope(project), CheckpointSettings(**settings), print))
        return opened[-1]

    yield open
    for store in opened:
        store.stop_watching()
        await eventually(lambda store=store: not FileLock.is_held(store.folder / "packing"))


@pytest.fixture
def git_calls(monkeypatch):
    """The command and input of each git process that is started from now on."""
    calls, run = [], Git.run

    def noting(git, *args, **options):
        calls.append((args[0], options.get("stdin")))
        return run(git, *args, **options)

    monkeypatch.setattr(Git, "run", noting)
    return calls


async def contents(store, id):
    """Each file of a snapshot, with its bytes."""
    blobs = await store.blobs_at(id, ())
    data = await store.read(blob.id for blob in blobs.values())
    return {path: data[blob.id] for path, blob in blobs.items()}
