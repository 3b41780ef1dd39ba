from omk.api import data_dir
from tests.sessions.conftest import desk, open_desk
from tests.support.wait import eventually

__all__ = ["desk", "open_desk"]


def stores():
    return sorted((data_dir() / "checkpoints").glob("*"))


async def recorded(desk):
    """Wait until the snapshot that follows the last call has been taken."""
    record = desk.session.ctx.stored("checkpoint.calls")[-1]["record"]
    await eventually(lambda: not any((x / "running" / record).exists() for x in stores()))
