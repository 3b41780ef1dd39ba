"""The arithmetic of compaction: when it is due, and where the conversation is cut."""

from collections.abc import Sequence

from msgspec import Struct

from omk.ai.messages import (
    AssistantMessage,
    CompactionSummaryMessage,
    Message,
    ToolResultMessage,
    UserMessage,
)
from omk.config.settings.definitions import Settings


class CompactionLimits(Struct, frozen=True):
    """The window, the size at which compaction is due, and how much it keeps. All in tokens."""

    window: int
    threshold: int
    keep: int

    @classmethod
    def of(cls, window: int, settings: Settings) -> "CompactionLimits":
        wanted = settings.compaction
        reserve = wanted.reserve_tokens
        # The default suits large windows. It shrinks for small ones, as does one that cannot fit.
        if reserve >= window or reserve == type(wanted)().reserve_tokens:
            reserve = min(reserve, window // 4)
        share = int(window * wanted.max_usage_ratio)
        threshold = min(share, window - reserve, wanted.max_context_tokens)
        return cls(window, threshold, min(wanted.keep_recent_tokens, threshold // 4))


def find_cut(messages: Sequence[Message], sizes: Sequence[float], keep: int, room: float) -> int:
    """The index of the first message to keep: about `keep` tokens' worth, and at most `room`.

    A cut never falls between a call and its result. A last message from the user is always kept.
    """
    cut, kept = len(messages), 0.0
    for index in reversed(range(len(messages))):
        kept += sizes[index]
        message = messages[index]
        if isinstance(message, ToolResultMessage):
            continue
        unanswered = cut == len(messages) and isinstance(message, UserMessage)
        if kept > room and not unanswered:
            break
        if not (isinstance(message, AssistantMessage) and message.failed):
            cut = index
        if kept >= keep:
            break
    return cut


def unseen_from(messages: Sequence[Message]) -> int:
    """The index of the reply whose results the model has yet to see, or the length if none is."""
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, AssistantMessage) and not message.failed:
            return index if message.tool_calls else len(messages)
    return len(messages)


def last_exchange(messages: Sequence[Message]) -> int:
    """A cut for a conversation that is shorter than what is normally kept. 0 if there is none."""
    first = 1 if messages and isinstance(messages[0], CompactionSummaryMessage) else 0
    asked = [i for i, m in enumerate(messages) if isinstance(m, UserMessage) and i > first]
    if asked:
        return asked[-1]
    after_results = [
        index
        for index, message in enumerate(messages[1:], 1)
        if isinstance(message, AssistantMessage)
        and isinstance(messages[index - 1], ToolResultMessage)
    ]
    return after_results[-1] if after_results else 0
