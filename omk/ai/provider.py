"""One provider's models: the catalogue, then the built-in row, then what the user declared."""

import os
import re
from functools import cache, cached_property
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from omk.ai.catalogue import Catalogue, Entry
from omk.ai.compat import Compat
from omk.ai.declarations import (
    DIRECT_APIS,
    LITELLM_APIS,
    BuiltIn,
    Family,
    ModelConfig,
    ModelTraits,
    ProviderConfig,
)
from omk.ai.model import THINKING_LEVELS, Model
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

    def models(self) -> list[Model]:
        """Without those past their retirement date, which can still be found by id."""
        current = (id for id, x in self._listed.items() if not (isinstance(x, Entry) and x.retired))
        ids = dict.fromkeys((*self.declared, *current))
        return [model for id in ids if (model := self.find(id))]

    def find(self, id: str) -> Model | None:
        if id not in self._built:
            if id in self.declared:
                self._built[id] = self._build(id, self._background(self.declared[id]))
            elif id in self._listed:
                self._built[id] = self._build(id, self._listed[id])
        return self._built.get(id)

    def default(self) -> Model | None:
        named = self.find(self.row.default_model) if self.row else None
        return named or next(iter(self.models()), None)

    def unlisted(self, id: str) -> Model | None:
        """A model that nobody has described, taken to be like the default but for its price."""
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
        known = (*DIRECT_APIS, *LITELLM_APIS)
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
            if level not in (*THINKING_LEVELS, "max"):  # other harnesses have "max"
                levels = ", ".join(THINKING_LEVELS)
                raise OmkError(f'{where} maps the unknown level "{level}". Use: {levels}.')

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
                    listed[id] = replace(entry, cost=None, long_cost=None) if row.plan else entry
        return listed

    def _background(self, declared: ModelConfig) -> ModelTraits | None:
        """What the catalogue knows about a model whose declaration leaves something out."""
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
        shared = ModelTraits(compat=compat | self.config.compat)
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
    rows = built_in().values()
    return next((row for row in rows if host and row.base_url.split("/")[2:3] == host), None)


def _apply(traits: ModelTraits, model: Model) -> None:
    for field in ("name", "reasoning", "input", "context_window", "max_tokens"):
        if (value := getattr(traits, field)) is not None:
            setattr(model, field, value)
    if traits.cost:
        stated = {name: value for name, value in asdict(traits.cost).items() if value is not None}
        model.cost, model.long_cost, model.price_known = replace(model.cost, **stated), None, True
    model.long_cost = traits.long_cost or model.long_cost
    if traits.compat:
        model.compat = (model.compat or {}) | traits.compat
    if traits.thinking_level_map:
        model.thinking_level_map = (model.thinking_level_map or {}) | traits.thinking_level_map
