"""What a conversation is made of, in the shapes that session files and the protocols use."""

import time
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

from msgspec import UNSET, UnsetType, field

from omk.system.wire import Record

StopReason = Literal["stop", "length", "toolUse", "error", "aborted", "deferred", "pending"]
"""Why a reply ended."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Text(Record, tag="text"):
    """A block of text."""

    text: str
    text_signature: str | None = None


class Thinking(Record, tag="thinking"):
    """A block of a model's reasoning, with the provider's signature if it gave one."""

    thinking: str
    thinking_signature: str | None = None
    redacted: bool = False

    @property
    def opaque(self) -> tuple[str, ...]:
        """The fields that the redactor leaves: a provider checks signed thinking word for word."""
        return ("thinking", "thinking_signature") if self.thinking_signature else ()


class Image(Record, tag="image"):
    """An image block."""

    opaque: ClassVar[tuple[str, ...]] = ("data",)
    data: str
    """Base64, without a `data:` prefix."""
    mime_type: str


class SentCall(Record):
    """A tool call's name and arguments as the model wrote them, before omk normalized them."""

    name: str
    arguments: dict[str, Any]


class ToolCall(Record, tag="toolCall"):
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: dict[str, Any]
    thought_signature: str | None = None
    arguments_error: str | None = None
    """Why the arguments were unusable (cut off, not JSON). Such a call never runs."""
    sent: SentCall | None = None
    """How the model spelled it, if not in omk's way. Providers are shown this spelling."""

    def as_sent(self) -> "ToolCall":
        """The call as the model spelled it."""
        if self.sent is None:
            return self
        return ToolCall(self.id, self.sent.name, self.sent.arguments, self.thought_signature)


Content = Text | Image
"""A block of a user's message or a tool's result."""
ReplyContent = Text | Thinking | ToolCall
"""A block of a model's reply."""


class Cost(Record, omit_defaults=False):
    """The cost of one request, in US dollars."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    total: float = 0
    unknown: bool | UnsetType = UNSET
    """No price is known for the model, so `total` leaves this request out."""


class Usage(Record, omit_defaults=False):
    """Tokens of one request. `input` leaves out what was read from or written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    total_tokens: int = 0
    cost: Cost = field(default_factory=Cost)
    estimated: bool | UnsetType = UNSET
    """The server did not report these counts."""

    @property
    def context_tokens(self) -> int:
        """How much of the window the request and its reply filled."""
        return self.total_tokens or self.input + self.output + self.cache_read + self.cache_write


class _Message(Record, tag_field="role", kw_only=True):
    """The fields that messages of every role have."""

    timestamp: int = field(default_factory=now_ms)


class UserMessage(_Message, tag="user"):
    """A message from the user."""

    content: str | list[Content]
    command: str | UnsetType = UNSET
    """The `/name arguments` that the user typed, if `content` is that skill or template."""

    @property
    def as_typed(self) -> str:
        """The text to give back to the editor."""
        return self.command or text_of(self.content)


class AssistantMessage(_Message, tag="assistant"):
    """A model's reply, with its usage and the reason that it stopped."""

    opaque: ClassVar[tuple[str, ...]] = ("api", "provider", "model")
    content: list[ReplyContent]
    api: str
    provider: str
    model: str
    usage: Usage
    stop_reason: StopReason
    error_message: str | None = None
    response_id: str | None = None
    response_model: str | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls among its content."""
        return [block for block in self.content if isinstance(block, ToolCall)]

    @property
    def failed(self) -> bool:
        """Whether it ended in an error or was aborted."""
        return self.stop_reason in ("error", "aborted")


class ToolResultMessage(_Message, tag="toolResult"):
    """The result of one tool call."""

    tool_call_id: str
    tool_name: str
    content: list[Content]
    details: Any = None
    """For screens and programs. Never sent to the model."""
    is_error: bool = field(default_factory=bool)
    usage: Usage | None = None


class BashExecutionMessage(_Message, tag="bashExecution"):
    """A command that the user ran with `!` or `!!`."""

    command: str
    output: str
    exit_code: int | None = None
    cancelled: bool = field(default_factory=bool)
    truncated: bool = field(default_factory=bool)
    full_output_path: str | None = None
    exclude_from_context: bool = False


class CustomMessage(_Message, tag="custom"):
    """Text that omk or an extension gives the model. `display` only concerns the screen."""

    custom_type: str
    content: str | list[Content]
    display: bool = field(default_factory=lambda: True)
    details: Any = None


class BranchSummaryMessage(_Message, tag="branchSummary"):
    """A summary of a branch of the conversation that the user has left."""

    summary: str
    from_id: str | None = None


class CompactionSummaryMessage(_Message, tag="compactionSummary"):
    """A summary that stands in for the older part of the conversation."""

    summary: str
    tokens_before: int
    tokens_after: int | None = None
    """An estimate of the context once it was compacted. Not every writer of sessions gives one."""


ModelMessage = UserMessage | AssistantMessage | ToolResultMessage
"""The three roles that providers know. History repair turns the others into user messages."""

Message = (
    ModelMessage
    | BashExecutionMessage
    | CustomMessage
    | BranchSummaryMessage
    | CompactionSummaryMessage
)
"""Any message of a conversation."""


def text_of(content: str | Iterable[Content | ReplyContent]) -> str:
    """The text blocks of some content, one per line."""
    if isinstance(content, str):
        return content
    return "\n".join(block.text for block in content if isinstance(block, Text))
