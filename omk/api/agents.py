"""A sub-agent, as the extension that spawned it sees it."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol

from omk.agent.events import Event
from omk.ai.model import Model
from omk.sessions.tree import SessionTree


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
    def session(self) -> SessionTree: ...
    @property
    def model(self) -> Model: ...
    @property
    def running(self) -> bool: ...
    @property
    def cost(self) -> float:
        """US dollars, its own sub-agents included."""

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
