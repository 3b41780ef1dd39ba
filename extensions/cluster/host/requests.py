"""Sends the client's requests to models, with this machine's keys."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from omk.api import Message, Request
from omk.api.worker import WorkerRuntime

from ..protocol import Ask, AskPart, Payload


@dataclass
class _LastRequest:
    """What need not be sent again for an agent's next request."""

    fields: dict[str, Any] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)


class RequestSender:
    """Puts each request together from what has changed, and streams its reply back."""

    def __init__(self, runtime: WorkerRuntime) -> None:
        self._runtime = runtime
        self._last: dict[str, _LastRequest] = {}
        self._payloads: dict[int, asyncio.Future[dict[str, Any]]] = {}

    def conversation(self, agent: str) -> list[Message]:
        return self._last.get(agent, _LastRequest()).messages

    def forget(self, agent: str) -> None:
        self._last.pop(agent, None)

    def take_payload(self, answer: Payload) -> None:
        if (waiting := self._payloads.get(answer.call)) and not waiting.done():
            waiting.set_result(answer.payload)

    async def send(self, call: int, ask: Ask, part: Callable[[AskPart], None]) -> None:
        async def on_payload(payload: dict[str, Any]) -> dict[str, Any]:
            self._payloads[call] = asyncio.get_running_loop().create_future()
            part(AskPart(payload=self._runtime.ctx.mask(payload)))
            return await self._payloads[call]

        async def on_response(status: int, headers: dict[str, str]) -> None:
            public = {name: x for name, x in headers.items() if name.lower() != "set-cookie"}
            part(AskPart(response=(status, self._runtime.ctx.mask(public))))

        last = self._last.setdefault(ask.agent, _LastRequest()) if ask.agent else _LastRequest()
        last.fields |= ask.request
        last.messages = [*last.messages[: ask.kept], *ask.messages]
        request = msgspec.convert(last.fields | {"messages": []}, Request)
        request.messages = last.messages
        request.on_payload = on_payload if ask.shows_payload else None
        request.on_response = on_response
        try:
            await self._runtime.stream(request, lambda reply: part(AskPart(reply=reply)))
        finally:
            self._payloads.pop(call, None)
