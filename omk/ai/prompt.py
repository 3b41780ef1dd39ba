"""A request made ready for one model: history repaired, thinking level and limits settled."""

import os
import re
from collections.abc import Sequence
from typing import Literal

import msgspec

from omk.ai.compat import Compat
from omk.ai.histories import RepairedHistories, utf8_size
from omk.ai.messages import ModelMessage
from omk.ai.model import Model, ThinkingLevel
from omk.ai.request import Request, ToolSpec
from omk.system import wire

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}
_MIN_BUDGET = 1024  # Anthropic's
_NEAR_WINDOW = 0.9


class Prompt(msgspec.Struct, kw_only=True):
    """A request as a wire format needs it: for one model, with every default decided."""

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
    size: int
    """About how many bytes it holds, and no fewer than its texts have characters."""
    near_window: bool
    """The prompt may be too long for the model."""
    binding_control: bool
    """Ask Claude to drop thinking whose preceding history has changed, instead of refusing it."""

    @property
    def cache_marker(self) -> dict[str, str] | None:
        """The value of Anthropic's `cache_control`."""
        if self.cache == "none":
            return None
        return {"type": "ephemeral", "ttl": "1h"} if self.cache == "long" else {"type": "ephemeral"}


def prepare(request: Request, histories: RepairedHistories | None = None) -> Prompt:
    model = request.model
    compat = msgspec.convert(model.compat or {}, Compat)
    histories = histories or RepairedHistories()
    messages, size = histories.repair(request.messages, model, request.keep_images)
    size += utf8_size(request.system) + len(wire.encode(request.tools))
    level = model.clamp(request.thinking)
    budgets = {**_BUDGETS, **request.thinking_budgets}
    budget = 0 if level == "off" else max(budgets.get(level, budgets["high"]), _MIN_BUDGET)
    wanted = request.max_tokens + budget if request.max_tokens else model.max_tokens
    tokens = size // 3
    # Many servers refuse to reserve more than fits after the prompt. That is overestimated, so a
    # floor keeps a nearly full window from starving the reply.
    floor = max(1024, min(model.context_window // 8, 16384))
    max_tokens = min(wanted, model.max_tokens, max(model.context_window - tokens, floor))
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
        size=size,
        near_window=tokens >= _NEAR_WINDOW * model.context_window,
        binding_control=level != "off" and _has_binding_control(model),
    )


def _has_binding_control(model: Model) -> bool:
    """Claude 5 and later. A gateway that lacks it says so, and is then asked without it."""
    is_new = re.search(r"claude-[a-z]+-[5-9]", model.id) is not None
    return is_new and model.api == "anthropic-messages"
