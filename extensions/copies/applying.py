"""Applies a copy's work as a tool call, so that hooks, rules and /undo treat it as an edit."""

from collections.abc import Iterable
from pathlib import Path

from omk.api import Context, Effects, OmkError, ShellResult, in_thread
from omk.api.calls import as_call
from omk.api.services.snapshots import Applied, Snapshots

from .copy import PreparedCopy
from .preparing.new_dependencies import install, install_commands
from .preparing.preparation import shared_folders


async def apply_guarded(
    snapshots: Snapshots,
    target: PreparedCopy | None,
    old: str,
    new: str,
    expect: str | None,
    ctx: Context,
) -> Applied:
    """Without a `target`, the changes go to the user's files."""
    root = target.path if target else await snapshots.root()
    # `changes` leaves out a file that is added where `old` ignored a folder.
    added = set(await snapshots.files(new)) - set(await snapshots.files(old))
    files = sorted(added | {change.path for change in await snapshots.changes(old, new)})
    try:
        diff = await snapshots.diff(old, new)
    except OmkError:  # it is too long to show
        diff = "\n".join(files)
    effects = Effects(writes=[root / path for path in files], diff=lambda: diff)

    async def apply() -> Applied:
        return await (target or snapshots).apply(old, new, expect=expect)

    return await as_call(ctx, "merge", {"files": files}, effects, apply)


async def install_added(
    snapshots: Snapshots,
    target: PreparedCopy | None,
    applied: Applied,
    timeout: float,
    ctx: Context,
) -> None:
    """Work that needs a new package would not run where it has been applied."""
    root = await snapshots.root()

    async def dependencies() -> Iterable[Path]:
        return (await in_thread(shared_folders, root, await snapshots.omitted())).values()

    async def run(command: str) -> ShellResult:
        if target:
            return await target.run(command, ctx, timeout=timeout, folder=".")
        ctx.ui.notify(f"Installing the new dependencies: {command}")
        return await ctx.run_shell(command, timeout=timeout, cwd=root)

    commands = await install_commands(snapshots, applied.before, applied.after, dependencies)
    await install(commands, run, ctx)
