"""Replies that end a turn without being an answer. The model is told, and then the run fails."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from omk.agent.normalize.text_calls import has_text_call
from omk.ai.messages import AssistantMessage, CustomMessage, Message, Thinking, text_of
from omk.ai.request import ProviderError
from omk.errors import ModelFault
from omk.runtime.context.prompt import prompt_text

NUDGE = "omk.nudge"


class Defect(NamedTuple):
    """One way in which a reply is unfinished, and what is said about it."""

    nudge: str
    """The name of the prompt that tells the model."""
    max_nudges: int
    failure: str
    """Follows the model's name."""


_MISPLACED_CALL = Defect(
    "misplaced_call",
    2,
    "keeps writing its tool calls inside its reasoning, where they cannot run. Try --thinking "
    "off, another model, or the server's tool-call parser.",
)
_TEXT_CALL = Defect(
    "text_call",
    2,
    "keeps writing its tool calls as text, which omk never runs. Switch on the server's tool-call "
    "parser (--jinja for llama.cpp, --tool-call-parser for vLLM), or choose another model.",
)
_CUT_ANSWER = Defect(
    "cut_answer",
    1,
    "was cut off at its output limit again, so the answer is incomplete. Ask for less at a time, "
    "or raise the model's maxTokens in models.json.",
)
_CUT_THINKING = Defect(
    "cut_thinking",
    1,
    "reached its output limit again before it began to answer. Lower --thinking, or raise the "
    "model's maxTokens in models.json.",
)
_EMPTY = Defect("empty_reply", 1, "gave an empty reply again. Try again, or choose another model.")


class Nudges:
    """The count of unfinished replies in a row."""

    def __init__(self) -> None:
        self._count = 0

    def check(self, reply: AssistantMessage, tools: Collection[str]) -> None:
        """Raise ProviderError if the model has had its chances."""
        defect = defect_of(reply, tools)
        if defect is None:
            self._count = 0
        elif self._count >= defect.max_nudges:
            failure = f"{reply.provider}/{reply.model} {defect.failure}"
            raise ProviderError("invalid", failure) from ModelFault(failure)

    def after(self, reply: AssistantMessage, tools: Collection[str]) -> CustomMessage | None:
        """What to tell the model, if this reply must not end the run."""
        defect = defect_of(reply, tools)
        if defect is None:
            return None
        self._count += 1
        return CustomMessage(NUDGE, prompt_text(defect.nudge))


def defect_of(reply: AssistantMessage, tools: Collection[str] = ()) -> Defect | None:
    if reply.tool_calls:
        return None
    has_text = bool(text_of(reply.content).strip())
    if reply.stop_reason == "length":
        return _CUT_ANSWER if has_text else _CUT_THINKING
    if has_text:
        return _TEXT_CALL if has_text_call(text_of(reply.content), tools) else None
    if any(isinstance(x, Thinking) and has_text_call(x.thinking, tools) for x in reply.content):
        return _MISPLACED_CALL
    return _EMPTY


def last_answer(messages: Sequence[Message]) -> str:
    """The text of the last reply, after that of the cut-off replies which it continues."""
    pieces: list[str] = []
    nudged = False
    for message in reversed(messages):
        if isinstance(message, CustomMessage):
            nudged |= message.custom_type == NUDGE
        elif not isinstance(message, AssistantMessage):
            if pieces:
                break
        elif not pieces:
            if message.content or not message.failed:
                pieces, nudged = [text_of(message.content)], False
        elif not message.failed:
            if not (nudged and defect_of(message) is _CUT_ANSWER):
                break
            pieces.append(text_of(message.content))
            nudged = False
    return "".join(reversed(pieces))
