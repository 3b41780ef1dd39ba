"""The `Agents` service. It is made at start-up, so it imports its parts when they are needed."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omk.api import Context, CostCap, Extension, OmkError, Remote, Tool
from omk.api.services.agents import Role, TrialCheck, Worker
from omk.api.services.copies import Copies, Copy, WorkingCopy
from omk.api.services.snapshots import Applied, Snapshots

if TYPE_CHECKING:
    from .isolation.task_copies import TaskCopies
    from .isolation.trials import TrialMerger
    from .launcher import AgentLauncher


class AgentsService:
    """Puts the extension's parts together. `omk.api.services.agents` describes each method."""

    def __init__(self, omk: Extension) -> None:
        self._omk = omk

    @cached_property
    def launcher(self) -> "AgentLauncher":
        from .launcher import AgentLauncher

        return AgentLauncher(self._omk)

    @cached_property
    def _isolation(self) -> "TaskCopies":
        from .isolation.task_copies import TaskCopies

        return TaskCopies(*self._snapshots_and_copies())

    @cached_property
    def _merger(self) -> "TrialMerger":
        from .isolation.trials import TrialMerger

        return TrialMerger(*self._snapshots_and_copies())

    def _snapshots_and_copies(self) -> tuple[Snapshots, Copies]:
        snapshots = self._omk.service(Snapshots)
        copies = self._omk.service(Copies)
        if not (snapshots and copies):
            raise OmkError("Isolated work needs the checkpoints and copies extensions.")
        return snapshots, copies

    def load_tools(self, ctx: Context) -> None:
        """Register the `agents` toolset."""
        from .tasks.background import BackgroundTasks
        from .tasks.tools import TaskTools

        tools = TaskTools(self.launcher, lambda: self._isolation, BackgroundTasks(self._omk))
        tools.register(self._omk, ctx)

    def roles(self, ctx: Context) -> Mapping[str, Role]:
        return self.launcher.roles(ctx).all

    def role(self, name: str, ctx: Context) -> Role:
        return self.launcher.roles(ctx).get(name)

    def model_for(self, route: str, effort: str, ctx: Context) -> str:
        return self.launcher.model_for(route, effort, ctx)

    def is_outside(self, role: Role) -> bool:
        return self.launcher.is_outside(role)

    def require_program(self, name: str, ctx: Context) -> None:
        self.launcher.outside.require(name, ctx)

    def require_tools(self, patterns: Sequence[str], ctx: Context) -> None:
        self.launcher.require_tools(patterns, ctx)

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
        return await self.launcher.start(
            role,
            ctx,
            label=label,
            copy=copy,
            cwd=cwd,
            resume=resume,
            tools=tools,
            cap=cap,
            remote=remote,
        )

    async def resume_copy(self, stored: Mapping[str, str], ctx: Context) -> WorkingCopy | None:
        return await self._isolation.resume(stored, ctx)

    async def trial_merge(self, base: str, work: str, check: TrialCheck, ctx: Context) -> Applied:
        return await self._merger.merge(base, work, check, ctx)

    async def save_patch(self, old: str, new: str, ctx: Context) -> Path:
        return await self._isolation.save_patch(old, new, ctx)
