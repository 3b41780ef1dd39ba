"""Keeps the sidebar's panels up to date, by listening to events and to the parts that change."""

import asyncio
import time
from collections.abc import Iterable

from omk.agent import events as loop
from omk.api import events
from omk.api.ui import Panel
from omk.runtime.events import EventBus
from omk.runtime.extensions.host import ExtensionHost
from omk.runtime.panels.built_in import ContextPanel, RoutePanel, RuntimePanel, SkillsPanel
from omk.system.notifier import Notifier

_SHOWN_EVENTS = (
    loop.AgentStart,
    loop.MessageEnd,
    loop.ToolExecutionStart,
    loop.ToolExecutionEnd,
    events.AgentSettled,
    events.AutoRetryStart,
    events.AutoRetryEnd,
    events.BashExecutionStart,
    events.BashExecutionEnd,
    events.CompactionStart,
    events.CompactionEnd,
    events.ModelSelect,
    events.QueueUpdate,
    events.SessionStart,
    events.SessionTreeEvent,
    events.ThinkingLevelChanged,
)
_STEPS = (loop.MessageEnd, loop.ToolExecutionStart, loop.ToolExecutionEnd)
_STEP_SECONDS = 0.25
"""Steps that come faster than this share one refresh."""


class Sidebar:
    """The list of panels, omk's own and extensions'. It posts each change as a PanelUpdate."""

    def __init__(
        self,
        route: RoutePanel,
        context: ContextPanel,
        skills: SkillsPanel,
        runtime: RuntimePanel,
        extensions: ExtensionHost,
        bus: EventBus,
        changes: Iterable[Notifier[()]],
    ) -> None:
        self._route = route
        self._context = context
        self._skills = skills
        self._runtime = runtime
        self._extensions = extensions
        self._bus = bus
        self._timer: asyncio.TimerHandle | None = None
        self._refresh_due = False
        self._quitting = False
        self._shown = self._build()
        self._built_at = 0.0
        bus.subscribe(self._watch)
        for notifier in (extensions.changed, *changes):
            notifier.subscribe(self._refresh_soon)

    def all(self) -> dict[str, Panel]:
        """By id. A front end puts the live ones first, and otherwise keeps this order."""
        self._refresh()
        return dict(self._shown)

    def _refresh_soon(self) -> None:
        """Once for all that changes before the event loop's next turn, such as 1,000 new tools."""
        if not self._refresh_due:
            self._refresh_due = True
            asyncio.get_running_loop().call_soon(self._refresh)

    def _refresh(self) -> None:
        self._refresh_due = False
        before = self._shown
        self._shown = self._build()
        self._built_at = time.monotonic()
        for id in {**before, **self._shown}:
            if (panel := self._shown.get(id)) != before.get(id):
                self._bus.post(events.PanelUpdate(id, panel))
        self._refresh_in(1 if self._route.counting_down and not self._quitting else None)

    def _refresh_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._refresh)

    def _watch(self, event: loop.Event) -> None:
        if type(event) is loop.MessageUpdate:  # by far the most frequent
            return
        if isinstance(event, events.SessionShutdown):
            self._quitting = event.reason == "quit"
        elif isinstance(event, _SHOWN_EVENTS):
            self._route.note(event)
            self._runtime.note(event)
            wait = self._built_at + _STEP_SECONDS - time.monotonic()
            if wait > 0 and isinstance(event, _STEPS):
                self._refresh_in(wait)
            else:
                self._refresh()

    def _build(self) -> dict[str, Panel]:
        added = self._extensions.merged(lambda offer: offer.panels)
        parts = [added.pop(id) for id in list(added) if id.startswith("runtime:")]
        top = {"route": self._route.build(), "context": self._context.build()}
        bottom = {"skills": self._skills.build(), "runtime": self._runtime.build(parts)}
        return top | added | {id: panel for id, panel in bottom.items() if id not in added}
