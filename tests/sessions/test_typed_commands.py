"""Going back to a skill or a template gives back the command, and not its expansion."""

import pytest

from tests.config.files import write
from tests.extensions.landing.conftest import TOKEN


@pytest.fixture
async def desk(open_desk, agent_dir):
    write(agent_dir, {"prompts/fix.md": "Read the issue with care, then fix $1."})
    return await open_desk()


async def test_undo_gives_back_the_command(desk):
    await desk.run("echo new >a", prompt="/fix 12")
    assert desk.server.requests[0].last_user_text == "Read the issue with care, then fix 12."
    await desk.type("/undo")
    assert desk.user.editor_text() == "/fix 12" and "Took back “/fix 12”" in str(desk.user.notices)


async def test_so_does_a_fork_and_its_secret_is_not_stored(desk):
    await desk.run(prompt=f"/fix {TOKEN}")
    tree = desk.session.tree
    assert TOKEN not in tree.path.read_text()
    first = next(x for x in tree.branch() if hasattr(x, "message"))
    assert (await desk.session.navigator.fork(first.id)).text.startswith("/fix [secret:")
