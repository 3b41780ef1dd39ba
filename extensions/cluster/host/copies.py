"""The copies that a worker holds for its client, and the commands and tools that run in them."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk.api import (
    Context,
    Message,
    OmkError,
    Tool,
    ToolCheck,
    ToolError,
    ToolResult,
    ToolRun,
    data_dir,
    in_thread,
)
from omk.api.services.copies import Copies, Copy, Seal, sealed
from omk.api.services.permissions import Permissions
from omk.api.worker import ToolRunner, WorkerRuntime

from ..protocol import REFUSED, CallTool, CommandOutcome, OpenCopy, OpenedCopy, RunCommand

_MAX_OUTPUT_BYTES = 4 * 1024 * 1024
_is_approved: ContextVar[bool] = ContextVar("is_approved", default=False)


@dataclass
class _Hosted:
    """One open copy, with what has to end when it does."""

    copy: Copy
    cleanup: AsyncExitStack
    seal: Seal | None
    tools: ToolRunner | None = None
    running: set[asyncio.Task[Any]] = field(default_factory=set)

    def count_this_task(self) -> None:
        task = asyncio.current_task()
        assert task
        self.running.add(task)
        task.add_done_callback(self.running.discard)

    def show_saved_output(self, details: Any) -> None:
        """The model is told to read the rest of a long output there, which a seal would hide."""
        if self.seal and isinstance(details, dict) and (path := details.get("fullOutputPath")):
            self.seal.shown.append(path)

    async def idle(self) -> None:
        """A call that was cancelled may still be ending its command."""
        if self.running:
            await asyncio.wait(self.running)


class HostedCopies:
    """A client's copies by their ids. The rules and the sandbox hold for all that runs in them."""

    def __init__(
        self,
        runtime: WorkerRuntime,
        copies: Copies,
        permissions: Permissions,
        conversation: Callable[[str], list[Message]],
    ) -> None:
        self._runtime = runtime
        self._ctx = runtime.ctx
        self._copies = copies
        self._permissions = permissions
        self._conversation = conversation
        self._sees_project = not runtime.ctx.cwd.is_relative_to(data_dir().resolve())
        self._open: dict[str, _Hosted] = {}
        permissions.add_approver(_approve_as_the_user_did)

    async def open(self, order: OpenCopy) -> OpenedCopy:
        with sealed(order.seal):
            return await self._prepare(order)

    async def _prepare(self, order: OpenCopy) -> OpenedCopy:
        copies, ctx = self._copies, self._ctx
        async with AsyncExitStack() as cleanup:
            # Only an agent's copy gets a commit of its files. With no repository to take them from,
            # a check that asks git for the files, as pre-commit does, would pass on none.
            if order.name is None and self._sees_project:
                preparing = copies.prepare(order.snapshot, ctx, ignored_files=order.ignored_files)
                copy = await cleanup.enter_async_context(preparing)
            else:
                name = order.name or "checks"
                copy = working = await copies.create(name, order.snapshot, ctx, disposable=True)
                cleanup.push_async_callback(working.discard)
            environment = await in_thread(self._runtime.describe, copy.cwd) if order.name else None
            self._open[order.copy] = _Hosted(copy, cleanup.pop_all(), order.seal)
        return OpenedCopy(str(copy.path), environment)

    async def run(self, order: RunCommand, part: Callable[[str], None]) -> CommandOutcome:
        async def on_output(text: str) -> None:
            part(text)

        hosted = self._open[order.copy]
        hosted.count_this_task()
        result = await hosted.copy.run(
            order.command,
            self._ctx,
            timeout=order.timeout,
            folder=order.folder,
            on_output=on_output if order.streams else None,
        )
        saved = result.full_output_path
        whole = await in_thread(_read_output, Path(saved)) if saved else None
        return self._ctx.mask(CommandOutcome(replace(result, full_output_path=None), whole))

    async def call_tool(self, order: CallTool, part: Callable[[ToolResult], None]) -> Any:
        hosted = self._open[order.copy]
        hosted.count_this_task()
        tool = self._runtime.tool(order.tool, order.toolset)
        if tool is None or tool.description != order.description:
            raise ToolError(
                f"This agent works on a cluster's worker, which lacks the user's tool {order.tool}."
                " Its extension has to be installed there too."
            )
        ctx = self._context_for(hosted, order)
        if order.preview:
            return await _preview(tool, order.call, order.arguments, ctx)

        async def progress(so_far: ToolResult) -> None:
            part(self._ctx.mask(so_far))

        async def execute(arguments: dict[str, Any], run: ToolRun) -> ToolResult:
            return await tool.execute(arguments, replace(run, id=order.call, progress=progress))

        _is_approved.set(order.approved)
        try:
            result = await ctx.call_tool(replace(tool, execute=execute), order.arguments)
        except ToolError as error:
            hosted.show_saved_output(error.details)
            if refusals := self._ctx.take_refusals():
                error.details = {REFUSED: refusals}
            raise
        hosted.show_saved_output(result.details)
        return result

    async def settle(self, id: str) -> None:
        hosted = self._open[id]
        await hosted.idle()
        if hosted.tools:
            await hosted.tools.settle()

    async def end_processes(self, id: str) -> None:
        await self._copies.end_processes(self._open[id].copy)

    async def snapshot(self, id: str) -> str:
        return await self._open[id].copy.snapshot()

    async def close(self, id: str) -> None:
        if hosted := self._open.pop(id, None):
            async with hosted.cleanup:
                await hosted.idle()
                if hosted.tools:
                    await hosted.tools.close()

    async def close_all(self) -> None:
        await asyncio.gather(*map(self.close, list(self._open)), return_exceptions=True)

    def _context_for(self, hosted: _Hosted, order: CallTool) -> Context:
        if self._permissions.mode != order.mode:
            try:
                self._permissions.set_mode(order.mode, self._ctx)
            except OmkError as error:
                raise ToolError(f"On the worker, {error}") from None
        if hosted.tools and (agent := hosted.tools.ctx.agent) and order.read_only > agent.read_only:
            raise ToolError("Plan mode is on, so nothing more runs in this copy.")
        hosted.tools = hosted.tools or self._runtime.tool_runner(
            order.agent, hosted.copy.cwd, read_only=order.read_only
        )
        reply = [order.reply] if order.reply else []
        hosted.tools.follow([*self._conversation(order.copy), *reply], order.model)
        return hosted.tools.ctx


async def _approve_as_the_user_did(check: ToolCheck, ctx: Context) -> bool:
    return _is_approved.get()


async def _preview(tool: Tool, call: str, arguments: dict[str, Any], ctx: Context) -> str | None:
    """What the user is shown before they approve a call. Raises ToolError if it would fail."""
    if tool.dry_run:
        await tool.dry_run(arguments, call, ctx)
    effects = tool.effects(arguments, ctx.cwd) if tool.effects else None
    return ctx.mask(await in_thread(effects.diff)) if effects and effects.diff else None


def _read_output(path: Path) -> str | None:
    """None if it is too long to be worth sending."""
    if path.stat().st_size > _MAX_OUTPUT_BYTES:
        return None
    return path.read_text("utf-8", "replace")
