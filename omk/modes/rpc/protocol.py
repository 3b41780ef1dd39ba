"""The shapes of RPC commands and of their answers. The published JSON Schema is made from these."""

from typing import Any, Literal

from msgspec import UNSET

from omk.agent.queues import QueueMode
from omk.ai.messages import Image, Message
from omk.ai.model import Model, ThinkingLevel
from omk.api.events import Delivery
from omk.api.ui import Level, Panel
from omk.system.wire import Record


class Command(Record, kw_only=True, forbid_unknown_fields=True):
    id: str | int | float | None = None


class Prompt(Command, tag="prompt"):
    message: str
    images: list[Image] | None = None
    streaming_behavior: Delivery | None = None


class Steer(Command, tag="steer"):
    message: str
    images: list[Image] | None = None


class FollowUp(Command, tag="follow_up"):
    message: str
    images: list[Image] | None = None


class NewSession(Command, tag="new_session"):
    parent_session: str | None = None


class SetModel(Command, tag="set_model"):
    provider: str
    model_id: str


class SetThinkingLevel(Command, tag="set_thinking_level"):
    level: ThinkingLevel


class SetSteeringMode(Command, tag="set_steering_mode"):
    mode: QueueMode


class SetFollowUpMode(Command, tag="set_follow_up_mode"):
    mode: QueueMode


class Compact(Command, tag="compact"):
    custom_instructions: str | None = None


class SetAutoCompaction(Command, tag="set_auto_compaction"):
    enabled: bool


class SetAutoRetry(Command, tag="set_auto_retry"):
    enabled: bool


class Bash(Command, tag="bash"):
    command: str
    exclude_from_context: bool = False


class ExportHtml(Command, tag="export_html"):
    output_path: str | None = None


class SwitchSession(Command, tag="switch_session"):
    session_path: str


class Fork(Command, tag="fork"):
    entry_id: str


class SetSessionName(Command, tag="set_session_name"):
    name: str


class GetEntries(Command, tag="get_entries"):
    since: str | None = None


class NavigateTree(Command, tag="navigate_tree"):
    target_id: str
    summarize: bool = False
    custom_instructions: str | None = None
    label: str | None = None


class Response(Record, tag="response", kw_only=True):
    id: Any = None
    command: str
    success: bool
    data: Any = UNSET
    error: str | None = None


class Accepted(Record):
    disposition: Literal["started", "queued", "handled"]


class Moved(Record):
    cancelled: bool
    text: str | None = None


class State(Record, kw_only=True):
    model: Model | None = None
    thinking_level: ThinkingLevel
    is_streaming: bool
    is_compacting: bool
    steering_mode: QueueMode
    follow_up_mode: QueueMode
    session_file: str | None = None
    session_id: str
    session_name: str | None = None
    auto_compaction_enabled: bool
    message_count: int
    pending_message_count: int


class Messages(Record):
    messages: list[Message]


class Cycled(Record):
    model: Model
    thinking_level: ThinkingLevel
    is_scoped: bool


class Models(Record):
    models: list[Model]


class OneLevel(Record):
    level: ThinkingLevel


class Levels(Record):
    levels: list[ThinkingLevel]


class Queued(Record):
    steering: list[str]
    follow_up: list[str]


class BashResult(Record, kw_only=True):
    output: str
    exit_code: int | None = None
    cancelled: bool
    truncated: bool
    full_output_path: str | None = None


class Tokens(Record):
    input: int
    output: int
    cache_read: int
    cache_write: int
    total: int


class WindowUsage(Record):
    """Null from a compaction until the next reply."""

    tokens: int | None
    context_window: int
    percent: float | None


class Stats(Record, kw_only=True):
    session_file: str | None = None
    session_id: str
    user_messages: int
    assistant_messages: int
    tool_calls: int
    tool_results: int
    total_messages: int
    tokens: Tokens
    cost: float
    context_usage: WindowUsage | None = None


class Exported(Record):
    path: str


class ForkMessage(Record):
    entry_id: str
    text: str


class ForkMessages(Record):
    messages: list[ForkMessage]


class LastText(Record):
    text: str | None


class SourceInfo(Record):
    path: str
    source: str
    scope: str
    origin: str
    base_dir: str | None = None


class CommandInfo(Record):
    name: str
    description: str
    source: str
    source_info: SourceInfo


class Commands(Record):
    commands: list[CommandInfo]


class Entries(Record):
    entries: list[Any]
    """As in the session file."""
    leaf_id: str | None


class Tree(Record):
    tree: Any
    """A list of nodes: `entry`, `children`, and with a label `label` and `labelTimestamp`."""
    leaf_id: str | None


class NamedPanel(Record):
    id: str
    panel: Panel


class Panels(Record):
    panels: list[NamedPanel]


class UiRequest(Record, tag="extension_ui_request"):
    id: str
    method: Literal[
        "select", "confirm", "input", "editor", "notify", "setStatus", "setWidget", "setTitle",
        "set_editor_text",
    ]  # fmt: skip
    title: str | None = None
    options: list[str] | None = None
    message: str | None = None
    placeholder: str | None = None
    prefill: str | None = None
    timeout: int | None = None
    notify_type: Level | None = None
    status_key: str | None = None
    status_text: str | None = None
    widget_key: str | None = None
    widget_lines: list[str] | None = None
    widget_placement: Literal["aboveEditor", "belowEditor"] | None = None
    text: str | None = None


class UiResponse(Record, tag="extension_ui_response"):
    id: str
    value: str | None = None
    confirmed: bool = False
    cancelled: bool = False
