import pytest

from omk.config.paths import sessions_dir
from omk.sessions.store import SessionStore


@pytest.fixture
def notices():
    return []


@pytest.fixture
def store(project, notices):
    return SessionStore(project, sessions_dir(), warn=notices.append)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "saved" / "session.jsonl"
