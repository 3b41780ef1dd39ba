"""MCP servers: their tools, resources and prompts. With none configured, nothing more is loaded."""

from contextlib import suppress
from typing import TYPE_CHECKING

from omk.api import Checkup, Context, Extension, OmkError, SessionStart, Signal, SkillUse

from .places import any_configured, skill_has_servers

if TYPE_CHECKING:
    from .hub import Hub


def activate(omk: Extension) -> None:
    live: list[Hub] = []
    with suppress(OmkError):  # the key is known even without servers; the hub checks its value
        omk.settings("mcp", dict)

    def hub(ctx: Context) -> "Hub":
        if not live:
            from .hub import Hub

            live.append(Hub(omk, ctx, ctx.config_folders))
            live[0].go_live()
        return live[0]

    @omk.on("session_start")
    def start(event: SessionStart, ctx: Context) -> None:
        if not live and any_configured(ctx.config_folders):
            hub(ctx)

    @omk.on("skill_use")
    async def skill(event: SkillUse, ctx: Context) -> None:
        if skill_has_servers(event.path):
            await hub(ctx).use_skill(event)

    @omk.on("mcp:servers")
    def given(event: Signal, ctx: Context) -> None:
        hub(ctx).add_given(event.data)

    @omk.on("checkup")
    def checkup(event: Checkup, ctx: Context) -> None:
        from .hub import Hub

        Hub(omk, ctx, ctx.config_folders).examine(event)

    def complete(args: str) -> list[str]:
        from .command import completions

        return completions(live[0]) if live else []

    @omk.command("mcp", hint="[verb server]", complete=complete)
    async def mcp(args: str, ctx: Context) -> None:
        """Show MCP servers, and switch, restart or sign in to one"""
        from .command import run

        await run(hub(ctx), args)

    @omk.subcommand("mcp")
    async def subcommand(argv: list[str], ctx: Context) -> int:
        """add, list, remove and sign in to MCP servers"""
        from .cli import main

        return await main(omk, argv, ctx)
