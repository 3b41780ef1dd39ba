"""A model: where it is served, what it accepts and what it costs."""

from typing import Any, Literal, get_args

from msgspec import field

from omk.system.wire import Record

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh"]
THINKING_LEVELS: tuple[ThinkingLevel, ...] = get_args(ThinkingLevel)


class Price(Record, omit_defaults=False):
    """US dollars per million tokens."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0


class LongPrice(Record):
    """The price of a whole request whose prompt has more than `above` tokens."""

    above: int
    cost: Price


class Model(Record, kw_only=True):
    id: str
    name: str
    api: str
    provider: str
    base_url: str
    reasoning: bool = field(default_factory=bool)
    thinking_level_map: dict[str, str | None] | None = None
    input: list[str] = field(default_factory=lambda: ["text"])
    cost: Price = field(default_factory=Price)
    long_cost: LongPrice | None = None
    price_known: bool = True
    """False when `cost` is zero only because nobody has stated a price."""
    context_window: int
    max_tokens: int
    compat: dict[str, Any] | None = None

    @property
    def ref(self) -> str:
        return f"{self.provider}/{self.id}"

    @property
    def thinking_levels(self) -> list[ThinkingLevel]:
        if not self.reasoning:
            return ["off"]
        mapped = {"xhigh": None, **(self.thinking_level_map or {})}
        return [level for level in THINKING_LEVELS if mapped.get(level, level) is not None]

    def clamp(self, level: ThinkingLevel) -> ThinkingLevel:
        """The nearest level this model has, looking up before down."""
        supported = self.thinking_levels
        above = THINKING_LEVELS[THINKING_LEVELS.index(level) :]
        return next((x for x in above if x in supported), supported[-1] if supported else "off")
