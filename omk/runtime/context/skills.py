"""Finds which skills a conversation uses, and tells extensions when one comes into use."""

import re
from collections.abc import Awaitable, Iterable
from pathlib import Path

from omk.agent.events import Event, MessageEnd, ToolResultEvent
from omk.ai.messages import (
    AssistantMessage,
    CompactionSummaryMessage,
    Message,
    UserMessage,
    text_of,
)
from omk.api.events import BeforeAgentStart, SessionStart, SkillUse
from omk.config import paths
from omk.runtime.conversation import Conversation
from omk.runtime.events import EventBus
from omk.runtime.extensions.toolbox import Toolbox
from omk.runtime.project import Project
from omk.system.patterns import lazy_pattern

INVOKED_SKILL = lazy_pattern(r'<skill name="([^"]*)" location="([^"]*)">.*</skill>\s*', re.DOTALL)


class SkillTracker:
    """The one place that decides whether a skill is in use."""

    def __init__(
        self, project: Project, conversation: Conversation, toolbox: Toolbox, events: EventBus
    ) -> None:
        self._project = project
        self._conversation = conversation
        self._toolbox = toolbox
        self._events = events
        self._announced: set[str] = set()
        self._history_read = False

    def used_in(self, messages: Iterable[Message]) -> dict[str, str]:
        """Files by name, of the skills that the user invoked, the model read or a summary lists."""
        names = {str(skill.path): skill.name for skill in self._project.resources.skills}
        used = {}
        for message in messages:
            if isinstance(message, UserMessage):
                if found := INVOKED_SKILL.match(text_of(message.content)):
                    used[found[1]] = found[2]
            elif isinstance(message, CompactionSummaryMessage):
                for file, name in names.items():
                    if f"\n{name}: {file}\n" in message.summary:
                        used[name] = file
            elif isinstance(message, AssistantMessage):
                used |= {names[x]: x for x in self._markdown_read_by(message) if x in names}
        return used

    def watch(self, event: Event) -> Awaitable[None] | None:
        if isinstance(event, SessionStart):
            self._announced = set()
            self._history_read = False
        elif not self._project.resources.skills:
            return None
        elif isinstance(event, BeforeAgentStart) and not self._history_read:
            self._history_read = True
            return self._announce(self.used_in(self._conversation.tree.context()).values())
        elif isinstance(event, MessageEnd) and isinstance(event.message, UserMessage):
            return self._announce(self.used_in([event.message]).values())
        elif isinstance(event, ToolResultEvent) and event.effects and not event.is_error:
            return self._announce(_normalized(event.effects.reads))
        return None

    def _markdown_read_by(self, reply: AssistantMessage) -> list[str]:
        files = []
        for call in reply.tool_calls:
            # Working out effects looks at the disk, and a long session has thousands of calls.
            if any(isinstance(x, str) and x.endswith(".md") for x in call.arguments.values()):
                files += _normalized(self._toolbox.effects_of(call).reads)
        return files

    async def _announce(self, files: Iterable[str]) -> None:
        new = set(files) - self._announced
        # Only loaded skills: a file that merely looks like one may be an untrusted project's.
        for skill in [x for x in self._project.resources.skills if str(x.path) in new]:
            self._announced.add(str(skill.path))
            variables = self._project.resources.variables(skill, self._conversation.tree.header.id)
            await self._events.emit(SkillUse(skill.name, skill.path, skill.source.scope, variables))


def _normalized(files: Iterable[Path]) -> list[str]:
    return [str(paths.absolute(file)) for file in files]
