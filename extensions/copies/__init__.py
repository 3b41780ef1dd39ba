"""Prepared copies: any snapshot as a folder in which the project runs. Also /bisect.

It is on by default, so all that makes a copy is imported only when one is asked for.
"""

import contextlib

from omk.api import (
    Amend,
    Block,
    Checkup,
    Context,
    Extension,
    OmkError,
    SessionShutdown,
    SessionStart,
    ShellStart,
    ToolCheck,
    find_project,
    short_path,
)
from omk.api.services.copies import Copies, copies_folder

from .service import CopyService
from .settings import WorkspaceSettings


def activate(omk: Extension) -> None:
    settings = omk.settings("workspace", WorkspaceSettings)
    copies = CopyService(omk, settings)
    omk.provide(Copies, copies)
    in_worktree = contextlib.ExitStack()

    @omk.on("session_start")
    async def prepare_worktree(event: SessionStart, ctx: Context) -> None:
        project = find_project(ctx.cwd)
        if project.checkout != project.root:
            from .worktree import enter_worktree

            await enter_worktree(project, copies.snapshots(), settings, in_worktree, ctx)

    @omk.on("shell_start")
    def run_in_copy(event: ShellStart, ctx: Context) -> Block | None:
        copy = copies.prepared_at(event.cwd or ctx.cwd)
        if copy is None and (own := copies.prepared_at(ctx.cwd)) and own.view.seal:
            return Block("For this task, commands run only in your copy.")
        return copy.view.enter(event) if copy else None

    @omk.on("tool_check")
    def keep_tools_in_copy(event: ToolCheck, ctx: Context) -> Amend | Block | None:
        if ctx.agent is None or (copy := copies.prepared_at(ctx.cwd)) is None:
            return None
        from .running.tool_paths import redirect_call

        return redirect_call(event, copy.view, ctx.cwd)

    @omk.on("session_shutdown")
    async def clean_up(event: SessionShutdown, ctx: Context) -> None:
        in_worktree.close()
        if event.reason in ("quit", "reload"):
            await copies.shut_down()

    @omk.on("checkup")
    async def name_kept_copies(event: Checkup, ctx: Context) -> None:
        if not copies_folder().exists():
            return
        with contextlib.suppress(OmkError):  # where there are no snapshots, there are no copies
            for kept in await copies.kept(ctx):
                event.notes.append(
                    f"An agent's work waits in {short_path(kept.path)} ({kept.name})."
                )

    @omk.command("bisect", hint='[--revert] "command"', complete=lambda _: ["--revert"])
    async def bisect(args: str, ctx: Context) -> None:
        """Find the step of this session at which a check began to fail"""
        from .bisect.command import run_bisect

        await run_bisect(args, copies.snapshots(), copies, ctx)
