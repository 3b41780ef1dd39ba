"""MCP servers: their tools, resources and prompts. With none configured, nothing more is loaded."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from omk.api import (
    Checkup,
    Context,
    CustomEvent,
    Extension,
    OmkError,
    PackagePart,
    PartReview,
    SessionStart,
    SettingsSection,
    SkillUse,
    Tool,
)
from omk.api.services.mcp import McpServers

from .config.paths import any_configured, skill_has_servers
from .empty_panel import NO_SERVERS

if TYPE_CHECKING:
    from .manager import ServerManager


class _Service(McpServers):
    """The `McpServers` service. It loads the manager when a role first needs a server."""

    def __init__(self, manager: "Callable[[Context], ServerManager]") -> None:
        self._manager = manager

    async def tools_of(self, section: SettingsSection, ctx: Context) -> list[Tool]:
        return await self._manager(ctx).private_tools(section)


def activate(omk: Extension) -> None:
    live: list[ServerManager] = []
    top_ctx: Context | None = None
    with suppress(OmkError):  # the key is known even without servers; the manager checks its value
        omk.settings("mcp", dict)

    omk.package_reviewer("mcp", _review)
    omk.set_panel("mcp", NO_SERVERS)

    def manager(ctx: Context, afresh: bool = False) -> "ServerManager":
        if not live:
            from .manager import ServerManager

            ctx = top_ctx or ctx  # a sub-agent may be the first to need a server
            live.append(ServerManager(omk, ctx, ctx.config_folders))
            live[0].serve_session(afresh=afresh)
        return live[0]

    omk.provide(McpServers, _Service(manager))

    @omk.on("session_start")
    def start(event: SessionStart, ctx: Context) -> None:
        nonlocal top_ctx
        top_ctx = ctx
        if not live and (any_configured(ctx.config_folders) or omk.package_parts("mcp")):
            manager(ctx, afresh=event.reason == "reload")

    @omk.on("skill_use")
    async def skill(event: SkillUse, ctx: Context) -> None:
        if skill_has_servers(event.path):
            await manager(ctx).use_skill(event)

    @omk.on("mcp:servers")
    def given(event: CustomEvent, ctx: Context) -> None:
        manager(ctx).add_given(event.data)

    @omk.on("checkup")
    def checkup(event: Checkup, ctx: Context) -> None:
        from .manager import ServerManager

        ServerManager(omk, ctx, ctx.config_folders).add_to_checkup(event)

    def complete(args: str) -> list[str]:
        from .command import completions

        return completions(live[0]) if live else []

    @omk.command("mcp", hint="[verb server]", complete=complete)
    async def mcp(args: str, ctx: Context) -> None:
        """Show MCP servers, and switch, restart or sign in to one"""
        from .command import run

        await run(manager(ctx), args)

    @omk.subcommand("mcp")
    async def subcommand(argv: list[str], ctx: Context) -> int:
        """add, list, remove and sign in to MCP servers"""
        from .cli import main

        return await main(omk, argv, ctx)


def _review(part: PackagePart) -> PartReview:
    from .config.packages import review

    return review(part)
