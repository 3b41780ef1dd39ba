"""What a session shares with all of its sub-agents."""

import asyncio
from pathlib import Path

from msgspec import Struct, field

from omk.ai.client import ModelClient
from omk.config.packages.index import PackageIndex
from omk.config.providers import load_models
from omk.config.settings.store import SettingsStore
from omk.runtime.agents.destinations import Destinations
from omk.runtime.audience import Audience
from omk.runtime.conversation import Conversation
from omk.runtime.extensions.flags import Flags
from omk.runtime.extensions.host import ExtensionHost
from omk.runtime.models.health import ProviderContacts
from omk.runtime.models.usage_limits import UsageLimits
from omk.runtime.options import SessionOptions
from omk.runtime.project import Project
from omk.runtime.redaction.secrets import Secrets
from omk.runtime.spending.budget import Budget


class Ending(Struct):
    """How the front end is to end, as commands and extensions have asked."""

    quit: asyncio.Event = field(default_factory=asyncio.Event)
    exit_code: int = 0
    """For print and JSON mode, and `omk wait`. 0 leaves it to omk."""
    answer: str | None = None
    """What print mode writes in place of the model's answer."""
    answer_is_result: bool = False
    """Whether `answer` is what was asked for, although there is an exit code."""
    refusals: list[str] = field(default_factory=list)
    """What was not done because nobody was there to approve it."""
    successor: Path | None = None
    """A session of another checkout, to go on with once this one has quit."""


class Workspace:
    """The project, its settings and extensions, the models and the budget."""

    def __init__(self, options: SessionOptions, audience: Audience, flags: Flags) -> None:
        self.cwd = options.cwd
        self.audience = audience
        self.ending = Ending()
        self.settings = SettingsStore(self.cwd, False, options.settings)
        self.packages = PackageIndex(self.cwd, self.settings, options.resource_options())
        self.models = load_models()
        self.client = ModelClient(self.models, audience.ui)
        # Until trust is settled, the settings that say where sessions are saved are not known.
        self.conversation = Conversation.unsaved(self.cwd)
        """The user's own. Sub-agents are billed to it, and keep their files beside it."""
        self.secrets = Secrets(
            self.cwd,
            lambda: [*self.models.secrets(), *self.packages.secrets()],
            lambda: self.settings.current.secrets.exempt,
            lambda: self.extensions.unreadable_files(),
            lambda: self.settings.current.variables,
        )
        self.conversation.switched.subscribe(self.secrets.forget)
        self.extensions: ExtensionHost = ExtensionHost(
            self.settings, self.packages, self.models, audience, flags, self.secrets.text
        )
        self.project = Project(options, self.settings, self.packages, self.extensions, audience)
        self.budget = Budget(self.settings, audience, self.conversation)
        self.usage_limits = UsageLimits(self.settings, audience, self.budget.time_left)
        self.contacts = ProviderContacts()
        self.destinations = Destinations(self.settings, audience)

    def begin_prompt(self) -> None:
        """Start a new budget, and forget what was settled for the last prompt only."""
        self.ending.exit_code = 0
        self.ending.answer = None
        self.ending.refusals.clear()
        self.budget.renew()
        self.usage_limits.forget()
        self.contacts.in_this_prompt.clear()
        self.destinations.forget_refusals()

    async def close(self) -> None:
        await self.extensions.unload()
        await self.client.aclose()
