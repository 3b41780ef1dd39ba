"""Removes a worktree that has landed. omk works in it, so that happens as omk quits."""

import filecmp
from dataclasses import replace
from pathlib import Path

from omk.api import Context, Extension, OmkError, SessionShutdown, listed, run_to_end, short_path
from omk.api.services.snapshots import Snapshots

from ..command_line import MAX_NAMED
from ..repository import Repository


async def own_ignored_files(worktree: Repository, main: Path, snapshots: Snapshots) -> list[str]:
    """The ignored files that only the worktree has, and that cannot be made again."""

    def is_copy(file: Path) -> bool:
        twin = main / file.relative_to(worktree.root)
        return file.is_file() and twin.is_file() and filecmp.cmp(file, twin, shallow=False)

    ignored = (await snapshots.omitted()).ignored
    lost = (await snapshots.uncovered([worktree.root / name for name in ignored])).lost
    small = (worktree.root / name for name in ignored if not name.endswith("/"))
    files = (file for file in dict.fromkeys([*small, *lost]) if not is_copy(file))
    return [file.relative_to(worktree.root).as_posix() for file in files]


async def user_wants_removal(branch: str, ignored: list[str], ctx: Context) -> bool:
    text = f"That deletes its folder and the branch {branch}. /resume can fork the conversation."
    if ignored:
        text += f" These ignored files go too: {listed(ignored, MAX_NAMED)}."
    return await ctx.ui.confirm("Remove the worktree and quit omk?", text)


def remove_on_quitting(
    omk: Extension, worktree: Repository, main: Path, branch: str, target: str
) -> None:
    @omk.on("session_shutdown")
    async def on_shutdown(event: SessionShutdown, ctx: Context) -> None:
        if event.reason == "quit" and worktree.root.exists():
            # Deleting its dependencies can outlast the time that a session has to close.
            await run_to_end(remove(ctx))

    async def remove(ctx: Context) -> None:
        config = {"status.showUntrackedFiles": "all"}
        git = replace(worktree.git, folder=main, config=config)
        try:
            tips = ("HEAD", f"refs/heads/{branch}")
            if not all([await worktree.is_ancestor(tip, target) for tip in tips]):
                raise OmkError("it has commits that have not landed.")
            await git.output("worktree", "remove", worktree.root)  # it refuses uncommitted work
            await git.output("branch", "-D", branch)
        except OmkError as error:
            ctx.ui.notify(f"{short_path(worktree.root)} was not removed: {error}", "warning")
