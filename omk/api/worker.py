"""A cluster's worker, as the `cluster` extension sees it. Other extensions need none of this."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from omk.agent.tool import Tool
from omk.ai.messages import Message
from omk.ai.model import Model
from omk.ai.request import Request
from omk.api._relay import hold_slot, installation, open_pipe
from omk.api.agents import ReplyPart
from omk.api.context import Context
from omk.system.secrets.files import may_hold_secrets

__all__ = [
    "ToolRunner",
    "WorkerLaunch",
    "WorkerRuntime",
    "hold_slot",
    "installation",
    "may_hold_secrets",
    "open_pipe",
]


class WorkerLaunch(Struct):
    """The first line that a worker's omk reads: whose project it serves, and how."""

    root: str
    """The project's folder on the client's machine."""
    inode: int
    """Of that folder, by which a worker knows that it sees the very same one."""
    below: str
    """The client's working folder, from `root`."""
    trusted: bool
    settings: dict[str, Any]
    command_guards: list[str]
    """The client's extensions that handle `shell_start`. No command may run without them."""


class ToolRunner(Protocol):
    """Runs the calls of an agent whose conversation is on another machine."""

    @property
    def ctx(self) -> Context:
        """What its tools and guards get."""

    def follow(self, messages: Sequence[Message], model: Model | None) -> None:
        """Tools tell from these what the model has read, and how much output it can take."""

    async def settle(self) -> None:
        """The agent has stopped, so its background jobs end."""

    async def close(self) -> None:
        """End it."""


class WorkerRuntime(Protocol):
    """What a worker's omk does that no session offers through `ctx`."""

    @property
    def ctx(self) -> Context:
        """That of a session with no prompts, in the project or in an empty folder in its place."""

    async def stream(self, request: Request, on_part: Callable[[ReplyPart], None]) -> None:
        """Send a request to this machine's address for its model, with this machine's key.

        The client has admitted it, and bills it. Raises ProviderError.
        """

    def tool(self, name: str, toolset: str | None) -> Tool | None:
        """One of this machine's tools. Its toolset is switched on."""

    def tool_runner(self, name: str, cwd: Path, *, read_only: bool) -> ToolRunner:
        """For an agent that works in `cwd`. Close it after use."""

    def describe(self, cwd: Path) -> str:
        """What a model is told of this machine and a folder. It blocks."""
