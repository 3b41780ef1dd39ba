"""/commit, /pr and /land: the steps after the work is done. Each loads when it is first used."""

from omk.api import Context, Extension, SessionTreeEvent
from omk.api.services.pull_requests import PullRequest, PullRequests


class GitHubPullRequests(PullRequests):
    """Pull requests by way of `gh`."""

    async def fetch(self, number: int, ctx: Context) -> PullRequest:
        from .pr.fetching import fetch_pull_request

        return await fetch_pull_request(number, ctx)


def activate(omk: Extension) -> None:
    omk.provide(PullRequests, GitHubPullRequests())

    @omk.command("commit", hint="[message]", fallback=True)
    async def commit(args: str, ctx: Context) -> None:
        """Commit what this session changed, and leave your own changes as they are"""
        from .commit.command import run_commit

        await run_commit(omk, args, ctx)

    @omk.command("pr", hint="[--yes] [--draft] [title]", fallback=True)
    async def pr(args: str, ctx: Context) -> None:
        """Push this branch and open a pull request, with the verdict's report as its body"""
        from .pr.command import run_pr

        await run_pr(omk, args, ctx)

    @omk.command("land", hint="[--yes] [--remove] [branch]", fallback=True)
    async def land(args: str, ctx: Context) -> None:
        """Merge this worktree into the branch it came from, once the checks pass on the result"""
        from .land.command import run_land

        await run_land(omk, args, ctx)

    @omk.on("session_tree")
    def moved(event: SessionTreeEvent, ctx: Context) -> None:
        from .land.going_back import warn_of_landings

        warn_of_landings(event, ctx)
