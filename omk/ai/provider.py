"""One provider's models: the catalogue, then the built-in row, then what the user declared."""

import os
import re
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from omk.ai.catalogue import Catalogue, Entry
from omk.ai.compat import Compat
from omk.ai.declarations import (
    DIRECT_APIS,
    LITELLM_APIS,
    VENDOR_APIS,
    BuiltIn,
    Family,
    ModelConfig,
    ModelTraits,
    PriceConfig,
    ProviderConfig,
)
from omk.ai.model import THINKING_LEVELS, LongPrice, Model
from omk.ai.request import StreamFunction
from omk.ai.tables import load_table
from omk.errors import OmkError

DEFAULT_WINDOW = 128_000
DEFAULT_MAX_TOKENS = 16_384


@cache
def built_in() -> dict[str, BuiltIn]:
    """In the order in which a default model is looked for."""
    return load_table("providers", dict[str, BuiltIn])


class Provider:
    def __init__(
        self,
        id: str,
        config: ProviderConfig,
        catalogue: Catalogue,
        *,
        stream: StreamFunction | None = None,
        only_declared: bool = False,
    ) -> None:
        self.id = id
        self.row = built_in().get(id)
        self.name = config.name or (self.row.name if self.row else id)
        self.config = config
        self.stream = stream
        self.declared = {model.id: model for model in config.models}
        self._catalogue = catalogue
        self._only_declared = only_declared
        self._built: dict[str, Model] = {}
        self.local = bool(self.row and self.row.local and not stream)
        self.served: dict[str, ModelConfig] | None = None
        """What a local server said that it has. None until it has answered."""
        self.unreachable = ""
        """Why it has not."""
        self._learned: dict[str, ModelConfig] = {}

    @property
    def base_url(self) -> str:
        return self._route("")[1]

    @property
    def has_address(self) -> bool:
        """Whether the user has said where this provider is."""
        variable = self.row.base_url_variable if self.row else None
        return bool(self.config.base_url or (variable and os.environ.get(variable)))

    @property
    def window_advice(self) -> str:
        return (self.row.local if self.row else "") or (
            "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH), and state it "
            "as contextWindow in models.json."
        )

    def runs(self, id: str) -> str:
        """The file or repository that omk must start llama-server for; "" if it need not."""
        if not (self.local and self.id == "llama.cpp") or id in (self.served or ()):
            return ""
        if id in self.declared and (self.has_address or self.declared[id].base_url):
            return ""
        if id.lower().endswith(".gguf"):
            path = os.path.abspath(os.path.expanduser(id))  # noqa: PTH100, PTH111 (keeps links)
            return path if "/" in id or os.path.isfile(path) else ""  # noqa: PTH113 (never raises)
        return id if re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", id) else ""

    def stated_window(self, id: str) -> int | None:
        layers = self.config.model_overrides.get(id), self.declared.get(id)
        return next((x.context_window for x in layers if x and x.context_window), None)

    def list_served(self, models: list[ModelConfig]) -> None:
        self.served, self.unreachable = {model.id: model for model in models}, ""
        for model in models:
            self.learn(model.id, model)

    def learn(self, id: str, said: ModelConfig) -> None:
        """Take a server's word on a model. A Model that was handed out changes in place."""
        self._learned[id] = said
        if model := self._built.get(id):
            for field, value in asdict(self._build(id, said)).items():
                setattr(model, field, value)

    def learn_window(self, id: str, window: int) -> None:
        self.learn(id, replace(self._learned.get(id) or ModelConfig(id=id), context_window=window))

    def inherit(self, old: "Provider") -> None:
        """Keep what was learned of a server that is still the same one."""
        if self.local and self.base_url == old.base_url:
            self.served, self._learned = old.served, old._learned
            # A running server reports to this provider from now on.
            self._built = old._built
            for id in self._built:
                self.learn(id, self._learned.get(id) or ModelConfig(id=id))

    def models(self) -> list[Model]:
        """Without those past their retirement date, which can still be found by id."""
        current = (id for id, x in self._listed.items() if not (isinstance(x, Entry) and x.retired))
        ids = dict.fromkeys((*self.declared, *current, *(self.served or ()), *self._learned))
        return [model for id in ids if (model := self.find(id))]

    def find(self, id: str) -> Model | None:
        if id not in self._built:
            if id in self.declared:
                self._built[id] = self._build(id, self._background(self.declared[id]))
            elif listed := self._learned.get(id) or self._listed.get(id):
                self._built[id] = self._build(id, listed)
        return self._built.get(id)

    def default(self) -> Model | None:
        id = self.row.default_model if self.row else ""
        for _ in range(8):  # a default outlives its model
            if isinstance(entry := self._listed.get(id), Entry) and entry.retired:
                heir = entry.successor.partition("/")[2]
                id = heir if heir in self._listed else entry.successor
        return self.find(id) or next(iter(self.models()), None)

    def unlisted(self, id: str) -> Model | None:
        """A model that nobody has described, taken to be like the default but for its price."""
        if self.local:
            return self._unlisted_local(id)
        like = self.default()
        if not like:
            return None
        traits = ModelTraits(
            reasoning=like.reasoning,
            thinking_level_map=like.thinking_level_map,
            input=["text", "image"] if "image" in like.input else ["text"],
            context_window=like.context_window,
            max_tokens=like.max_tokens,
            compat=like.compat,
        )
        model = self._build(id, traits)
        return model if self.row else replace(model, api=like.api, base_url=like.base_url)

    def headers(self, id: str) -> dict[str, str]:
        """Unresolved, with names in lower case."""
        layers = (self.config, self.declared.get(id), self.config.model_overrides.get(id))
        return {
            name.lower(): value
            for layer in layers
            if layer
            for name, value in (layer.headers or {}).items()
        }

    def check(self) -> None:
        """Raise OmkError if a declared model could never be reached."""
        known = (*DIRECT_APIS, *VENDOR_APIS, *LITELLM_APIS)
        where = f'Provider "{self.id}"'
        if not self.row and not self.declared:
            raise OmkError(f'{where} is not built in, so it needs "models": [{{"id": "..."}}].')
        for id in self.declared or ("",):
            api, base_url, _ = self._route(id)
            if not self.stream and api not in known:
                problem = f'has the unknown api "{api}"' if api else 'needs an "api"'
                raise OmkError(f"{where} {problem}. Use one of: {', '.join(known)}.")
            if not self.stream and api in DIRECT_APIS and not base_url:
                raise OmkError(f'{where} needs a "baseUrl", such as "http://localhost:8080/v1".')
            if base_url and not base_url.lower().startswith(("http://", "https://", "$")):
                raise OmkError(f'{where} needs a "baseUrl" that starts with http:// or https://.')
        traits = [*self.config.models, *self.config.model_overrides.values()]
        for compat in filter(None, (self.config.compat, *(x.compat for x in traits))):
            try:
                msgspec.convert(compat, Compat)
            except msgspec.ValidationError as error:
                raise OmkError(f'{where} has a wrong "compat": {error}.') from None
        for level in (level for x in traits for level in x.thinking_level_map or ()):
            if level not in THINKING_LEVELS:
                levels = ", ".join(THINKING_LEVELS)
                raise OmkError(f'{where} maps the unknown level "{level}". Use: {levels}.')

    def _unlisted_local(self, id: str) -> Model:
        if source := self.runs(id):
            if source.startswith("/") and not Path(source).is_file():
                raise OmkError(f"There is no file {source}. Check the path after llama.cpp/.")
            id = source
        elif self.served is not None:
            has = f"It has: {', '.join(self.served)}." if self.served else "It has none yet."
            raise OmkError(f'{self.name} has no model "{id}". {has}')
        return self._built.setdefault(id, self._build(id, self._learned.get(id)))

    @cached_property
    def _listed(self) -> dict[str, ModelConfig]:
        row = self.row
        if not row or self._only_declared:
            return {}
        listed = {model.id: model for model in row.models}
        if row.catalogue:
            prefix = row.catalogue.partition("-")[0] + "/"
            for entry in self._catalogue.group(row.catalogue):
                id = entry.id.removeprefix(prefix)
                if entry.alias or not re.search(row.only, id):
                    continue
                if entry.context_window or id not in listed:
                    listed[id] = replace(entry, cost=None) if row.plan else entry
        return listed

    def _background(self, declared: ModelConfig) -> ModelTraits | None:
        """What the catalogue knows about a model whose declaration leaves something out."""
        if self.local:
            return self._learned.get(declared.id)
        if declared.context_window and declared.max_tokens and declared.cost:
            return None
        if self._route(declared.id)[0] == "litellm":
            return self._catalogue.find(declared.id)
        return self._listed.get(declared.id)

    def _route(self, id: str) -> tuple[str, str, dict[str, Any]]:
        """The API, base URL and built-in compat flags of a model."""
        own = self.declared.get(id) or ModelConfig(id=id)
        api, base_url = own.api or self.config.api, own.base_url or self.config.base_url
        # A server that is declared under another name still has its quirks.
        row = self.row or _row_at(base_url or "")
        if not row:
            return api or ("custom" if self.stream else ""), base_url or "", {}
        family = next((x for x in row.families if id.startswith(x.prefix)), Family(""))
        named = os.environ.get(row.base_url_variable) if row.base_url_variable else None
        if named and row.local:
            from omk.ai.probe import tidy_address

            named = tidy_address(named, int(row.base_url.split("/")[2].partition(":")[2]))
        return (
            api or family.api or row.api,
            base_url or named or family.base_url or row.base_url,
            row.compat | family.compat,
        )

    def _build(self, id: str, background: ModelTraits | None) -> Model:
        api, base_url, compat = self._route(id)
        model = Model(
            id=id,
            name=id,
            api=api,
            provider=self.id,
            base_url=base_url,
            price_known=False,
            context_window=DEFAULT_WINDOW,
            max_tokens=DEFAULT_MAX_TOKENS,
        )
        free = PriceConfig() if self.local else None
        shared = ModelTraits(compat=compat | self.config.compat, cost=free)
        for layer in (
            background,
            shared,
            self.declared.get(id),
            self.config.model_overrides.get(id),
        ):
            if layer:
                _apply(layer, model)
        return model


def _row_at(base_url: str) -> BuiltIn | None:
    host = base_url.split("/")[2:3]
    rows = (row for row in built_in().values() if not row.local)
    return next((row for row in rows if host and row.base_url.split("/")[2:3] == host), None)


def _apply(traits: ModelTraits, model: Model) -> None:
    for field in ("name", "reasoning", "input", "context_window", "max_tokens"):
        if (value := getattr(traits, field)) is not None:
            setattr(model, field, value)
    if traits.cost:
        model.cost = traits.cost.over(model.cost)
        model.price_known = True
        tiers = sorted(traits.cost.tiers or (), key=lambda tier: tier.input_tokens_above)
        model.price_tiers = [LongPrice(x.input_tokens_above, x.over(model.cost)) for x in tiers]
    if traits.long_cost:
        model.price_tiers = [traits.long_cost]
    model.long_cost = next(iter(model.price_tiers), None)
    if traits.sampling_params:
        model.sampling_params = (model.sampling_params or {}) | traits.sampling_params
    for level, params in (traits.sampling_params_by_thinking_level or {}).items():
        known = model.sampling_params_by_thinking_level or {}
        model.sampling_params_by_thinking_level = known | {level: known.get(level, {}) | params}
    if traits.compat:
        model.compat = (model.compat or {}) | traits.compat
    if traits.thinking_level_map:
        model.thinking_level_map = (model.thinking_level_map or {}) | traits.thinking_level_map
