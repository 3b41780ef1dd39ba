"""Delivers events: first to extensions, which may change or decide them, then to subscribers."""

import asyncio
import copy
import inspect
from collections import deque
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

import msgspec

from omk.agent.abort import Aborted, AbortSignal
from omk.agent.events import Block, Decision, Event, MessageEnd, MessageStart
from omk.ai.messages import Message
from omk.api.context import Context
from omk.api.events import Handled
from omk.errors import Stopped
from omk.runtime.crash import write_crash_log
from omk.runtime.extensions.host import ExtensionHost, LoadedExtension
from omk.runtime.redaction.secrets import Secrets

Listener = Callable[[Event], Awaitable[None] | None]
_GUARDED = ("tool_call", "tool_check", "shell_start", "user_bash")


class EventBus:
    """One session's events. Each passes the redactor, then handlers, then subscribers."""

    def __init__(
        self,
        extensions: ExtensionHost,
        secrets: Secrets,
        abort: AbortSignal,
        ctx: Context,
        *,
        is_sub_agent: bool,
    ) -> None:
        self.is_sub_agent = is_sub_agent
        self._extensions = extensions
        self._secrets = secrets
        self._abort = abort
        self._ctx = ctx
        self._listeners: tuple[Listener, ...] = ()
        self._posted: deque[Event] = deque()
        self._flushes: set[asyncio.Task[None]] = set()

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        def unsubscribe() -> None:
            self._listeners = tuple(other for other in self._listeners if other is not listener)

        self._listeners += (listener,)
        return unsubscribe

    def post(self, event: Event) -> None:
        """For code that cannot wait. The event still comes before any that is emitted later."""
        self._posted.append(event)
        task = asyncio.create_task(self.flush())
        self._flushes.add(task)
        task.add_done_callback(self._flushes.discard)

    async def flush(self) -> None:
        while self._posted:
            await self._deliver(self._posted.popleft())

    async def emit(self, event: Event) -> Decision | None:
        if self._posted:
            await self.flush()
        return await self._deliver(event)

    async def add_message(self, message: Message) -> None:
        """Put a message in the conversation, without a request."""
        await self.emit(MessageStart(message))
        await self.emit(MessageEnd(message))

    def is_handled(self, kind: type[Event]) -> bool:
        """Whether any extension would get such an event, for one that is costly to make."""
        if self.is_sub_agent and not kind.in_subagents:
            return False
        return bool(self._extensions.handlers(str(kind.__struct_config__.tag)))

    def report_bug(self, where: str, error: Exception) -> None:
        log = write_crash_log(error, self._secrets.text)
        said = self._secrets.text(repr(error))
        self._ctx.ui.notify(f"Unexpected error in {where}: {said}. Details: {log}", "error")

    async def _deliver(self, event: Event) -> Decision | None:
        decision = None
        broken = self._extensions.broken_guard
        if broken and event.type in ("tool_check", "shell_start"):
            return Block(f"Blocked because a guard did not load: {broken}")
        if refusal := await self._secrets.admit(event):
            return refusal
        is_for_handlers = event.in_subagents or not self.is_sub_agent
        handlers = self._extensions.handlers(event.type) if is_for_handlers else []
        for extension, handler in handlers:
            if decision := await self._ask(extension, handler, event):
                break
        event = self._secrets.release(event, handled=bool(handlers))
        for listener in self._listeners:
            try:
                if (waiting := listener(event)) is not None and hasattr(waiting, "__await__"):
                    await waiting
            except Exception as error:
                self.report_bug(f"a subscriber to {event.type}", error)
        return decision

    async def _ask(
        self, extension: LoadedExtension, handler: Callable[..., Any], event: Event
    ) -> Decision | None:
        before = {name: copy.copy(getattr(event, name)) for name in event.changeable}
        try:
            result = handler(event, self._ctx)
            if result is not None and inspect.isawaitable(result):  # only a wait can be aborted
                async with self._abort.scope(closing=True):
                    result = await result
            _check(event, before, result)
            decision: Decision | None = result
            return decision
        except Aborted:
            if Handled in event.accepts:  # the handler may have meant to keep it from the model
                raise Stopped from None
            return Block("Operation aborted") if Block in event.accepts else None
        except (Exception, SystemExit) as error:
            for name, value in before.items():
                setattr(event, name, value)
            problem = extension.report(event.type, error)
            # A guard that fails must not wave the call through.
            guard = event.type in _GUARDED
            return Block(f"Blocked because a guard failed: {problem}") if guard else None


@cache
def _types(kind: type) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}


def _check(event: Event, before: dict[str, Any], result: object) -> None:
    """Catch a handler's mistake here, where it has a name, before it can reach the session."""
    if result is not None and not isinstance(result, event.accepts):
        allowed = " or ".join([*(kind.__name__ for kind in event.accepts), "None"])
        raise TypeError(f"a {event.type} handler returns {allowed}, not {type(result).__name__}")
    for name in before:
        try:
            setattr(event, name, msgspec.convert(getattr(event, name), _types(type(event))[name]))
        except msgspec.ValidationError as error:
            raise TypeError(f"{event.type}.{name}: {error}") from None
    if isinstance(event, MessageEnd) and type(event.message) is not type(before["message"]):
        raise TypeError("a message can only be replaced by one of the same role")
