import pytest

from omk.config.paths import sessions_dir
from omk.sessions.store import SessionStore
from tests.sessions.desk import Desk


@pytest.fixture
def notices():
    return []


@pytest.fixture
def store(project, notices):
    return SessionStore(project, sessions_dir(), warn=notices.append)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "saved" / "session.jsonl"


@pytest.fixture
def open_desk(make_session, server, project):
    async def open(**options):
        return await Desk.open(make_session, server, options.pop("cwd", project), **options)

    return open


@pytest.fixture
async def desk(open_desk):
    return await open_desk()
