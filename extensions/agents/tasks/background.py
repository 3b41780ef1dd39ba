"""Tasks that go on while their parent does. Each result reaches the parent exactly once."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct, field

from omk.api import (
    Agent,
    AgentSettled,
    BeforeStop,
    Block,
    Context,
    Continue,
    CustomMessage,
    Event,
    Extension,
    plural,
)
from omk.api.services.verify import VERDICT_DUE

RESULT_MESSAGE = "omk.agent"
_SHUTDOWN_SECONDS = 3
_ENDINGS = {"done": "has finished", "failed": "has failed", "stopped": "was stopped"}

TaskState = Literal["done", "failed", "stopped"]


class TaskReport(Struct):
    """How a task ended, and the text that its parent is given."""

    id: str
    state: TaskState
    text: str


class BackgroundTask(Struct, eq=False):
    """One task that was started in the background."""

    id: str
    agent: Agent
    parent: Context
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    report: TaskReport | None = None
    delivered: bool = False


class BackgroundTasks:
    """Runs background tasks, and delivers each report at the parent's next opportunity."""

    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self._tasks: list[BackgroundTask] = []
        self._one_ended = asyncio.Event()
        # Shutdown waits on this lock, so that it does not cancel a delivery half way.
        self._delivering = asyncio.Lock()
        omk.on("tool_result")(self._after_tool_result)
        omk.on("before_stop")(self._before_stop)
        omk.on("subagent_stop")(self._before_stop)
        omk.on(VERDICT_DUE)(self._before_verdict)
        omk.on("agent_settled")(self._settled)
        for move in ("tree", "switch", "fork"):
            omk.on(f"session_before_{move}")(self._before_move)
        omk.on("session_shutdown")(self._shutdown)

    def of(self, parent: Context) -> dict[str, BackgroundTask]:
        """A session's tasks by id. Of one that was resumed, the newest."""
        return {task.id: task for task in self._tasks if task.parent is parent}

    def start(self, task: BackgroundTask, work: Callable[[], Awaitable[TaskReport]]) -> None:
        async def run(_: Context) -> None:
            report = TaskReport(task.id, "failed", f"{task.id} ended abruptly.")
            try:
                report = await work()
            finally:
                task.report = report
                task.ended.set()
                self._one_ended.set()
            if task.parent.agent is None:  # a sub-agent waits for its own tasks before it stops
                await self._deliver_when_idle(task, report)

        self._tasks.append(task)
        self._omk.background(run)

    async def _next_results(self, parent: Context) -> CustomMessage | None:
        """Wait until there is a report to deliver. None if no task is left."""
        while not (message := self._take_reports(parent)) and self._count_running(parent):
            self._one_ended.clear()
            await self._one_ended.wait()
        return message

    async def _deliver_when_idle(self, task: BackgroundTask, report: TaskReport) -> None:
        await task.parent.wait()
        if task.delivered:
            return
        if report.state == "stopped":
            await self._add_to_conversation(task.parent)
        elif message := self._take_reports(task.parent):
            await task.parent.send(message)

    def _take_reports(self, parent: Context) -> CustomMessage | None:
        reports = []
        for task in self._tasks:
            if task.parent is parent and task.report and not task.delivered:
                task.delivered = True
                reports.append(task.report)
        if not reports:
            return None
        texts = [f"Background task {x.id} {_ENDINGS[x.state]}:\n{x.text}" for x in reports]
        details = [{"id": x.id, "state": x.state} for x in reports]
        return CustomMessage(RESULT_MESSAGE, "\n\n".join(texts), details=details)

    async def _add_to_conversation(self, parent: Context) -> None:
        """Deliver the reports without starting a run."""
        async with self._delivering:
            if message := self._take_reports(parent):
                await parent.note(message)

    def _count_running(self, parent: Context) -> int:
        return sum(task.parent is parent and not task.report for task in self._tasks)

    async def _after_tool_result(self, event: Event, ctx: Context) -> None:
        if ctx.running:
            await self._add_to_conversation(ctx)

    async def _before_stop(self, event: BeforeStop, ctx: Context) -> Continue | None:
        # Nothing could wake these later, so they wait now.
        must_wait = ctx.agent is not None or ctx.mode in ("print", "json", "acp")
        message = await self._next_results(ctx) if must_wait else self._take_reports(ctx)
        return Continue(message) if message else None

    async def _before_verdict(self, event: Event, ctx: Context) -> None:
        if message := await self._next_results(ctx):
            await ctx.send(message)

    async def _settled(self, event: AgentSettled, ctx: Context) -> None:
        if event.aborted:  # after Escape, nothing may start a run by itself
            await self._add_to_conversation(ctx)

    async def _shutdown(self, event: Event, ctx: Context) -> None:
        """The agents have been stopped. The session should say so, and where their work is."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                await asyncio.gather(*(task.ended.wait() for task in self._tasks))
        await self._add_to_conversation(ctx)
        self._tasks.clear()

    def _before_move(self, event: Event, ctx: Context) -> Block | None:
        if count := self._count_running(ctx):
            return Block(f"{plural(count, 'background task')} still running. Esc stops them.")
        return None
