"""The agents service: sub-agents in roles, and trial merges of their work."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from omk.agent.tool import Tool
from omk.api.agents import Agent, CostCap, Remote
from omk.api.context import Context
from omk.api.services.copies import Copy, WorkingCopy
from omk.api.services.snapshots import Applied
from omk.config.settings.sections import SettingsSection
from omk.errors import OmkError

FailureKind = Literal["nonzero_exit", "refusal", "budget_exhausted", "stopped", "worker_lost"]
"""Why a sub-agent gave no answer."""


class AgentFailed(OmkError):
    """A sub-agent gave no answer. `nonzero_exit` means that its model or its program failed."""

    def __init__(self, kind: FailureKind, message: str, cause: OmkError | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.cause = cause
        """What the run ended with, such as a `ProviderError`."""


@dataclass(frozen=True)
class Role:
    """What a sub-agent is told, which model it uses and what it may do."""

    name: str
    description: str = ""
    prompt: str = ""
    route: str = ""
    """A route, a model or `cli/…`. Empty for the parent's."""
    effort: str = ""
    read_only: bool = False
    tools: Sequence[str] | None = None
    """Patterns for the tools that it gets. None for all of its parent's."""
    denied: Sequence[str] = ()
    toolsets: Sequence[str] = ()
    """Those that its job needs. It gets them only if the session has them on."""
    skills: Sequence[str] = ()
    """The names of those whose text it gets from the start."""
    hooks: SettingsSection | None = None
    """Hooks that hold while it works."""
    servers: SettingsSection | None = None
    """MCP servers for it alone, by name."""
    max_turns: int | None = None
    background: bool = False
    isolated: bool = False
    path: Path | None = None
    """The file that defines it."""
    caveat: str | None = None
    """What that file asks for and omk does not do."""


class Trial(Struct, frozen=True):
    """A merge that has not been applied, as two snapshots."""

    before: str
    """The files as they are now."""
    merged: str
    """What they would become."""


TrialCheck = Callable[[Trial], Awaitable[None]]
"""Checks `merged` in a prepared copy, and raises an exception of the caller's own to refuse it."""


class Worker(Protocol):
    """A sub-agent at work in a role. Close its `agent` after use."""

    @property
    def agent(self) -> Agent:
        """The sub-agent that does the work."""

    async def run(self, prompt: str) -> str:
        """Its answer. Call it again to continue the conversation. Raises AgentFailed."""

    async def ask(self, prompt: str, schema: Any) -> Any:
        """An answer that fits a JSON Schema. Also raises the errors of `omk.api.schema`."""


class Agents(Protocol):
    """Starts sub-agents in roles, and brings back what they did. Its methods raise OmkError."""

    def roles(self, ctx: Context) -> Mapping[str, Role]:
        """Every role, by its name."""

    def role(self, name: str, ctx: Context) -> Role:
        """One role. The error for an unknown name suggests a near one."""

    def model_for(self, route: str, effort: str, ctx: Context) -> str:
        """The name that `ctx.spawn` takes: `cli/…` if the route names an outside agent."""

    def is_outside(self, role: Role) -> bool:
        """Whether another agent's program plays the role. It cannot be given omk's tools."""

    def require_program(self, name: str, ctx: Context) -> None:
        """Raises if this outside agent could not be started."""

    def require_tools(self, patterns: Sequence[str], ctx: Context) -> None:
        """Raises for a pattern that matches no tool which a sub-agent could get."""

    async def start(
        self,
        role: Role,
        ctx: Context,
        *,
        label: str = "",
        copy: Copy | None = None,
        cwd: Path | None = None,
        resume: str | None = None,
        tools: Sequence[Tool | Callable[..., Any]] = (),
        cap: CostCap | None = None,
        remote: Remote | None = None,
    ) -> Worker:
        """Start an agent in `copy`, in `cwd` or in the session's folder, with these extra tools.

        `resume` is the id of an earlier agent whose conversation it continues.
        For another route or effort, pass `dataclasses.replace(role, route=…)`. An agent
        whose copy is on a worker runs there. `remote` is a worker for one that has no copy.
        """

    async def resume_copy(self, stored: Mapping[str, str], ctx: Context) -> WorkingCopy | None:
        """The copy that was stored as `{"id": copy.id}`, if it is still there.

        Sessions and goals of the first release name a git worktree instead. If that still exists,
        the user is told where it is, and the result is None.
        """

    async def trial_merge(self, base: str, work: str, check: TrialCheck, ctx: Context) -> Applied:
        """Merge the changes between two snapshots into the files, but only if `check` passes.

        For an agent's work, pass `copy.base` and `await copy.snapshot()`. Any number can be on
        trial at once. If the files change during a check, it is called again with the new merge,
        so what is applied is exactly what passed. It is one edit that the guards judge and /undo
        takes back. Raises MergeConflict, what `check` raises, or OmkError if a guard refuses.
        """

    async def save_patch(self, old: str, new: str, ctx: Context) -> Path:
        """Save the changes between two snapshots in the project's state, for `git apply`."""
