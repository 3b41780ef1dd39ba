"""The lines of a session file, as typed values."""

from datetime import UTC, datetime
from typing import Any

from msgspec import field

from omk.ai.messages import Content, Message, ReplyContent, Usage, now_ms
from omk.system.wire import Record

VERSION = 3


def now_iso() -> str:
    return ms_to_iso(now_ms())


def ms_to_iso(moment: int) -> str:
    exact = datetime.fromtimestamp(moment // 1000, UTC).replace(microsecond=moment % 1000 * 1000)
    return exact.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_to_ms(timestamp: str) -> int:
    """Unix time in milliseconds, or 0 for text that is not a time."""
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return 0
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)


def _null() -> None:
    """The default of a field that is written even when it is null."""


class Header(Record, tag="session", kw_only=True):
    version: int = field(default_factory=lambda: 1)
    id: str
    timestamp: str = ""
    cwd: str = ""
    parent_session: str | None = None


class _Entry(Record, kw_only=True):
    """`SessionTree.append` fills these three in."""

    id: str = ""
    parent_id: str | None = field(default_factory=_null)
    timestamp: str = ""


class MessageEntry(_Entry, tag="message"):
    message: Message


class ModelChange(_Entry, tag="model_change"):
    provider: str
    model_id: str


class ThinkingLevelChange(_Entry, tag="thinking_level_change"):
    thinking_level: str


class Compaction(_Entry, tag="compaction"):
    """Stands in for everything before `first_kept_entry_id`."""

    summary: str
    first_kept_entry_id: str = field(default_factory=str)
    tokens_before: int = field(default_factory=int)
    details: Any = None
    from_hook: bool = False
    usage: Usage | None = None


class BranchSummary(_Entry, tag="branch_summary"):
    """What happened on a branch that was left. Writers disagree on what `from_id` names."""

    from_id: str | None
    summary: str
    details: Any = None
    from_hook: bool = False
    usage: Usage | None = None


class CustomEntry(_Entry, tag="custom"):
    """An extension's state. The model never sees it."""

    custom_type: str
    data: Any = None


class CustomMessageEntry(_Entry, tag="custom_message"):
    custom_type: str
    content: str | list[Content]
    display: bool = field(default_factory=lambda: True)
    details: Any = None


class Label(_Entry, tag="label"):
    target_id: str
    label: str | None = None


class SessionInfo(_Entry, tag="session_info"):
    name: str | None = None


class UsageEntry(_Entry, tag="usage"):
    """Tokens spent outside the conversation."""

    kind: str
    provider: str
    model: str
    usage: Usage


class Replacement(Record):
    content: str | list[Content | ReplyContent]


class ContextEdit(_Entry, tag="context_edit"):
    """Gives the model other content for an earlier entry, or none. The history stays as it was."""

    target_id: str
    replacement: Replacement | None


class UnknownEntry(_Entry):
    """A line that omk cannot interpret. It stays in the chain; `SessionTree.raw` has all of it."""

    type: str


KnownEntry = (
    MessageEntry
    | ModelChange
    | ThinkingLevelChange
    | Compaction
    | BranchSummary
    | CustomEntry
    | CustomMessageEntry
    | Label
    | SessionInfo
    | UsageEntry
    | ContextEdit
)
Entry = KnownEntry | UnknownEntry
