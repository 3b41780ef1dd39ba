"""An agent's requests, which a worker sends to the model for it."""

import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec

from omk.api import Agent, Message, Model, OmkError, ProviderError, ReplyPart, Request, Tool

from ..protocol import Ask, AskPart, Forget, Payload
from .link import Link

_NOT_DATA = ("messages", "on_payload", "on_response")


def without_address(model: Model) -> Model:
    """An address may hold a key, and a worker goes by its own."""
    return msgspec.structs.replace(model, base_url="")


class RemoteRequests:
    """The `Remote` of an agent whose tools run here. Only what is new in a request travels."""

    environment: str | None = None

    def __init__(self, link: Link, id: str | None = None) -> None:
        self.worker = link.name
        self._link = link
        self._id = id or os.urandom(6).hex()
        self._fields: dict[str, Any] = {}
        self._messages: Sequence[Message] = ()

    def tools(self, inherited: Sequence[Tool]) -> list[Tool]:
        return list(inherited)

    def serve(self, agent: Agent) -> None:
        """It has nothing to follow."""

    def close(self) -> None:
        self._link.post(Forget(self._id))

    async def stream(
        self, request: Request, on_part: Callable[[ReplyPart], Awaitable[None]]
    ) -> None:
        async def take(call: int, value: Any) -> None:
            part = msgspec.convert(value, AskPart)
            if part.payload and request.on_payload:
                self._link.post(Payload(call, await request.on_payload(part.payload)))
            elif part.response and request.on_response:
                await request.on_response(*part.response)
            elif part.reply:
                await on_part(msgspec.convert(part.reply, ReplyPart))

        try:
            await self._link.call(self._ask(request), type(None), take)
        except ProviderError:
            raise
        except BaseException as error:
            self._fields = {}  # the worker may not have taken this request in
            self._messages = ()
            if isinstance(error, OmkError):
                raise ProviderError("invalid", str(error)) from error
            raise

    def _ask(self, request: Request) -> Ask:
        fields = {x: getattr(request, x) for x in request.__struct_fields__ if x not in _NOT_DATA}
        fields["model"] = without_address(request.model)
        messages = list(request.messages)
        shows_payload = request.on_payload is not None
        if request.session_id is None:
            return Ask(None, fields, 0, messages, shows_payload)
        changed = {name: x for name, x in fields.items() if self._fields.get(name, self) != x}
        pairs = enumerate(zip(self._messages, messages, strict=False))
        shorter = min(len(self._messages), len(messages))
        kept = next((at for at, (old, new) in pairs if old is not new), shorter)
        self._fields = fields
        self._messages = messages
        return Ask(self._id, changed, kept, messages[kept:], shows_payload)
