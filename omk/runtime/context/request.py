"""Puts the request for a conversation's next turn together."""

import copy
from collections.abc import Sequence
from typing import Any

from omk.agent.queues import QueuedMessage
from omk.ai.messages import AssistantMessage, Image, Message, ToolCall, text_of
from omk.ai.model import Model
from omk.ai.request import Request, ToolSpec
from omk.api.events import (
    AfterProviderResponse,
    BeforeAgentStart,
    BeforeProviderRequest,
    ContextEvent,
)
from omk.api.ui import UI
from omk.config.settings.store import SettingsStore
from omk.runtime.context.prompt import PromptBuilder
from omk.runtime.conversation import Conversation
from omk.runtime.events import EventBus
from omk.runtime.extensions.toolbox import Toolbox
from omk.runtime.models.route import Route


class RequestBuilder:
    """The source of a session's requests, which extensions' handlers may change on the way."""

    def __init__(
        self,
        conversation: Conversation,
        route: Route,
        prompts: PromptBuilder,
        toolbox: Toolbox,
        settings: SettingsStore,
        events: EventBus,
        ui: UI,
    ) -> None:
        self._conversation = conversation
        self._route = route
        self._prompts = prompts
        self._toolbox = toolbox
        self._settings = settings
        self._events = events
        self._ui = ui
        self._replaced_system: str | None = None
        """The system prompt that an extension has given for this run."""
        self._max_images: int | None = None
        conversation.switched.subscribe(self._allow_all_images)

    async def begin_run(self, prompts: Sequence[QueuedMessage]) -> list[QueuedMessage]:
        """Announce a run to extensions. Returns the prompts, with the messages that they add."""
        await self._prompts.note_environment()
        content = prompts[0].content if prompts else ""
        images = [block for block in content if isinstance(block, Image)]
        system = self._prompts.build().text
        event = BeforeAgentStart(text_of(content), images, system)
        await self._events.emit(event)
        self._replaced_system = None if event.system_prompt == system else event.system_prompt
        return [*prompts, *event.messages]

    async def build(self, model: Model) -> Request:
        settings, tree = self._settings.current, self._conversation.tree
        messages = tree.context()
        if self._events.is_handled(ContextEvent):
            event = ContextEvent([_as_sent(message) for message in copy.deepcopy(messages)])
            given = {id(message): message for message in event.messages}
            await self._events.emit(event)
            # A handler may reuse and change a message of its own, but what was sent is remembered.
            messages = [given.get(id(x)) or copy.deepcopy(x) for x in event.messages]
        system = self._replaced_system
        return Request(
            model=model,
            system=self._prompts.build().text if system is None else system,
            messages=messages,
            tools=[ToolSpec(t.name, t.description, t.parameters) for t in self._toolbox.listed()],
            thinking=model.clamp(self._route.thinking),
            thinking_budgets=dict(settings.thinking_budgets.items()),
            session_id=tree.header.id,
            idle_timeout=settings.idle_timeout,
            keep_images=0 if settings.images.block_images else self._max_images,
            on_payload=self._on_payload if self._events.is_handled(BeforeProviderRequest) else None,
            on_response=self._on_response,
        )

    def send_fewer_images(self) -> bool:
        """Halve the number of images in requests. False if they hold none."""
        count = sum(map(_count_images, self._conversation.tree.context()))
        sent = count if self._max_images is None else min(count, self._max_images)
        if not sent or self._settings.current.images.block_images:
            return False
        self._max_images = sent // 2
        self._ui.notify(
            f"The request was too large for the server, so only the newest {sent // 2} of "
            f"{count} images are sent from now on.",
            "warning",
        )
        return True

    def _allow_all_images(self) -> None:
        self._max_images = None

    async def _on_payload(self, payload: dict[str, Any]) -> dict[str, Any]:
        event = BeforeProviderRequest(copy.deepcopy(payload))
        await self._events.emit(event)
        return event.payload

    async def _on_response(self, status: int, headers: dict[str, str]) -> None:
        await self._events.emit(AfterProviderResponse(status, headers))


def _count_images(message: Message) -> int:
    content = getattr(message, "content", "")
    if isinstance(content, str):
        return 0
    return sum(isinstance(block, Image) for block in content)


def _as_sent(message: Message) -> Message:
    """With one spelling of each call, so that what a handler changes is what goes out."""
    if isinstance(message, AssistantMessage):
        message.content = [x.as_sent() if isinstance(x, ToolCall) else x for x in message.content]
    return message
