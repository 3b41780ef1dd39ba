"""A sub-agent, as the extension that spawned it sees it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from msgspec import Struct

from omk.agent.events import Event
from omk.agent.tool import Tool
from omk.ai.deltas import Delta
from omk.ai.messages import AssistantMessage, Usage
from omk.ai.model import Model
from omk.ai.request import Request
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
        """A sentence that says so, once nothing is left. Until then None."""
        if self.total is None or self.spent < self.total - 1e-9:
            return None
        return f"{dollars(self.spent)} spent, and the budget is {dollars(self.total)}"


class Agent(Protocol):
    """A sub-agent: a conversation of its own, under its parent's budget, guards and Escape."""

    @property
    def id(self) -> str:
        """Its id, which stays the same when it is continued later."""

    @property
    def name(self) -> str:
        """The name that it was spawned with, such as its role."""

    @property
    def parent(self) -> "Agent | None":
        """The agent that spawned it. None if the top session did."""

    @property
    def cwd(self) -> Path:
        """Its working folder."""

    @property
    def read_only(self) -> bool:
        """Whether it may change nothing."""

    @property
    def session(self) -> "SessionView":
        """Its conversation, to read."""

    @property
    def model(self) -> Model:
        """The model that it is using."""

    @property
    def running(self) -> bool:
        """Whether a `run` is under way."""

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

    def abort(self) -> None:
        """End the current run, which then raises."""

    def subscribe(self, listener: Callable[[Event], Awaitable[None] | None]) -> Callable[[], None]:
        """Get every event. Returns the way to stop."""

    async def close(self) -> None:
        """End it and its sub-agents. `spawn(resume=id)` brings a saved one back."""


class ReplyPart(Struct):
    """What has arrived of a reply since its last part."""

    deltas: list[Delta]
    usage: Usage
    """Of the whole reply so far."""
    finished: AssistantMessage | None = None
    """The whole reply, in the last part of one that did not fail."""


class Remote(Protocol):
    """Another machine that sends a sub-agent's requests, with its own keys, and may run its tools.

    The conversation, the guards and the budget stay in this process.
    """

    @property
    def worker(self) -> str:
        """The machine's name."""

    @property
    def environment(self) -> str | None:
        """What the model is told of the machine, if its tools run there."""

    async def stream(
        self, request: Request, on_part: Callable[[ReplyPart], Awaitable[None]]
    ) -> None:
        """Send a request that has been redacted and admitted. Raises ProviderError."""

    def tools(self, inherited: Sequence[Tool]) -> list[Tool]:
        """What the agent gets in place of these tools."""

    def serve(self, agent: Agent) -> None:
        """Called once, with the agent that was spawned."""


@runtime_checkable
class AgentViewer(Protocol):
    """What `ctx.ui` also is where there is a transcript. Test for it with `isinstance`."""

    def follow_agent(self, agent: Agent) -> None:
        """Show a new sub-agent's progress in the transcript.

        It goes in the row of the call whose progress has the agent's id as `details["session"]`,
        or else in a row of its own.
        """

    async def watch_agent(self, agent: Agent) -> bool:
        """Show a sub-agent on the whole screen until it is closed. False in the inline mode."""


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
