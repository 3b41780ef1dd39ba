"""The events of the loop, and the decisions that a handler can return."""

import builtins
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

from msgspec import Struct, field

from omk.agent.tool import Effects, ToolResult
from omk.ai.deltas import Delta
from omk.ai.messages import AssistantMessage, Content, Message, ToolResultMessage, Usage
from omk.system.wire import Record


class Decision(Struct):
    """Returned by a handler to settle an event. Later handlers are not asked."""


class Block(Decision):
    """Refuses what the event announces."""

    reason: str = ""
    details: Any = None
    """In answer to `tool_check`, those of the failed result."""


class Amend(Decision):
    """Replaces a call's whole input. Every guard then judges the new one."""

    input: dict[str, Any]


class Event(Record):
    # From Python 3.14 on, a bare `type` here would be the property below.
    accepts: ClassVar[tuple[builtins.type[Decision], ...]] = ()
    """The decisions that a handler may return."""
    changeable: ClassVar[tuple[str, ...]] = ()
    """The fields that a handler may change."""
    in_subagents: ClassVar[bool] = False
    """Whether handlers also get it from sub-agents, with the sub-agent's `ctx`."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class WireEvent(Event):
    """An event that JSON and RPC clients receive too."""


Emit = Callable[[Event], Awaitable[Decision | None]]


class AgentStart(WireEvent, tag="agent_start"):
    pass


class AgentEnd(WireEvent, tag="agent_end"):
    messages: list[Message]
    will_retry: bool


class TurnStart(WireEvent, tag="turn_start"):
    pass


class TurnEnd(WireEvent, tag="turn_end"):
    message: AssistantMessage
    tool_results: list[ToolResultMessage]


class MessageStart(WireEvent, tag="message_start"):
    message: Message


class MessageUpdate(WireEvent, tag="message_update"):
    usage: Usage
    delta: Delta = field(name="assistantMessageEvent")


class MessageEnd(WireEvent, tag="message_end"):
    """A handler may replace `message` with one of the same role; that one is stored."""

    changeable = ("message",)
    message: Message


class ToolExecutionStart(WireEvent, tag="tool_execution_start"):
    tool_call_id: str
    tool_name: str
    args: dict[str, Any]


class ToolExecutionUpdate(WireEvent, tag="tool_execution_update"):
    tool_call_id: str
    tool_name: str
    args: dict[str, Any]
    partial_result: ToolResult


class ToolExecutionEnd(WireEvent, tag="tool_execution_end"):
    tool_call_id: str
    tool_name: str
    result: ToolResult
    is_error: bool
    duration_ms: int | None = None


class ToolCallEvent(Event, tag="tool_call"):
    """A valid call is about to run. A handler may change `input`; one that raises blocks it."""

    accepts = (Block,)
    changeable = ("input",)
    in_subagents = True
    tool_call_id: str
    tool_name: str
    input: dict[str, Any]


class ToolCheck(Event, tag="tool_check"):
    """After `tool_call`: the input that will run, for guards. One that raises blocks the call."""

    accepts = (Block, Amend)
    in_subagents = True
    tool_call_id: str
    tool_name: str
    input: dict[str, Any]
    """A copy. Return `Amend` to change it."""
    effects: Effects | None
    """None if the tool does not say."""
    dry_run: Callable[[], Awaitable[None]] | None = None
    """Raises ToolError if the tool itself would refuse the call. Await it before asking anyone."""


class ToolRunStart(Event, tag="tool_run_start"):
    """Every guard has passed the call, and it runs next. Calls come in their order."""

    accepts = (Block,)
    in_subagents = True
    tool_call_id: str
    effects: Effects | None


class ToolRunEnd(Event, tag="tool_run_end"):
    """Follows each `tool_run_start`, after the call and its `tool_result`, however they ended."""

    in_subagents = True
    tool_call_id: str


class ToolResultEvent(Event, tag="tool_result"):
    """A call has run. A handler may change `content`, `details` and `is_error`."""

    changeable = ("content", "details", "is_error")
    in_subagents = True
    tool_call_id: str
    tool_name: str
    input: dict[str, Any]
    content: list[Content]
    details: Any
    is_error: bool
