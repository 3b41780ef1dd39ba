"""The pull requests service: brings a pull request's commits into the user's repository."""

from typing import Protocol

from msgspec import Struct

from omk.api.context import Context


class PullRequest(Struct, frozen=True):
    """A pull request whose commits git has. Its change is the range `base..head`."""

    number: int
    title: str
    url: str
    base: str
    """The commit at which it left its base branch."""
    head: str


class PullRequests(Protocol):
    """Reads the pull requests of the repository that the session works in."""

    async def fetch(self, number: int, ctx: Context) -> PullRequest:
        """It changes no file, index or ref. Raises OmkError, as without `gh` or a login."""
