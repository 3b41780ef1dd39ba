"""Hooks in Claude Code's format. With none configured, nothing more is loaded."""

from omk.api import Context, Extension


def activate(omk: Extension) -> None:
    runner = None
    if sections := omk.settings_sections("hooks"):
        from .config import read_hooks
        from .moments import Moments
        from .runner import Runner

        runner = Runner(omk, read_hooks(sections, omk.settings_sections("disableAllHooks")))
        omk.provide("hooks", Moments(omk, runner))

    @omk.command("hooks")
    async def hooks(args: str, ctx: Context) -> None:
        """Show each hook, and what it last did"""
        from .display import browse

        await browse(runner.hooks if runner else [], ctx)

    @omk.subcommand("hooks")
    async def subcommand(argv: list[str], ctx: Context) -> int:
        """list hooks, or fire one by hand"""
        from .cli import main

        return await main(runner, argv, ctx)
