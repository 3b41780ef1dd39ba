"""The tools of an agent whose copy is on a worker. The user's guards judge each call first."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from omk.api import (
    Amend,
    AssistantMessage,
    Context,
    Effects,
    OmkError,
    Tool,
    ToolCheck,
    ToolError,
    ToolResult,
    ToolRun,
)
from omk.api.services.copies import Copy
from omk.api.services.permissions import Permissions

from ..protocol import REFUSED, CallTool
from .link import Link
from .requests import without_address

_FILE_TOOLSETS = ("search", "hashline", "jobs", "lsp", "ast", "screenshot")
_LEFT_OUT = "agents"
"""The toolset that starts sub-agents, whose own copies could not be merged into this one."""


class Places:
    """The names that a copy and its project have here, and those that they have on the worker."""

    def __init__(self, stand_in: Path, project: Path, copy_there: str, project_there: str) -> None:
        self.stand_in = stand_in
        self.project = project
        self._copy_there = copy_there
        self._project_there = project_there

    def outward(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return dict(_renamed(arguments, str(self.stand_in), self._copy_there))

    def inward(self, value: Any) -> Any:
        """For JSON data."""
        value = _renamed(value, self._copy_there, str(self.stand_in))
        return _renamed(value, self._project_there, str(self.project))


class RemoteTools:
    """Turns the tools of one copy's agent into calls to its worker."""

    def __init__(
        self,
        link: Link,
        copy: str,
        places: Places,
        permissions: Permissions | None,
        on_call: Callable[[], Awaitable[None]],
    ) -> None:
        self._link = link
        self._copy = copy
        self._places = places
        self._permissions = permissions
        self._on_call = on_call
        self._previews: dict[str, str] = {}
        self._asked_about: dict[str, dict[str, Any]] = {}
        self._in_order = asyncio.Lock()

    def in_place_of(self, tools: Sequence[Tool]) -> list[Tool]:
        return [self._proxy(tool) for tool in tools if tool.toolset != _LEFT_OUT]

    def _proxy(self, tool: Tool) -> Tool:
        def declared(arguments: dict[str, Any], cwd: Path) -> Effects:
            assert tool.effects
            effects = tool.effects(arguments, cwd)
            if effects.diff is None or self._runs_here(tool, effects):
                return effects
            return replace(effects, diff=lambda: self._previews.pop(_key(tool, arguments), ""))

        async def dry_run(arguments: dict[str, Any], call_id: str, ctx: Context) -> None:
            """Guards call it just before they ask the user."""
            if not self._runs_here(tool, _effects(tool, arguments, ctx)):
                self._asked_about[call_id] = arguments
                diff = await self._call(self._order(tool, call_id, arguments, ctx, preview=True))
                self._previews[_key(tool, arguments)] = diff or ""
            elif tool.dry_run:
                await tool.dry_run(arguments, call_id, ctx)

        async def execute(arguments: dict[str, Any], run: ToolRun) -> ToolResult:
            effects = _effects(tool, arguments, run.ctx)
            if self._runs_here(tool, effects):
                return await tool.execute(arguments, run)
            approved = self._asked_about.pop(run.id, None) == arguments
            order = self._order(tool, run.id, arguments, run.ctx, approved=approved)
            async with self._in_order:  # a call sees the changes of those before it
                await self._on_call()
                if effects and effects.writes:
                    return msgspec.convert(await self._call(order, run), ToolResult)
            return msgspec.convert(await self._call(order, run), ToolResult)

        return replace(
            tool,
            execute=execute,
            effects=declared if tool.effects else None,
            dry_run=dry_run,
            alternate=tool.alternate and self._proxy(tool.alternate),
        )

    def _runs_here(self, tool: Tool, effects: Effects | None) -> bool:
        """Whether a call needs the user's servers, memory or skills, and nothing of the copy."""
        if effects is None:
            return tool.name.startswith("mcp__") or tool.forward is not None
        paths = [*effects.reads, *effects.writes]
        if effects.commands or any(path.is_relative_to(self._places.stand_in) for path in paths):
            return False
        if tool.toolset and tool.toolset not in _FILE_TOOLSETS:
            return True
        if not paths:
            return tool.toolset is None
        return not effects.writes and all(map(self._is_only_here, paths))

    def _is_only_here(self, path: Path) -> bool:
        """Whether it is a skill's file, or a plan or another file of the project's state."""
        if path.is_relative_to(self._places.project):
            return _is_state(path, self._places.project)
        folders = (x for x in (path, *path.parents) if not Path.home().is_relative_to(x))
        return any((folder / "SKILL.md").is_file() for folder in folders)

    def _order(
        self,
        tool: Tool,
        call: str,
        arguments: dict[str, Any],
        ctx: Context,
        *,
        approved: bool = False,
        preview: bool = False,
    ) -> CallTool:
        assert ctx.agent
        permissions = self._permissions
        replies = (x for x in reversed(ctx.session.context()) if isinstance(x, AssistantMessage))
        # The user's mode has had its say here. There, only what is lost on that machine is left.
        bypasses = permissions is None or permissions.mode == "bypassPermissions"
        return CallTool(
            copy=self._copy,
            agent=ctx.agent.name,
            read_only=bool(permissions and permissions.read_only_reason(ctx)),
            mode="bypassPermissions" if bypasses else "guarded",
            model=ctx.model and without_address(ctx.model),
            reply=ctx.mask(next(replies, None)),
            call=call,
            tool=tool.name,
            toolset=tool.toolset,
            description=tool.description,
            arguments=self._places.outward(arguments),
            approved=approved,
            preview=preview,
        )

    async def _call(self, order: CallTool, run: ToolRun | None = None) -> Any:
        async def progress(call: int, so_far: Any) -> None:
            if run:
                await run.progress(msgspec.convert(self._places.inward(so_far), ToolResult))

        try:
            return self._places.inward(await self._link.call(order, object, progress))
        except ToolError as error:
            if run and isinstance(error.details, dict):
                for call in self._places.inward(error.details.get(REFUSED, [])):
                    run.ctx.note_refusal(call)
                    why = f"on the worker {self._link.name} it would need approval"
                    run.ctx.ui.notify(f"Refused {call}: {why}.", "warning")
            error.args = (self._places.inward(str(error)),)
            raise
        except OmkError as error:
            raise ToolError(str(error)) from None


def keep_in_copy(check: ToolCheck, copy: Copy) -> Amend | None:
    """Give a call that names one of the user's files by its full path the copy's instead."""
    paths = (*check.effects.reads, *check.effects.writes) if check.effects else ()
    project = copy.original
    moves = {
        str(path): str(copy.path / path.relative_to(project))
        for path in paths
        if path.is_relative_to(project) and not path.is_relative_to(copy.path)
        if not _is_state(path, project)
    }
    amended = {k: moves.get(v, v) if isinstance(v, str) else v for k, v in check.input.items()}
    return Amend(amended) if amended != check.input else None


def _is_state(path: Path, project: Path) -> bool:
    """omk's own folders in the project have git ignore them, so no snapshot has them."""
    parts = path.relative_to(project).parts
    return parts[:1] == (".omk",) and project.joinpath(*parts[:2], ".gitignore").is_file()


def _effects(tool: Tool, arguments: dict[str, Any], ctx: Context) -> Effects | None:
    return tool.effects(arguments, ctx.cwd) if tool.effects else None


def _key(tool: Tool, arguments: dict[str, Any]) -> str:
    return json.dumps([tool.name, arguments], sort_keys=True, default=str)


def _renamed(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(inner, old, new) for key, inner in value.items()}
    if isinstance(value, list):
        return [_renamed(inner, old, new) for inner in value]
    return value.replace(old, new) if isinstance(value, str) else value
