import pytest

from tests.sessions.desk import Desk


@pytest.fixture
def open_desk(make_session, server, project):
    async def open(**options):
        return await Desk.open(make_session, server, options.pop("cwd", project), **options)

    return open


@pytest.fixture
async def desk(open_desk):
    return await open_desk()
