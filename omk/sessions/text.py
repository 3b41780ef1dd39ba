"""Who an entry is from and what it says, for searching and for lists."""

from collections.abc import Iterator
from typing import Any

from omk.ai.messages import (
    AssistantMessage,
    BashExecutionMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    Text,
    Thinking,
    text_of,
)
from omk.sessions.context import message_of
from omk.sessions.entries import Entry, Label, SessionInfo, UnknownEntry


def role_of(entry: Entry) -> str:
    """A message's role, or the type of any other entry, as the file spells them."""
    if isinstance(entry, UnknownEntry):
        return entry.type
    return str((message_of(entry) or entry).__struct_config__.tag)


def full_text(entry: Entry) -> str:
    """All that a person could read in an entry: thinking and tool arguments too."""
    if isinstance(entry, SessionInfo):
        return entry.name or ""
    if isinstance(entry, Label):
        return entry.label or ""
    match message := message_of(entry):
        case None:
            return ""
        case AssistantMessage():
            return "\n".join(_reply_parts(message))
        case BashExecutionMessage():
            return f"{message.command}\n{message.output}"
        case BranchSummaryMessage() | CompactionSummaryMessage():
            return message.summary
        case _:
            return text_of(message.content)


def _reply_parts(message: AssistantMessage) -> Iterator[str]:
    for block in message.content:
        if isinstance(block, Text):
            yield block.text
        elif isinstance(block, Thinking):
            yield block.thinking
        else:
            yield " ".join([block.name, *_values(block.arguments)])
    if message.error_message:
        yield message.error_message


def _values(arguments: Any) -> Iterator[str]:
    waiting = [arguments]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += reversed(list(value.values() if isinstance(value, dict) else value))
        elif isinstance(value, str):
            yield value
