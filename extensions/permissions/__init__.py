"""Permission rules, modes, /plan and the sandbox. With none in use, nothing more is loaded."""

from typing import TYPE_CHECKING

from omk.api import (
    Block,
    Checkup,
    Context,
    Extension,
    SessionStart,
    SessionTreeEvent,
    ShellStart,
    ToolCheck,
)

if TYPE_CHECKING:
    from pathlib import Path

    from omk.api import Amend

    from .guard import Guard

MODES = ("plan", "dontAsk", "default", "acceptEdits", "auto", "bypassPermissions")
"""The strictest first."""
STORED = "omk.permissions"


def activate(omk: Extension) -> None:
    mode = omk.flag("permission-mode", "", "default, acceptEdits, plan, auto, dontAsk or bypass")
    sandbox = omk.flag("sandbox", "", "Confine commands and file tools: read-only, workspace, off")
    network = omk.flag("sandbox-network", False, "Let commands in the sandbox use the network")
    sections = omk.settings_sections("permissions"), omk.settings_sections("sandbox")
    live: list[Guard] = []

    def guard() -> "Guard":
        if not live:
            from .config import read_config
            from .guard import Guard

            live.append(Guard(omk, read_config(*sections, mode, sandbox, network)))
        return live[0]

    def needed(ctx: Context) -> bool:
        return bool(live or (ctx.agent and ctx.agent.read_only))

    async def unreadable(ctx: Context) -> "list[Path]":
        return await guard().unreadable(ctx) if live else []

    omk.provide("unreadable", unreadable)
    if mode or sandbox or network or any(sections):
        guard()
    omk.provide("permissions", guard)
    omk.provide("frozen", lambda ctx: guard().frozen(ctx) if needed(ctx) else "")

    @omk.on("session_start")
    @omk.on("session_tree")
    def arrive(event: SessionStart | SessionTreeEvent, ctx: Context) -> None:
        if live or ctx.stored(STORED):
            guard().arrive(getattr(event, "reason", "tree"), ctx)

    @omk.on("tool_check")
    async def check(event: ToolCheck, ctx: Context) -> "Block | Amend | None":
        return await guard().check(event, ctx) if needed(ctx) else None

    @omk.on("shell_start")
    async def confine(event: ShellStart, ctx: Context) -> Block | None:
        return await guard().confine(event, ctx) if needed(ctx) or event.read_only else None

    @omk.on("checkup")
    def checkup(event: Checkup, ctx: Context) -> None:
        if live:
            guard().examine(event, ctx)

    @omk.command("permissions", hint="[mode]", complete=lambda _: MODES)
    async def permissions(args: str, ctx: Context) -> None:
        """Show the rules and the sandbox, and choose a permission mode"""
        from .command import run

        await run(guard(), args, ctx)

    @omk.command("plan", hint="[task|off]")
    async def plan(args: str, ctx: Context) -> None:
        """Look and plan without changing anything, until you approve the plan"""
        await guard().plan.command(args, ctx)
