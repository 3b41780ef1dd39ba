"""Turns the name of a route, or a model pattern, into an ordered chain of models."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from omk.ai.catalogue import patterns
from omk.ai.catalogue.models import ModelRegistry
from omk.ai.catalogue.patterns import ModelSelection
from omk.ai.model import THINKING_LEVELS, ThinkingLevel
from omk.errors import OmkError
from omk.system.wire import decode
from omk.system.wording import closest, did_you_mean

TIERS: dict[str, ThinkingLevel | None] = {"fast": "off", "standard": None, "deep": "high"}
"""The routes that always exist, with the thinking level of each."""
MAX_NESTING = 8


class Chain(NamedTuple):
    """Models in the order in which they are tried."""

    name: str | None
    """None for a model that was chosen by itself."""
    links: list[ModelSelection]


class ChainResolver:
    """The routes of the settings and the tiers, by name."""

    def __init__(
        self,
        models: ModelRegistry,
        routes: Mapping[str, Sequence[str]],
        base: Sequence[ModelSelection],
    ) -> None:
        """`base` is what the user chose. A tier that they have not defined is derived from it."""
        self._models, self._routes, self._base = models, routes, base
        self._found: dict[str, list[ModelSelection]] = {}

    def names(self) -> list[str]:
        return list({**self._routes, **TIERS})

    def name_in(self, text: str) -> tuple[str, ThinkingLevel | None] | None:
        """The route that `text` names, as in `deep` or `main:high`."""
        names = {name.lower(): name for name in self.names()}
        text = text.strip().lower()
        name, _, suffix = text.rpartition(":")
        level = next((level for level in THINKING_LEVELS if level == suffix), None)
        if text in names:
            return names[text], None
        return (names[name], level) if level and name in names else None

    def resolve(self, text: str, provider: str | None = None) -> Chain:
        """A route's name wins over a model pattern. Raises OmkError."""
        if not provider and (named := self.name_in(text)):
            return Chain(named[0], self._links(*named, ()))
        return Chain(None, [patterns.resolve(self._models, text, provider)])

    def route(self, text: str) -> Chain:
        if self.name_in(text):
            return self.resolve(text)
        names = self.names()
        advice = did_you_mean(closest(text, names), f"There are: {', '.join(names)}.")
        raise OmkError(f'There is no route "{text}". {advice}')

    def problems(self) -> list[str]:
        found = []
        for name in self._routes:
            try:
                self._links(name, None, ())
            except OmkError as error:
                found.append(str(error))
        return list(dict.fromkeys(found))

    def _links(
        self, name: str, level: ThinkingLevel | None, inside: tuple[str, ...]
    ) -> list[ModelSelection]:
        if name in inside:
            raise _bad(name, f"names itself ({' → '.join([*inside, name])}). List models instead.")
        if len(inside) == MAX_NESTING:
            raise _bad(inside[0], f"nests routes over {MAX_NESTING} deep. List models instead.")
        if name not in self._found:
            links = self._listed(name, inside) if name in self._routes else self._tier(name)
            unique: dict[str, ModelSelection] = {}
            for link in links:
                unique.setdefault(link.model.ref, link)
            self._found[name] = list(unique.values())
        return [ModelSelection(x.model, level or x.thinking, x.warning) for x in self._found[name]]

    def _listed(self, name: str, inside: tuple[str, ...]) -> list[ModelSelection]:
        if not self._routes[name]:
            raise _bad(name, "is empty. List at least one model, or remove it.")
        links = []
        for entry in self._routes[name]:
            if named := self.name_in(entry):
                links += self._links(*named, (*inside, name))
                continue
            try:
                links.append(link := patterns.resolve(self._models, entry))
            except OmkError as error:
                raise _bad(name, f"cannot be used. {error}") from None
            # A guess would show as a typo only in an outage, when the link is first needed.
            if link.warning and link.model.ref not in (x.model.ref for x in self._base):
                raise _bad(
                    name,
                    f'has the unknown model "{entry}". Correct it, or declare it in models.json.',
                )
        return links

    def _tier(self, name: str) -> list[ModelSelection]:
        """Stays with the providers that the user chose, whatever other keys they have."""
        base = self._base
        if not base:
            raise OmkError(f'The route "{name}" has no model yet. Set one up with `omk login`.')
        suited = []
        for link in base:
            family = tier_families().get(link.model.provider, {}).get(name)
            provider = self._models.provider(link.model.provider)
            if family and provider and (model := provider.newest(family)):
                suited.append(ModelSelection(model, TIERS[name]))
            else:
                suited.append(ModelSelection(link.model, TIERS[name] or link.thinking))
        return suited + [ModelSelection(link.model, TIERS[name] or link.thinking) for link in base]


def _bad(name: str, problem: str) -> OmkError:
    return OmkError(f'The route "{name}" in settings.json {problem}')


@cache
def tier_families() -> dict[str, dict[str, str]]:
    """By provider and tier. The other providers' tiers are the model that the user chose."""
    table: dict[str, dict[str, str]] = decode(Path(__file__).with_name("tiers.json").read_bytes())
    return table
