"""The pieces in which a reply arrives. `content_index` is the block's place in the reply."""

from omk.ai.messages import ToolCall
from omk.system.wire import Record


class _Delta(Record):
    content_index: int


class TextStart(_Delta, tag="text_start"):
    pass


class TextDelta(_Delta, tag="text_delta"):
    delta: str


class TextEnd(_Delta, tag="text_end"):
    content: str


class ThinkingStart(_Delta, tag="thinking_start"):
    pass


class ThinkingDelta(_Delta, tag="thinking_delta"):
    delta: str


class ThinkingEnd(_Delta, tag="thinking_end"):
    content: str


class ToolCallStart(_Delta, tag="toolcall_start"):
    id: str
    tool_name: str


class ToolCallDelta(_Delta, tag="toolcall_delta"):
    delta: str
    """A fragment of the arguments' JSON text."""


class ToolCallEnd(_Delta, tag="toolcall_end"):
    tool_call: ToolCall


Delta = (
    TextStart
    | TextDelta
    | TextEnd
    | ThinkingStart
    | ThinkingDelta
    | ThinkingEnd
    | ToolCallStart
    | ToolCallDelta
    | ToolCallEnd
)
