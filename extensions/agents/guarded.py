"""Lets hooks, rules and /undo treat something that omk does for an agent as a call of a tool."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from omk.api import Context, Effects, OmkError, Tool, ToolError, ToolResult, ToolRun

T = TypeVar("T")


async def as_call(
    ctx: Context,
    name: str,
    arguments: dict[str, Any],
    effects: Effects,
    job: Callable[[], Awaitable[T]],
) -> T:
    """Raises OmkError if a guard refuses, or if the job does."""
    results: list[T] = []

    async def execute(given: dict[str, Any], run: ToolRun) -> ToolResult:
        if given != arguments:
            raise ToolError("A hook changed this call, which can only be allowed or refused.")
        try:
            results.append(await job())
        except OmkError as error:
            raise ToolError(str(error)) from None
        return ToolResult([])

    tool = Tool(
        name=name,
        description="",
        parameters={},
        execute=execute,
        prepare=dict,
        effects=lambda *_: effects,
    )
    try:
        await ctx.call_tool(tool, dict(arguments))
    except ToolError as error:
        if not results:  # a hook's complaint afterwards does not take the job back
            raise OmkError(str(error)) from None
    return results[0]


async def as_command(ctx: Context, command: str, job: Callable[[], Awaitable[T]]) -> T:
    return await as_call(ctx, "bash", {"command": command}, Effects(commands=[command]), job)
