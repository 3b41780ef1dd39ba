import pytest

from omk.ai.client import Client
from omk.ai.messages import UserMessage
from omk.ai.reply import Reply
from omk.ai.request import Request
from omk.config.providers import load_models


class Asker:
    """Sends requests through a real client, with the models of the scratch home."""

    def __init__(self):
        self.models = load_models()
        self.client = Client(self.models)
        self.model = self.models.default()
        self.deltas = []
        self.reply = None

    async def __call__(self, *messages, model=None, system="Be brief.", **options):
        history = [UserMessage(m) if isinstance(m, str) else m for m in messages or ["hi"]]
        request = Request(model=model or self.model, system=system, messages=history, **options)
        self.deltas = []
        self.reply = Reply(request.model)
        await self.client.stream(request, self.reply, self._note)
        return self.reply.message

    async def _note(self, delta):
        self.deltas.append(delta)


@pytest.fixture
async def connect():
    """`connect()` reads the config files and gives an `Asker`."""
    askers = []

    def make():
        askers.append(Asker())
        return askers[-1]

    yield make
    for asker in askers:
        await asker.client.aclose()
