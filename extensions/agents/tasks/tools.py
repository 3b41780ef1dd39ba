"""The `agents` toolset: `task`, and the tools that read and cancel background work."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from omk.api import Context, Effects, Extension, OmkError, ToolError, ToolResult, dollars
from omk.api.schema import SchemaValidator
from omk.api.services.agents import AgentFailed, Role
from omk.api.services.copies import WorkingCopy

from ..catalogue import listing_line
from ..isolation.task_copies import TaskCopies
from ..launcher import AgentLauncher
from ..wording import wording
from ..worker import RoleWorker
from . import display
from .background import RESULT_MESSAGE, BackgroundTask, BackgroundTasks, TaskReport, TaskState

TASK_ENTRY = "omk.task"
"""The type of the session entries from which a task is resumed."""


class _Task(Struct):
    """A task whose agent has been started."""

    id: str
    worker: RoleWorker
    copy: WorkingCopy | None
    prompt: str


class TaskTools:
    """The tools with which a model starts, follows and cancels sub-agents."""

    def __init__(
        self,
        launcher: AgentLauncher,
        isolation: Callable[[], TaskCopies],
        background: BackgroundTasks,
    ) -> None:
        self._launcher = launcher
        self._isolation = isolation
        """Called when it is needed, since plain tasks work without the copies extension."""
        self._background = background
        self._busy: set[tuple[Context, str]] = set()

    def register(self, omk: Extension, ctx: Context) -> None:
        roles = self._launcher.roles(ctx).all.values()
        listed = "\n".join(map(listing_line, roles))
        # What a child does is judged call by call, so starting one touches nothing.
        common = {"toolset": "agents", "effects": lambda *_: Effects()}
        omk.tool(self.task, description=wording("task", roles=listed), **common)
        omk.tool(self.task_output, **common)
        omk.tool(self.task_cancel, **common)
        omk.tool_renderer("task")(display.draw_call)
        omk.message_renderer(RESULT_MESSAGE)(display.draw_results)

    async def task(
        self,
        ctx: Context,
        progress: Callable[[ToolResult], Awaitable[None]],
        agent: str,
        prompt: str,
        route: Annotated[str, "fast, standard, deep, a model, or an agent CLI such as codex"] = "",
        schema: Annotated[dict[str, Any] | None, "JSON Schema of the answer"] = None,
        background: Annotated[bool | None, "Return at once; you are told the result"] = None,
        isolation: Annotated[Literal["worktree"] | None, "Edit a copy, merged at the end"] = None,
        resume: Annotated[str, "Id of an earlier task to continue"] = "",
    ) -> ToolResult:
        try:
            if not prompt.strip():
                raise OmkError("The prompt is empty.")
            validator = None if schema is None else SchemaValidator(schema)
            role = self._launcher.roles(ctx).get(agent)
            if isolation:
                role = replace(role, isolated=True)
            task = await self._begin(role, route, prompt, resume, ctx)
        except OmkError as error:
            raise ToolError(str(error)) from None
        child = task.worker.agent
        details = {"id": task.id, "model": child.model.ref, "session": child.id}
        await progress(ToolResult([], details))  # which ties the agent to this call's row
        if background is None:
            background = role.background
        if background:
            running = BackgroundTask(task.id, child, ctx)
            self._background.start(running, lambda: self._work(task, validator, ctx))
            return ToolResult.text(f"Started {task.id} in the background.", details)
        report = await self._work(task, validator, ctx)
        if report.state != "done":
            raise ToolError(report.text, details)
        return ToolResult.text(report.text, details)

    async def task_output(
        self, ctx: Context, id: str, wait: Annotated[float, "Seconds", Meta(ge=0, le=600)] = 0
    ) -> str:
        """A background task's result, or what it is doing."""
        task = self._background_task(id, ctx)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(task.ended.wait(), wait)
        if task.report:
            task.delivered = True
            return task.report.text
        return f"{id} is still working: {self._launcher.registry.doing(task.agent) or 'thinking'}"

    async def task_cancel(self, ctx: Context, id: Annotated[str, 'An id, or "all"']) -> str:
        """Stop a background task."""
        if id == "all":
            named = list(self._background.of(ctx).values())
        else:
            named = [self._background_task(id, ctx)]
        running = [task for task in named if not task.report]
        if not running:
            return "Nothing was running."
        for task in running:
            task.delivered = True
            task.agent.abort()
        await asyncio.gather(*(task.ended.wait() for task in running))
        return "\n\n".join(task.report.text for task in running if task.report)

    def _background_task(self, id: str, ctx: Context) -> BackgroundTask:
        tasks = self._background.of(ctx)
        if id not in tasks:
            known = ", ".join(tasks) or "none"
            raise ToolError(f'No background task is "{id}". There are: {known}.')
        return tasks[id]

    def _choose_id(self, role: Role, resume: str, earlier: dict[str, Any], ctx: Context) -> str:
        if not resume:
            ids = (f"{role.name}-{number}" for number in itertools.count(1))
            return next(x for x in ids if x not in earlier and (ctx, x) not in self._busy)
        of_role = [id for id, record in earlier.items() if record["role"] == role.name]
        if resume not in of_role:
            known = ", ".join(of_role) or "none"
            raise OmkError(f'No task of {role.name} is "{resume}". There are: {known}.')
        if (ctx, resume) in self._busy:
            raise OmkError(f"{resume} is still working. Wait for it, or cancel it.")
        return resume

    async def _begin(self, role: Role, route: str, prompt: str, resume: str, ctx: Context) -> _Task:
        if route:
            await ctx.require_model_approval(self._launcher.model_for(route, "", ctx))
        earlier = {record["id"]: record for record in ctx.stored(TASK_ENTRY)}
        id = self._choose_id(role, resume, earlier, ctx)
        before = earlier.get(id, {})
        route = route or before.get("route", "")
        stored_copy = before.get("worktree")
        copy = None
        self._busy.add((ctx, id))
        try:
            if stored_copy and (copy := await self._isolation().resume(stored_copy, ctx)):
                if marked := await self._isolation().catch_up(copy, ctx):
                    prompt = f"{wording('marked', files=', '.join(marked))}\n\n{prompt}"
            elif stored_copy or role.isolated:
                copy = await self._isolation().create(id, ctx)
                if stored_copy:
                    prompt = f"{wording('replaced')}\n\n{prompt}"
            worker = await self._launcher.start(
                replace(role, route=route or role.route),
                ctx,
                copy=copy,
                resume=before.get("session"),
            )
        except BaseException:
            self._busy.discard((ctx, id))
            if copy:
                await copy.close()
            raise
        record = {"id": id, "role": role.name, "route": route, "session": worker.agent.id}
        ctx.store(TASK_ENTRY, record | {"worktree": {"id": copy.id} if copy else None})
        return _Task(id, worker, copy, prompt)

    async def _work(
        self, task: _Task, validator: SchemaValidator | None, ctx: Context
    ) -> TaskReport:
        child = task.worker.agent
        state: TaskState = "done"
        try:
            if validator:
                answer = await validator.ask(task.worker.run, task.prompt)
                text = json.dumps(answer, ensure_ascii=False)
            else:
                text = await task.worker.run(task.prompt)
            await child.close()  # its jobs must have ended before its files are taken
            outcome = await self._isolation().merge(task.copy, ctx) if task.copy else None
        except OmkError as error:
            stopped = isinstance(error, AgentFailed) and error.kind == "stopped"
            state = "stopped" if stopped else "failed"
            text = str(error)
            await child.close()
            outcome = await _leave_copy(task, ctx, stopped=stopped)
        except asyncio.CancelledError:
            await child.close()
            await _leave_copy(task, ctx, stopped=True)
            raise
        finally:
            self._busy.discard((ctx, task.id))
            await child.close()
        footer = " · ".join(filter(None, [task.id, dollars(child.cost, child.unpriced), outcome]))
        return TaskReport(task.id, state, f"{text or 'It gave no answer.'}\n\n[{footer}]")


async def _leave_copy(task: _Task, ctx: Context, *, stopped: bool) -> str | None:
    """Says where the work of an unfinished task is kept, if it has done any."""
    kept = await task.copy.close() if task.copy else None
    if kept and stopped:  # the model may never be told, so the user is
        ctx.ui.notify(f"{task.id} was stopped. {kept.message}", "warning")
    return kept.message if kept else None
