"""Puts another program where a sub-agent's model would be, so all else about it stays the same."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from msgspec import Struct

from omk.agent.loop import OnDelta
from omk.ai.messages import AssistantMessage, CustomMessage, Usage, UserMessage, text_of
from omk.ai.model import Model
from omk.ai.reply import Reply
from omk.ai.request import ProviderError, Request
from omk.api.agents import Errand
from omk.api.context import Context
from omk.errors import OmkError
from omk.runtime.spending.billing import OUTSIDE_API

_UNLIMITED_WINDOW = 10**9
"""The program keeps its own context, so omk has nothing to compact."""
_Run = Callable[[Errand], Awaitable[str]]


class OutsideProgram(Struct, frozen=True):
    """A program that an extension offers, and the model that stands for it."""

    model: Model
    run: _Run

    @classmethod
    def named(cls, name: str | None, offered: Mapping[str, _Run]) -> "OutsideProgram | None":
        prefix, slash, target = (name or "").partition("/")
        if not slash or prefix not in offered:
            return None
        model = Model(
            id=target,
            name=target,
            api=OUTSIDE_API,
            provider=prefix,
            base_url="",
            context_window=_UNLIMITED_WINDOW,
            max_tokens=_UNLIMITED_WINDOW // 10,
        )
        return cls(model, offered[prefix])


@dataclass
class _Prompt:
    """One prompt, as the extension that runs the program gets it."""

    target: str
    prompt: str
    instructions: str
    ctx: Context
    parent: Context
    _reply: Reply

    def charge(self, usage: Usage) -> None:
        self._reply.message.usage = usage


class OutsideAgent:
    """The transport of a sub-agent whose requests a program answers."""

    def __init__(
        self,
        program: OutsideProgram,
        ctx: Context,
        parent: Context,
        instructions: Callable[[], str],
    ) -> None:
        self._program = program
        self._ctx = ctx
        self._parent = parent
        self._instructions = instructions

    async def stream(self, request: Request, reply: Reply, on_delta: OnDelta) -> None:
        new = takewhile(lambda m: not isinstance(m, AssistantMessage), reversed(request.messages))
        texts = [text_of(m.content) for m in new if isinstance(m, UserMessage | CustomMessage)]
        text = "\n\n".join(reversed(texts))
        target = self._program.model.id
        prompt = _Prompt(target, text, self._instructions(), self._ctx, self._parent, reply)
        try:
            reply.add_text(await self._program.run(prompt))
        except OmkError as error:
            raise ProviderError("invalid", str(error)) from error
        reply.finish()
        for delta in reply.drain():
            await on_delta(delta)
