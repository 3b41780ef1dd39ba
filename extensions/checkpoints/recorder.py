"""Takes a snapshot before and after each batch of tool calls.

What changes between two batches, while the model thinks, is therefore known to be the user's.
The heavy part of a snapshot is done in that time too, and no request waits for one.
"""

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from omk.api import (
    Context,
    CustomEntry,
    Event,
    Extension,
    OmkError,
    Panel,
    Span,
    ToolCallEvent,
    TurnEnd,
)

from .history import AFTER, BEFORE, RUN, Route, prompt_of
from .limits import Limits, Unavailable

if TYPE_CHECKING:
    from .store import Store

READ_ONLY = ("read", "grep", "find", "ls")
_HEAD_START = 0.25
"""Seconds that the request has the processor to itself."""
_SLOW_SCAN = 1.0
"""Seconds. Past this, tools start on the last snapshot instead of waiting for a new one."""


class Recorder:
    ctx: Context

    def __init__(self, omk: Extension, limits: Limits) -> None:
        self.omk, self.limits = omk, limits
        self.batch: str | None = None
        """The entry that opened the batch now running."""
        self.between_batches = asyncio.Event()
        self.between_batches.set()
        self.off = None if limits.enabled else "checkpoints.enabled is false."
        self._store: Store | None = None
        self._opening = asyncio.Lock()
        self._beginning = asyncio.Lock()
        self._working: set[object] = set()
        """The sub-agents that are in the batch, and None for the session itself."""
        self._before: str | None = None
        self._latest: str | None = None
        self._warming: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._panel: asyncio.Task[None] | None = None
        self._finishing: set[asyncio.Task[None]] = set()
        self._began: tuple[str | None, int] = None, 0
        self._said = {self.off}

    async def store(self) -> "Store":
        from .scope import find_scope
        from .store import Store

        async with self._opening:
            if self._store is None:
                if not self.limits.enabled:
                    raise Unavailable(self.off)
                self._store = Store(await find_scope(self.ctx.cwd), self.limits, self._warn)
        if self.ctx.session.path:
            self._store.scope.leave_out(self.ctx.session.path)
        return self._store

    async def resolve(self, route: Route) -> list[tuple[str, str]]:
        """The route's steps, with a snapshot for each that ends in the present."""
        open_ended = not all(id for step in route.steps for id in step)
        now = await (await self.store()).take() if open_ended else ""
        return [(old or now, new or now) for old, new in route.steps]

    def finish(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start work that neither Escape nor the exit may cut short."""
        task = asyncio.create_task(work)
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)
        return task

    async def settle(self) -> None:
        if self._finishing:
            await asyncio.wait(self._finishing)

    def session_start(self, _: Event, ctx: Context) -> None:
        self.ctx = ctx
        self.show_panel()

    def run_begins(self, _: Event, ctx: Context) -> None:
        self._began, self._latest = (ctx.session.leaf_id, len(ctx.session.entries)), None
        if self._wanted(ctx) and not self.off:
            self._timer = asyncio.get_running_loop().call_later(_HEAD_START, self._warm_up)

    async def tools_begin(self, event: ToolCallEvent, ctx: Context) -> None:
        """Sub-agents' calls count too. Batches that overlap are recorded as one."""
        agent = ctx.agent
        if agent in self._working or event.tool_name in READ_ONLY or not self._wanted(self.ctx):
            return
        async with self._beginning:
            if not self.batch:
                self._before = await self._snapshot_for_tools()
                self.batch = self.ctx.store(BEFORE, {"snapshot": self._before})
                self.between_batches.clear()
            self._working.add(agent)
        if agent:

            def watch(event: Event) -> None:
                if isinstance(event, TurnEnd):
                    stop_watching()
                    self._leave(agent)

            stop_watching = agent.subscribe(watch)

    def tools_end(self, _: Event, ctx: Context) -> None:
        self._leave(ctx.agent)

    async def run_ends(self, event: Event, ctx: Context) -> None:
        self._stop_timer()
        self.tools_end(event, ctx)
        after, count = self._began
        if sum(prompt_of(entry) is not None for entry in ctx.session.entries[count:]) != 1:
            ctx.store(RUN, {"after": after})
        await self.settle()

    async def settled(self, event: Event, ctx: Context) -> None:
        """A command's run has no turns, at whose end its own calls would be recorded."""
        if None in self._working and not ctx.running:
            self._leave(None)
        await self.settle()

    async def shutdown(self, _: Event, ctx: Context) -> None:
        self._stop_timer()
        self._working.clear()
        self._leave(None)
        await self.settle()

    def forget_latest(self) -> None:
        """The files have been changed by a restore."""
        self._latest = None
        self.show_panel()

    def show_panel(self) -> None:
        ctx = self.ctx
        if ctx.mode in ("print", "json") or not self.limits.enabled:
            return
        if self._panel:
            self._panel.cancel()
        own = (entry for entry in ctx.session.entries if isinstance(entry, CustomEntry))
        if self.off:
            self.omk.set_panel("changes", Panel("Changes", [Span("not recorded", "warning")]))
        elif any(entry.custom_type.startswith("checkpoint.") for entry in own):
            from .report import update_panel

            self._panel = self.omk.background(lambda ctx: update_panel(self, ctx))
        else:
            self.omk.set_panel("changes", Panel("Changes", [Span("none", "dim")]))

    def _wanted(self, ctx: Context) -> bool:
        """Nobody can undo a run that ends with its process and leaves no session."""
        unsaved = ctx.mode in ("print", "json") and ctx.session.path is None
        return self.limits.enabled and not unsaved

    def _warm_up(self) -> None:
        if self._warming is None or self._warming.done():
            self._warming = self.omk.background(lambda _: self._take(quiet=True))

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _snapshot_for_tools(self) -> str | None:
        self._stop_timer()
        ui, loop = self.ctx.ui, asyncio.get_running_loop()
        waiting = loop.call_later(0.5, ui.set_status, "checkpoints", "saving a checkpoint")
        try:
            just_taken = bool(self._finishing)
            await self.settle()
            if self._warming:
                await asyncio.wait([self._warming])
            slow = self._store is not None and self._store.scan_seconds > _SLOW_SCAN
            if not (self._latest and (just_taken or slow)):
                await self._take()
            return self._latest
        finally:
            waiting.cancel()
            if waiting.when() <= loop.time():
                ui.set_status("checkpoints", None)

    def _leave(self, agent: object) -> None:
        self._working.discard(agent)
        if self.batch and not self._working:
            batch, self.batch = self.batch, None
            self.between_batches.set()
            if self._before:
                self.finish(self._close(batch, self._before, self.ctx))
        elif self.batch and agent is None:  # a sub-agent in the background keeps it open
            self.show_panel()

    async def _close(self, batch: str, before: str, ctx: Context) -> None:
        await self._take()
        if self._latest and ctx.session.get(batch):
            ctx.store(AFTER, {"of": batch, "snapshot": self._latest})
            if self._latest != before:
                self.show_panel()

    async def _take(self, quiet: bool = False) -> None:
        """A failure must not stop the run. It is told when a tool is about to go unrecorded."""
        self._latest, problem = None, self.off
        if not problem:
            try:
                self._latest = await (await self.store()).take()
            except Unavailable as error:
                problem = self.off = str(error)
                self.show_panel()
            except (OmkError, OSError) as error:
                problem = str(error)
        if problem and not quiet and problem not in self._said:
            self._said.add(problem)
            self._warn(f"Changes to files are not recorded for /undo: {problem}")

    def _warn(self, text: str) -> None:
        self.ctx.ui.notify(text, "warning")
