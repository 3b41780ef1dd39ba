"""Starts sub-agents in roles."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omk.api import Agent, Context, CostCap, Extension, OmkError, Remote, Tool, listed, short_path
from omk.api.claude_code import names_of
from omk.api.services.agents import Role
from omk.api.services.copies import Copy

from .catalogue import EFFORTS, RoleCatalogue, lacking_tools
from .equipment import RoleEquipment, missing_skill
from .registry import AgentRegistry
from .settings import AgentSettings
from .wording import wording
from .worker import RoleWorker

if TYPE_CHECKING:
    from .outside import OutsideAgents

_SEARCH_TOOLS = ("grep", "find", "ls")
_TOOLS_SHOWN = 6
_EDITING_TOOLS = ("write", "edit")
_TOP_SESSION_TOOLS = ("todo", "workflow", "submit_plan", "submit_stories", "ask_user")


class AgentLauncher:
    """Turns a role into a running sub-agent: its model, its instructions and its tools."""

    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self.registry = AgentRegistry(omk)
        self.equipment = RoleEquipment(omk, self._warn_once)
        self._roles: RoleCatalogue | None = None
        self._caveats_shown: set[str] = set()

    @cached_property
    def _settings(self) -> AgentSettings:
        return self._omk.settings("agents", AgentSettings)

    @cached_property
    def outside(self) -> "OutsideAgents":
        from .outside import OutsideAgents

        return OutsideAgents(self._settings.clis)

    def roles(self, ctx: Context) -> RoleCatalogue:
        """Read once, for the top session: no sub-agent exists before somebody has asked."""
        if self._roles is None:
            self._roles = RoleCatalogue(ctx, self._settings.roles)
            if ctx.model:  # `omk doctor` has none, and lists the problems itself
                for problem in self._roles.problems:
                    ctx.ui.notify(problem, "warning")
        return self._roles

    async def start(
        self,
        role: Role,
        ctx: Context,
        *,
        label: str = "",
        copy: Copy | None = None,
        cwd: Path | None = None,
        resume: str | None = None,
        tools: Sequence[Tool | Callable[..., Any]] = (),
        cap: CostCap | None = None,
        remote: Remote | None = None,
    ) -> RoleWorker:
        """Raises OmkError. Close the worker's `agent` after use."""
        model = self.model_for(role.route, role.effort, ctx)
        outside = model.startswith("cli/")
        if outside:
            self.outside.require(model.removeprefix("cli/"), ctx, read_only=role.read_only)
            if role.hooks or role.servers:
                raise OmkError(
                    f"{role.name} has hooks or MCP servers, which {model} cannot be given."
                )
        self.warn_about(role, ctx)
        instructions = [wording("child"), self.equipment.instructions(role, ctx)]
        if copy:
            instructions.append(wording("isolated", folder=copy.cwd))
        keeps_own_tools = outside and role.tools is None and not role.denied
        agent = await ctx.spawn(
            role.name,
            model=model or None,
            instructions="\n\n".join(filter(None, instructions)),
            active_tools=None if keeps_own_tools else self._tools_of(role, ctx),
            tools=[*tools, *await self.own_tools(role, ctx)],
            cwd=copy.cwd if copy else cwd,
            resume=resume,
            read_only=role.read_only,
            cap=cap,
            remote=copy.remote if copy else remote,
        )
        try:
            self.equipment.add_hooks(role, agent, ctx)
            if cap and cap.total is not None:
                self._require_price(agent)
        except OmkError:
            await agent.close()
            raise
        self.registry.set_label(agent, label)
        return RoleWorker(agent, role)

    def warn_about(self, role: Role, ctx: Context) -> None:
        """Say once what the role's file asks for and does not get."""
        if role.caveat:
            self._warn_once(role.caveat, ctx)
        if role.tools and not role.servers and not self._tools_of(role, ctx):
            named = listed(role.tools, _TOOLS_SHOWN)
            where = short_path(role.path or role.name)
            self._warn_once(f"{where}: this session has none of its tools ({named}).", ctx)
        if not role.toolsets or ctx.agent or self.is_outside(role):
            return
        active = ctx.active_tools()
        for toolset in role.toolsets:
            members = [tool.name for tool in ctx.tools() if tool.toolset == toolset]
            wanted = [name for name in members if self.allows(role, name)]
            if not members:
                notice = f'{role.name} asks for the toolset "{toolset}", which does not exist.'
            elif wanted and not set(wanted) & set(active):
                notice = (
                    f"{role.name} works without the {toolset} tools. --with {toolset} allows them."
                )
            else:
                continue
            if notice not in self._caveats_shown:
                self._caveats_shown.add(notice)
                ctx.ui.notify(notice)

    def unused_parts(self, ctx: Context) -> Iterator[str]:
        """What the user's roles ask for and do not get. It loads every toolset."""
        tools = [tool.name for tool in ctx.tools()]
        for role in self.roles(ctx).all.values():
            if role.caveat:
                yield role.caveat
            yield from (missing_skill(role, x) for x in role.skills if not ctx.skill_text(x))
            # A server's tools are known only once it runs.
            named = (x for x in role.tools or () if not x.startswith("mcp__"))
            if lacking := [x for x in named if not any(self._matches(y, [x]) for y in tools)]:
                yield lacking_tools(role, lacking)

    async def own_tools(self, role: Role, ctx: Context) -> list[Tool]:
        """Those of the role's own MCP servers, which its `tools` need not list."""
        tools = await self.equipment.tools(role, ctx)
        return [tool for tool in tools if not self._matches(tool.name, role.denied)]

    def _warn_once(self, text: str, ctx: Context) -> None:
        if text not in self._caveats_shown:
            self._caveats_shown.add(text)
            ctx.ui.notify(text, "warning")

    def allows(self, role: Role, tool: str) -> bool:
        """Whether the role's own keys let it have a tool."""
        if self._matches(tool, role.denied) or (role.read_only and tool in _EDITING_TOOLS):
            return False
        return role.tools is None or self._matches(tool, role.tools)

    def require_tools(self, patterns: Sequence[str], ctx: Context) -> None:
        available = (*ctx.active_tools(), *_SEARCH_TOOLS)
        for pattern in patterns:
            if not any(self._matches(tool, [pattern]) for tool in available):
                raise OmkError(f'This session has no tool "{pattern}".')

    def is_outside(self, role: Role) -> bool:
        return role.route.startswith("cli/") or role.route.lower() in self.outside.clis

    def model_for(self, route: str, effort: str, ctx: Context) -> str:
        """What `spawn` takes. The bare name of an agent's program means that program."""
        if route and "/" not in route and route.lower() in self.outside.clis:
            route = f"cli/{route.lower()}"
        if not effort:
            return route
        if effort not in EFFORTS or route.startswith("cli/"):
            raise OmkError(f"An effort is one of {', '.join(EFFORTS)}, for omk's own models only.")
        route = route or ctx.route or (ctx.model.ref if ctx.model else "")
        return f"{route}:{effort}"

    def _require_price(self, agent: Agent) -> None:
        if agent.model.provider == "cli":
            self.outside.require_price(agent.model.id.partition("/")[0])
        elif not agent.model.price_known:
            raise OmkError(f"omk knows no price for {agent.model.ref}, so it cannot budget it.")

    def _tools_of(self, role: Role, ctx: Context) -> list[str]:
        tools = list(ctx.active_tools())
        if role.read_only or role.tools is not None:
            tools += _SEARCH_TOOLS
        return [x for x in tools if x not in _TOP_SESSION_TOOLS and self.allows(role, x)]

    def _matches(self, tool: str, patterns: Sequence[str]) -> bool:
        """By omk's name or Claude Code's. An MCP server's name stands for all of its tools."""
        if not patterns:
            return False
        names = [x.lower() for x in names_of(tool)]
        if tool == "edit":
            names.append("apply_patch")
        elif server := tool.lower().rpartition("__")[0]:
            names.append(server)
        return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in patterns)
