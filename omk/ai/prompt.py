"""A request made ready for one model: history repaired, thinking level and limits settled."""

import os
from collections.abc import Sequence
from typing import Literal

import msgspec

from omk.ai.compat import Compat
from omk.ai.messages import Image, ModelMessage, Text, Thinking
from omk.ai.model import Model, ThinkingLevel
from omk.ai.repair import repair
from omk.ai.request import Request, ToolSpec
from omk.system import wire

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}
_MIN_BUDGET = 1024  # Anthropic's


class Prompt(msgspec.Struct, kw_only=True):
    model: Model
    compat: Compat
    system: str
    messages: list[ModelMessage]
    tools: Sequence[ToolSpec]
    thinking: ThinkingLevel
    effort: str | None
    """The provider's word for `thinking`; None if it is off and the provider has no word."""
    budget: int
    """Tokens for thinking, for APIs that take a number. 0 if it is off or there is no room."""
    max_tokens: int
    session_id: str | None
    cache: Literal["none", "short", "long"]

    @property
    def cache_marker(self) -> dict[str, str] | None:
        """The value of Anthropic's `cache_control`."""
        if self.cache == "none":
            return None
        return {"type": "ephemeral", "ttl": "1h"} if self.cache == "long" else {"type": "ephemeral"}


def prepare(request: Request) -> Prompt:
    model = request.model
    compat = msgspec.convert(model.compat or {}, Compat)
    messages = repair(request.messages, model, request.keep_images)
    level = model.clamp(request.thinking)
    budgets = {**_BUDGETS, **request.thinking_budgets}
    budget = 0 if level == "off" else max(budgets.get(level, budgets["high"]), _MIN_BUDGET)
    wanted = request.max_tokens + budget if request.max_tokens else model.max_tokens
    max_tokens = min(wanted, model.max_tokens, _room(request, messages))
    budget = min(budget, max(max_tokens - _MIN_BUDGET, 0))
    long = compat.supports_long_cache_retention and (
        os.environ.get("OMK_CACHE_RETENTION", "").lower() == "long"
    )
    return Prompt(
        model=model,
        compat=compat,
        system=request.system if request.system.strip() else "",
        messages=messages,
        tools=request.tools,
        thinking=level,
        effort=(model.thinking_level_map or {}).get(level, None if level == "off" else level),
        budget=budget if budget >= _MIN_BUDGET else 0,
        max_tokens=max_tokens,
        session_id=request.session_id if request.cache else None,
        cache="none" if not request.cache else "long" if long else "short",
    )


def _room(request: Request, messages: list[ModelMessage]) -> int:
    """Tokens that surely fit after the prompt: many servers refuse to reserve more than that.

    The prompt is overestimated, so a floor keeps a nearly full window from starving the reply.
    """
    window = request.model.context_window
    floor = max(1024, min(window // 8, 16384))
    size = len(request.system) + len(wire.encode(request.tools))
    for message in messages:
        for block in message.content:
            if isinstance(block, Text):
                size += len(block.text)
            elif isinstance(block, Thinking):
                size += len(block.thinking)
            elif isinstance(block, Image):
                size += 6000
            else:
                size += len(wire.encode(block))
        if size // 3 > window - floor:
            return floor
    return window - size // 3
