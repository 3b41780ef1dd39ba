"""Which model answers, and how hard it thinks."""

from typing import TYPE_CHECKING, Literal

from omk.ai import patterns
from omk.ai.model import Model, ThinkingLevel
from omk.ai.patterns import Selection
from omk.api.events import ModelSelect, ThinkingLevelChanged
from omk.errors import OmkError
from omk.sessions.entries import ModelChange, ThinkingLevelChange

if TYPE_CHECKING:
    from omk.runtime.session import Session

NO_MODEL = (
    "No model is set up. Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or run omk "
    "without arguments to enter a key or a local server's address. `omk demo` needs neither."
)


class Route:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.model: Model | None = None
        self.scope: list[Selection] = []
        """The models that cycling goes through. Empty means all with credentials."""
        self._patterns: list[str] = []
        self._wanted: ThinkingLevel = "off"

    @property
    def thinking(self) -> ThinkingLevel:
        """The wish outlasts a model that cannot grant it."""
        return self.model.clamp(self._wanted) if self.model else "off"

    def require(self) -> Model:
        if self.model is None:
            raise OmkError(NO_MODEL)
        self._require_key(self.model)
        return self.model

    def choose(self, asked: Selection | None, thinking: ThinkingLevel | None) -> None:
        """The choice at start: as asked, else the session's own, else the user's default."""
        tree = self._session.tree
        chosen = asked or self._stored() or self._default()
        self.model = chosen.model if chosen else None
        self._wanted = (
            thinking
            or (chosen.thinking if chosen else None)
            or tree.last_thinking()
            or self._session.settings.current.default_thinking_level
        )

    async def restore(self) -> None:
        """Go back to the model and level of a session that is resumed."""
        stored = self._stored()
        level = self._session.tree.last_thinking()
        await self._change(stored.model if stored else self.model, level, "restore")

    def refresh(self) -> None:
        """Take up what a reload has changed in the models."""
        models = self._session.models
        self.set_scope(self._patterns)
        if self.model:
            self.model = models.find(self.model.provider, self.model.id) or self.model
        else:
            self.choose(None, None)

    def record(self) -> None:
        """Note a change in the session. Done before a request, so that browsing leaves no trace."""
        tree = self._session.tree
        if self.model and tree.last_model() != (self.model.provider, self.model.id):
            tree.append(ModelChange(self.model.provider, self.model.id))
        if tree.last_thinking() != self.thinking:
            tree.append(ThinkingLevelChange(self.thinking))

    def set_scope(self, wanted: list[str]) -> list[str]:
        """Returns warnings."""
        self._patterns = wanted
        self.scope, warnings = patterns.scope(self._session.models, wanted) if wanted else ([], [])
        self._session.panels.refresh()
        return warnings

    async def select(self, model: Model, thinking: ThinkingLevel | None = None) -> None:
        self._require_key(model)
        await self._change(model, thinking, "set")

    async def select_pattern(self, text: str) -> None:
        found = patterns.resolve(self._session.models, text)
        await self.select(found.model, found.thinking)
        if found.warning:
            self._session.ui.notify(found.warning, "warning")

    async def set_thinking(self, level: ThinkingLevel) -> None:
        await self._change(self.model, level, "set")

    async def cycle(self, step: int = 1) -> Model | None:
        """The next model, or None if there is no other."""
        options = self.scope or [Selection(m) for m in self._session.models.available()]
        refs = [option.model.ref for option in options]
        here = refs.index(self.model.ref) if self.model and self.model.ref in refs else None
        if len(options) < (1 if here is None else 2):
            return None
        chosen = options[0 if here is None else (here + step) % len(options)]
        await self._change(chosen.model, chosen.thinking, "cycle")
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
        source: Literal["set", "cycle", "restore"],
    ) -> None:
        session, previous, thinking = self._session, self.model, self.thinking
        self.model, self._wanted = model, level or self._wanted
        if source != "restore":
            self.record()
        if model and model != previous:
            session.compactor.forget()
            await session.events.emit(ModelSelect(model, previous, source))
        if self.thinking != thinking:
            await session.events.emit(ThinkingLevelChanged(self.thinking))

    def _require_key(self, model: Model) -> None:
        if not self._session.models.has_credentials(model):
            raise OmkError(self._session.models.explain_missing_key(model))

    def _stored(self) -> Selection | None:
        last = self._session.tree.last_model()
        return self._usable(*last, "This session's model") if last else None

    def _default(self) -> Selection | None:
        settings, models = self._session.settings.current, self._session.models
        saved = None
        if settings.default_model or settings.default_provider:
            id = settings.default_model or ""
            saved = self._usable(settings.default_provider, id, "Your default model")
        if self.scope:
            return next((s for s in self.scope if saved and s.model == saved.model), self.scope[0])
        model = saved.model if saved else models.default()
        return Selection(model) if model else None

    def _usable(self, provider: str | None, id: str, what: str) -> Selection | None:
        models = self._session.models
        model = models.find(provider, id) if provider else None
        try:
            # A model that the catalogue does not list may have been named by its id.
            model = model or patterns.resolve(models, id, provider).model
            if provider and id and model.id.lower() != id.lower():
                raise OmkError(f"{provider} has no model {id}.")
            self._require_key(model)
        except OmkError as error:
            self._session.ui.notify(f"{what} cannot be used. {error}", "warning")
            return None
        return Selection(model)
