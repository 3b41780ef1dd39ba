"""Which chain of models answers, which of them does so now, and how hard it thinks."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec

from omk.ai.catalogue import patterns
from omk.ai.catalogue.models import ModelRegistry
from omk.ai.catalogue.patterns import ModelSelection
from omk.ai.model import Model, ThinkingLevel
from omk.api.events import ModelSelect, RouteSwitch, ThinkingLevelChanged
from omk.api.ui import UI
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.runtime.conversation import Conversation
from omk.runtime.events import EventBus
from omk.runtime.models.chains import TIERS, Chain, ChainResolver
from omk.runtime.models.defaults import default_chain, saved_model
from omk.runtime.models.health import health_of
from omk.runtime.spending.billing import OUTSIDE_API
from omk.sessions.entries import CustomEntry, ModelChange, ThinkingLevelChange
from omk.system.notifier import Notifier

NO_MODEL = (
    "No model is set up. Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or run omk "
    "without arguments to enter a key or a local server's address. `omk demo` needs neither."
)
COOLED_DOWN = "cooled down"
_CHOSEN = "omk.route"
_SWITCHED = "omk.switch"
_Source = Literal["set", "cycle", "restore", "route"]


class Route:
    """A session's choice of models, and the one among them that answers now."""

    def __init__(
        self,
        models: ModelRegistry,
        settings: SettingsStore,
        conversation: Conversation,
        events: EventBus,
        ui: UI,
        top: "Route | None",
        *,
        needs_keys: bool = True,
    ) -> None:
        self._needs_keys = needs_keys
        self._models = models
        self._settings = settings
        self._conversation = conversation
        self._events = events
        self._ui = ui
        self._top = top or self
        """The user's own, from which the tiers are derived."""
        self.changed = Notifier[()]()
        """The chain or the scope has changed. A new model is announced by an event."""
        self.chain = Chain(None, [])
        self.model: Model | None = None
        self.scope: list[ModelSelection] = []
        """The models that cycling goes through. Empty means all with credentials."""
        self.requested_thinking: ThinkingLevel = "off"
        self._patterns: list[str] = []
        self._base: list[ModelSelection] = []
        self._no_model = NO_MODEL

    @property
    def thinking(self) -> ThinkingLevel:
        """The requested level is kept, even while the current model does not support it."""
        return self.model.clamp(self.requested_thinking) if self.model else "off"

    @property
    def problem(self) -> str | None:
        """Why no request can be made. omk never turns to another provider by itself."""
        if self.model is None:
            return self._no_model
        if self.model.api == OUTSIDE_API or not self._needs_keys:
            return None
        return self._models.explain_missing_key(self.model) or None

    @property
    def is_unset(self) -> bool:
        """Whether the user has yet to choose or add any model."""
        return self.problem == NO_MODEL

    def has_credentials(self, model: Model) -> bool:
        return not self._needs_keys or self._models.has_credentials(model)

    def chains(self) -> ChainResolver:
        base = self._top._base
        with suppress(OmkError):
            base = base or self._top._default().links
        return ChainResolver(self._models, self._settings.current.routes, base)

    async def find(self, text: str, provider: str | None = None) -> Chain:
        """A route or a model, by what `--model` takes."""
        chains = self.chains() if self._settings.current.routes or _is_tier(text) else None
        if chains and not provider and chains.name_in(text):
            return chains.resolve(text)
        return Chain(None, [await patterns.look_up(self._models, text, provider)])

    def is_derived(self, name: str | None) -> bool:
        """Whether it names a tier that the user has not defined."""
        return name in TIERS and name not in self._settings.current.routes

    def tier_of_session(self, text: str) -> Chain:
        """A derived tier, which stays with the providers of a resumed session."""
        if stored := self._stored():
            self._adopt(stored)
        return self.chains().route(text)

    def require(self) -> Model:
        if self.problem or self.model is None:
            raise OmkError(self.problem)
        return self.model

    def choose(self, asked: Chain | None, thinking: ThinkingLevel | None) -> None:
        """The choice at start: as asked, else the session's own, else the user's default."""
        stored = None if asked else self._or_no_model(self._stored)
        chain = asked or stored or self._or_no_model(self._default)
        assert chain is not None
        last = self._conversation.tree.last_thinking()
        if thinking:
            chain = Chain(
                chain.name, [ModelSelection(link.model, thinking) for link in chain.links]
            )
        self.begin(chain, last or self._settings.current.default_thinking_level)
        self.requested_thinking = thinking or (last if stored else None) or self.requested_thinking

    def begin(self, chain: Chain, level: ThinkingLevel) -> None:
        """Start on a chain, without an event."""
        first = self._adopt(chain)
        self.model = first.model if first else None
        self.requested_thinking = (first.thinking if first else None) or level

    async def restore(self) -> None:
        """Go back to the route and level of a session that is resumed."""
        first = self._adopt(self._or_no_model(self._stored) or self.chain)
        level = self._conversation.tree.last_thinking()
        await self._change(first.model if first else None, level, "restore")

    def refresh(self) -> None:
        """Take up what a reload has changed in the models and routes."""
        models = self._models
        self.set_scope(self._patterns)
        if self.model is None:
            self.choose(None, None)
            return
        self.model = models.find(self.model.provider, self.model.id) or self.model
        chain = self._named(self.chain.name, "The route") or Chain(
            None, [ModelSelection(self.model)]
        )
        if self.model.ref in (link.model.ref for link in chain.links):
            self._adopt(chain)
        else:
            self.begin(chain, self.requested_thinking)

    def record(self) -> None:
        """Note a change in the session. Done before a request, so that browsing leaves no trace."""
        tree = self._conversation.tree
        if self.chain.name != self._stored_name():
            tree.append(CustomEntry(_CHOSEN, self.chain.name))
        if self.model and tree.last_model() != (self.model.provider, self.model.id):
            tree.append(ModelChange(self.model.provider, self.model.id))
        if tree.last_thinking() != self.thinking:
            tree.append(ThinkingLevelChange(self.thinking))

    async def follow(self, link: ModelSelection) -> bool:
        """Move along the chain, and say why. False if `link` is the model in use."""
        left, name = self.model, self.chain.name
        if left is None or name is None or link.model.ref == left.ref:
            return False
        health = health_of(left)
        refs = [each.model.ref for each in self.chain.links]
        back = refs.index(link.model.ref) < refs.index(left.ref) and not health.cooling
        reason = COOLED_DOWN if back else health.reason or "no credentials"
        switch = RouteSwitch(name, left.ref, link.model.ref, reason)
        self._conversation.tree.append(CustomEntry(_SWITCHED, msgspec.to_builtins(switch)))
        await self._events.emit(switch)
        await self._change(link.model, link.thinking, "route")
        return True

    def set_scope(self, wanted: list[str]) -> list[str]:
        """Returns warnings."""
        self._patterns = wanted
        self.scope, warnings = patterns.scope(self._models, wanted) if wanted else ([], [])
        self.changed.notify()
        return warnings

    async def select(self, model: Model, thinking: ThinkingLevel | None = None) -> None:
        await self.select_chain(Chain(None, [ModelSelection(model, thinking)]))

    async def select_pattern(self, text: str) -> None:
        await self.select_chain(await self.find(text))

    def require_first(self, chain: Chain) -> Model:
        """The model that `chain` would ask first. Raises OmkError if none has credentials."""
        model = self._first(chain).model
        if problem := self._models.explain_missing_key(model):
            raise OmkError(problem)
        return model

    async def select_chain(self, chain: Chain, source: _Source = "set") -> None:
        self.require_first(chain)
        first = self._adopt(chain)
        assert first is not None
        await self._change(first.model, first.thinking, source)
        self.changed.notify()
        if first.warning:
            self._ui.notify(first.warning, "warning")

    async def set_thinking(self, level: ThinkingLevel) -> None:
        await self._change(self.model, level, "set")

    async def cycle(self, step: int = 1) -> Model | None:
        """The next model, or None if there is no other."""
        options = self.scope or [ModelSelection(m) for m in self._models.available()]
        refs = [option.model.ref for option in options]
        here = refs.index(self.model.ref) if self.model and self.model.ref in refs else None
        if len(options) < (1 if here is None else 2):
            return None
        chosen = options[0 if here is None else (here + step) % len(options)]
        await self.select_chain(
            Chain(None, [ModelSelection(chosen.model, chosen.thinking)]), "cycle"
        )
        return chosen.model

    async def cycle_thinking(self) -> ThinkingLevel | None:
        """The next level, or None if the model cannot think."""
        levels = self.model.thinking_levels if self.model else []
        if len(levels) < 2:
            return None
        await self.set_thinking(levels[(levels.index(self.thinking) + 1) % len(levels)])
        return self.thinking

    async def _change(
        self,
        model: Model | None,
        level: ThinkingLevel | None,
        source: _Source,
    ) -> None:
        previous, thinking = self.model, self.thinking
        self.model, self.requested_thinking = model, level or self.requested_thinking
        if source != "restore":
            self.record()
        if model and model != previous:
            await self._events.emit(ModelSelect(model, previous, source))
        if self.thinking != thinking:
            await self._events.emit(ThinkingLevelChanged(self.thinking))

    def _first(self, chain: Chain) -> ModelSelection:
        keyed = (link for link in chain.links if self.has_credentials(link.model))
        return next(keyed, chain.links[0])

    def _adopt(self, chain: Chain) -> ModelSelection | None:
        self.chain = chain
        if not self.is_derived(chain.name):
            self._base = chain.links
        return self._first(chain) if chain.links else None

    def _stored_name(self) -> str | None:
        for entry in reversed(self._conversation.tree.branch()):
            if isinstance(entry, CustomEntry) and entry.custom_type == _CHOSEN:
                return entry.data if isinstance(entry.data, str) else None
        return None

    def _or_no_model(self, find: Callable[[], Chain | None]) -> Chain | None:
        try:
            return find()
        except OmkError as error:
            self._no_model = str(error)
            return Chain(None, [])

    def _stored(self) -> Chain | None:
        last, name = self._conversation.tree.last_model(), self._stored_name()
        derived = self.is_derived(name)
        if not derived and (chain := self._named(name, "This session's route")):
            return chain
        if last is None:
            return None
        model = saved_model(self._models, *last, "This session's model")
        if derived:  # from the session's own provider, not from today's default
            self._base = [model]
            return self._named(name, "This session's route") or Chain(None, [model])
        return Chain(None, [model])

    def _named(self, name: str | None, what: str) -> Chain | None:
        try:
            return self.chains().route(name) if name else None
        except OmkError as error:
            self._ui.notify(f"{what} cannot be used. {error}", "warning")
            return None

    def _default(self) -> Chain:
        return default_chain(self._settings.current, self._models, self.scope, self._patterns)


def _is_tier(text: str) -> bool:
    return text.strip().lower().partition(":")[0] in TIERS
