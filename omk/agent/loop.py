"""The loop: stream a reply, run its tools, take queued messages, repeat.

Failures and aborts end it as stop reasons. Storing, retrying and compacting are the host's job.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from omk.agent.abort import Aborted, AbortSignal
from omk.agent.calls import ToolBatch
from omk.agent.events import Emit, MessageEnd, MessageStart, MessageUpdate, TurnEnd, TurnStart
from omk.agent.queues import MessageQueues, QueuedMessage
from omk.agent.tool import Tool
from omk.ai.deltas import Delta
from omk.ai.messages import AssistantMessage, Message, ToolCall, ToolResultMessage
from omk.ai.reply import Reply
from omk.ai.request import ProviderError

OnDelta = Callable[[Delta], Awaitable[None]]


class LoopHost(Protocol):
    """What the loop needs of the session that runs it."""

    emit: Emit
    abort: AbortSignal
    queues: MessageQueues
    ctx: Any

    def tools(self) -> Mapping[str, Tool]: ...

    async def new_reply(self) -> Reply: ...

    async def stream(self, reply: Reply, on_delta: OnDelta) -> None:
        """Ask the model about the stored conversation. Raises ProviderError."""

    async def between_turns(
        self, reply: AssistantMessage, results: list[ToolResultMessage]
    ) -> None: ...

    async def before_stop(self, reply: AssistantMessage) -> list[QueuedMessage]:
        """Messages that keep the run going."""


class LoopOutcome(Struct):
    """The messages that a run added, and the provider's error if one ended it."""

    messages: list[Message] = []
    error: ProviderError | None = None


async def run_loop(host: LoopHost, prompts: Sequence[QueuedMessage]) -> LoopOutcome:
    outcome = LoopOutcome()
    queues = host.queues
    await host.emit(TurnStart())
    pending = [*prompts, *queues.steering.take()]
    while True:
        for message in [*pending, *queues.notes.take()]:
            await host.emit(MessageStart(message))
            outcome.messages.append(await _end(host, message))
        reply = await _stream_reply(host, outcome)
        batch = ToolBatch(_callable(host), host.emit, host.abort, host.ctx)
        if not reply.failed:
            await batch.run(reply.tool_calls)
        outcome.messages += [reply, *batch.results]
        await host.emit(TurnEnd(reply, batch.results))
        if reply.failed or host.abort.requested:
            return outcome

        working = bool(batch.results) and not batch.terminate
        pending = [] if working or queues else await host.before_stop(reply)
        if not (working or queues or pending):
            return outcome
        await host.between_turns(reply, batch.results)
        if host.abort.requested:
            return outcome
        # The queues are read last, so that the user can take a message back until it is sent.
        if not (working or queues or pending):
            return outcome
        pending += queues.steering.take()
        if not (working or pending):
            pending = queues.follow_up.take()
        await host.emit(TurnStart())


async def _stream_reply(host: LoopHost, outcome: LoopOutcome) -> AssistantMessage:
    reply = await host.new_reply()

    async def on_delta(delta: Delta) -> None:
        await host.emit(MessageUpdate(reply.message.usage, delta))

    await host.emit(MessageStart(reply.message))
    try:
        async with host.abort.scope():
            await host.stream(reply, on_delta)
    except Aborted:
        reply.fail("aborted", "Request aborted")
    except ProviderError as error:
        outcome.error = error
        reply.fail("error", str(error))
    if reply.message.tool_calls:
        _normalize_calls(reply.message, _callable(host))
    message = await _end(host, reply.message)
    assert isinstance(message, AssistantMessage)
    return message


def _callable(host: LoopHost) -> dict[str, Tool]:
    tools = dict(host.tools())
    for alternate in [tool.alternate for tool in tools.values() if tool.alternate]:
        tools.setdefault(alternate.name, alternate)
    return tools


def _normalize_calls(reply: AssistantMessage, tools: Mapping[str, Tool]) -> None:
    from omk.agent.normalize.calls import normalize

    reply.content = [normalize(x, tools) if isinstance(x, ToolCall) else x for x in reply.content]


async def _end(host: LoopHost, message: Message) -> Message:
    event = MessageEnd(message)
    await host.emit(event)
    return event.message
