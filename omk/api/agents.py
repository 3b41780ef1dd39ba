"""A sub-agent, as the extension that spawned it sees it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from omk.agent.events import Event
from omk.ai.messages import Usage
from omk.ai.model import Model
from omk.system.text import dollars

if TYPE_CHECKING:
    from omk.api.context import Context, SessionView


@dataclass(eq=False)
class CostCap:
    """US dollars that the agents spawned with it may spend together. omk keeps `spent`."""

    total: float | None
    """With None it only counts."""
    spent: float = 0

    @property
    def exceeded(self) -> str | None:
        """In words, once nothing is left."""
        if self.total is None or self.spent < self.total - 1e-9:
            return None
        return f"{dollars(self.spent)} spent, and the budget is {dollars(self.total)}"


class Agent(Protocol):
    """A conversation of its own, under its parent's budget, guards and Escape."""

    @property
    def id(self) -> str:
        """The same when it is continued later."""

    @property
    def name(self) -> str: ...
    @property
    def parent(self) -> "Agent | None":
        """None if the top session spawned it."""

    @property
    def cwd(self) -> Path: ...
    @property
    def read_only(self) -> bool: ...
    @property
    def session(self) -> "SessionView": ...
    @property
    def model(self) -> Model: ...
    @property
    def running(self) -> bool: ...
    @property
    def cost(self) -> float:
        """US dollars, its own sub-agents included."""

    @property
    def unpriced(self) -> int:
        """How many requests `cost` leaves out, because no price is known for them."""

    async def run(self, prompt: str) -> str:
        """The final answer. Raises OmkError if the run fails or is aborted.

        Cancelling the call aborts the run. Call it again to continue the conversation.
        """

    async def steer(self, text: str) -> bool:
        """Queue a message in the current run. False if there is none."""

    def abort(self) -> None: ...

    def subscribe(self, listener: Callable[[Event], Awaitable[None] | None]) -> Callable[[], None]:
        """Get every event. Returns the way to stop."""

    async def close(self) -> None:
        """End it and its sub-agents. `spawn(resume=id)` brings a saved one back."""


class Errand(Protocol):
    """One prompt for an agent that is a program of its own. Raise OmkError to fail it."""

    target: str
    """The model's name after the prefix."""
    prompt: str
    instructions: str
    ctx: "Context"
    """The sub-agent's: its folder, whether it is read-only, and a session to store things in."""
    parent: "Context"
    """That of the session which spawned it. Start the program through this one's guards."""

    def charge(self, usage: Usage) -> None:
        """What this prompt has used so far, cost included. It counts even if the errand fails."""
