"""How providers and models are declared: in models.json, by extensions and in the table."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from omk.ai.model import LongPrice, Price
from omk.system.wire import Record

DIRECT_APIS = ("openai-completions", "anthropic-messages", "openai-responses")
VENDOR_APIS = (
    "google-generative-ai",
    "google-vertex",
    "azure-openai-responses",
    "mistral-conversations",
    "github-copilot",
    "openai-codex-responses",
)
"""Spoken directly too, but each belongs to one vendor."""
LITELLM_APIS = ("litellm", "bedrock-converse-stream")
RESPONSES_APIS = ("openai-responses", "azure-openai-responses", "openai-codex-responses")

_Count = Annotated[int, Meta(gt=0)]
_Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class Rates(Record):
    input: _Dollars | None = None
    output: _Dollars | None = None
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None

    def over(self, price: Price) -> Price:
        """`price` with the rates that are stated here."""
        stated = {name: getattr(self, name) for name in Rates.__struct_fields__}
        return replace(price, **{name: x for name, x in stated.items() if x is not None})


class TierConfig(Rates, kw_only=True):
    input_tokens_above: Annotated[int, Meta(ge=0)]


class PriceConfig(Rates):
    tiers: list[TierConfig] | None = None


class ModelTraits(Record, kw_only=True):
    """What can be said about a model. None leaves a field to the layer below."""

    name: str | None = None
    reasoning: bool | None = None
    thinking_level_map: dict[str, str | None] | None = None
    input: list[Literal["text", "image"]] | None = None
    cost: PriceConfig | None = None
    long_cost: LongPrice | None = None
    context_window: _Count | None = None
    max_tokens: _Count | None = None
    sampling_params: dict[str, Any] | None = None
    sampling_params_by_thinking_level: dict[str, dict[str, Any]] | None = None
    headers: dict[str, str] | None = None
    compat: dict[str, Any] | None = None


class ModelConfig(ModelTraits, kw_only=True):
    id: Annotated[str, Meta(min_length=1)]
    api: str | None = None
    base_url: str | None = None


class ProviderConfig(Record, kw_only=True):
    name: str | None = None
    base_url: str | None = None
    api: str | None = None
    api_key: str | None = None
    auth_header: bool | None = None
    headers: dict[str, str] = {}
    compat: dict[str, Any] = {}
    models: list[ModelConfig] = []
    model_overrides: dict[str, ModelTraits] = {}


class Login(Record):
    """A subscription's tokens, as auth.json holds them."""

    access: str
    refresh: str
    expires: float
    """Milliseconds since 1970."""
    account_id: str | None = None
    enterprise_url: str | None = None

    def __repr__(self) -> str:
        return "Login(...)"


class Family(Record, forbid_unknown_fields=True):
    """Models that a gateway serves differently from the rest, known by how their ids start."""

    prefix: str
    api: str | None = None
    base_url: str | None = None
    compat: dict[str, Any] = {}


class BuiltIn(Record, kw_only=True, forbid_unknown_fields=True):
    """A row of data/providers.json."""

    name: str
    key_variable: str = ""
    login: bool = False
    """It has a device login."""
    local: str = ""
    """For a server that the user runs: how to give its models a larger window."""
    key_header: str | None = None
    """Carries the key as a bearer token, in place of the API's usual header."""
    ambient: list[list[str]] = []
    """Sets of variables, any one of which lets the cloud's own library sign in without a key."""
    api: str
    base_url: str = ""
    base_url_variable: str | None = None
    default_model: str = ""
    catalogue: str | None = None
    """The provider's name in litellm's catalogue."""
    only: str = ""
    """A pattern that the catalogue's ids must match."""
    plan: bool = False
    """A subscription, to which the catalogue's prices do not apply."""
    compat: dict[str, Any] = {}
    families: list[Family] = []
    models: list[ModelConfig] = []
    """For ids that the catalogue lacks."""
