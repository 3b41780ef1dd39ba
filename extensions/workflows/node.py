"""One call of `wf.agent` that has to be run: by a sub-agent, or from the script's `fake`."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from omk.api import (
    Agent,
    Context,
    CostCap,
    Effects,
    Event,
    OmkError,
    Remote,
    ToolCheck,
    TurnEnd,
    resolve_path,
)
from omk.api.calls import as_call
from omk.api.schema import InvalidAnswer, InvalidSchema, SchemaValidator
from omk.api.services.agents import AgentFailed, Agents, Role
from omk.api.services.cluster import Cluster, ClusterUnavailable, WorkerLost
from omk.api.services.copies import CopyUnavailable, WorkingCopy

from .errors import NodeFailed
from .journal import MAX_TEXT_LENGTH, Journal
from .resume import EVERYTHING, ResumeCache
from .work import IsolatedWork, WorkRecord

Ask = Callable[[str], Awaitable[str]]
MAX_LOST_WORKERS = 2
"""How often a node starts anew because its worker was lost."""


class NodeOptions(msgspec.Struct, forbid_unknown_fields=True):
    """The options of `wf.agent`."""

    schema: Any = None
    role: str = ""
    model: str = ""
    effort: str = ""
    isolation: Literal["worktree"] | None = None
    based_on: str | None = None
    """The patch file of the work that its copy starts with."""
    read_only: bool = False
    tools: list[str] | None = None
    cwd: str = ""
    timeout: Annotated[float, Meta(gt=0)] = 3600
    max_retries: Annotated[int, Meta(ge=0, le=10)] = 2


@dataclass(frozen=True)
class NodeEnvironment:
    """What all nodes of one run share."""

    agents: Agents
    cluster: Cluster | None
    ctx: Context
    journal: Journal
    cache: ResumeCache
    work: IsolatedWork
    budget: CostCap
    adapter: str
    """Who answers: `omk`, `fake` or an outside agent."""
    fake: Callable[[str], Awaitable[dict[str, Any]]]
    """Gives the script's own response to a prompt."""
    by_model: bool
    """The model started the run, so the models that it names are not the user's choice."""


class Node:
    """Runs one node, and notes which files it used, so that a resumed run can tell if it holds."""

    def __init__(self, environment: NodeEnvironment, call: int, prompt: str, label: str) -> None:
        self._environment = environment
        self._agents = environment.agents
        self._ctx = environment.ctx
        self.call = call
        self.prompt = prompt
        self.label = label
        self.facts: dict[str, Any] = {}
        """Fields for the journal, however the node ends."""
        self._attempts = 0
        self._agent: Agent | None = None
        self._copy: WorkingCopy | None = None
        self._used_paths: list[Path] = []
        self._may_have_used_anything = False
        self._may_have_written = False

    async def run(self, given: dict[str, Any]) -> dict[str, Any]:
        """The `result`, `work` and `used` of its last line in the journal. Raises NodeFailed."""
        options, role = self._validate(given)
        lost = 0
        while True:
            try:
                return await self._run_once(options, role)
            except NodeFailed as failure:
                lost += 1
                if failure.kind != "worker_lost" or lost > MAX_LOST_WORKERS:
                    raise
                self._add_attempt(kind=failure.kind, errors=[str(failure)])

    async def _run_once(self, options: NodeOptions, role: Role) -> dict[str, Any]:
        try:
            return await self._run(options, role)
        except NodeFailed:
            raise
        except AgentFailed as error:
            raise NodeFailed(error.kind, str(error)) from None
        except InvalidAnswer as error:
            raise NodeFailed(error.kind, str(error), error.answer) from None
        except WorkerLost as error:
            raise NodeFailed("worker_lost", str(error)) from None
        except ClusterUnavailable as error:
            raise NodeFailed("cluster_failed", str(error)) from None
        except (InvalidSchema, CopyUnavailable) as error:
            raise NodeFailed("internal_error", str(error)) from None
        except OmkError as error:
            raise NodeFailed("spawn_failure", str(error)) from None

    def _validate(self, given: dict[str, Any]) -> tuple[NodeOptions, Role]:
        """Finds the mistakes of the script's author before anything is paid for."""
        try:
            options = msgspec.convert(given, NodeOptions)
            role = self._agents.role(options.role, self._ctx) if options.role else Role("agent")
            if not self.prompt.strip() or (options.cwd and options.isolation):
                raise OmkError("A node needs a prompt, and takes cwd or isolation but not both.")
            if options.based_on and not options.isolation:
                raise OmkError('based_on needs isolation="worktree".')
            self._agents.require_tools(options.tools or (), self._ctx)
            self._agents.model_for(options.model, options.effort, self._ctx)
            if not resolve_path(options.cwd or ".", self._ctx.cwd).is_dir():
                raise OmkError(f"There is no folder {options.cwd}.")
        except (msgspec.ValidationError, OmkError) as error:
            raise NodeFailed("internal_error", str(error)) from None
        return options, role

    async def _run(self, options: NodeOptions, role: Role) -> dict[str, Any]:
        validator = None if options.schema is None else SchemaValidator(options.schema)
        self._require_budget()
        if self._environment.cluster is None or self._environment.adapter == "fake":
            self._record_turn(None)
        async with AsyncExitStack() as cleanup:
            cleanup.callback(self._note_duration, time.monotonic())
            if self._environment.adapter == "fake":
                ask: Ask = self._ask_fake
            else:
                ask = await self._start_agent(role, options, cleanup)

            async def attempt(prompt: str) -> str:
                self._require_budget()
                try:
                    return await asyncio.wait_for(ask(prompt), options.timeout)
                except TimeoutError:
                    raise NodeFailed("timeout", f"No answer in {options.timeout:g} s.") from None

            if validator:
                repairs = options.max_retries
                result = await validator.ask(attempt, self.prompt, repairs, self._record_attempt)
            else:
                result = await attempt(self.prompt)
            work = await self._work(options.based_on) if options.isolation else None
        if self._may_have_used_anything:
            used = [EVERYTHING]
        else:
            used = self._environment.cache.names(self._used_paths)
        return {"result": result, "work": work, "used": used or None}

    def _require_budget(self) -> None:
        if exceeded := self._environment.budget.exceeded:
            raise NodeFailed("budget_exhausted", f"{exceeded}.")

    async def _start_agent(self, role: Role, options: NodeOptions, cleanup: AsyncExitStack) -> Ask:
        role = replace(
            role,
            route=await self._route(options) or role.route,
            effort=options.effort or role.effort,
            read_only=role.read_only or options.read_only,
            tools=role.tools if options.tools is None else options.tools,
        )
        cluster = self._environment.cluster
        is_outside = self._agents.is_outside(role)
        if options.isolation:
            name = f"node-{self.call} {self.label}"
            work = self._environment.work
            self._copy = await work.open_copy(name, options.based_on, here=is_outside)
            cleanup.push_async_callback(self._leave_copy, self._copy)
        elif role.isolated:
            raise NodeFailed("internal_error", f'{role.name} needs isolation="worktree".')
        cwd = await self._allowed_folder(options.cwd, role) if options.cwd else None
        remote = self._copy.remote if self._copy else None
        if cluster and not (self._copy or is_outside):
            remote = await cleanup.enter_async_context(cluster.slot(self._ctx))
        if cluster:
            self._record_turn(remote)
        budget = self._environment.budget
        worker = await self._agents.start(
            role, self._ctx, label=self.label, copy=self._copy, cwd=cwd, cap=budget, remote=remote
        )
        self._agent = worker.agent
        cleanup.push_async_callback(self._close, worker.agent)
        if worker.agent.model.provider == "cli":  # omk does not see an outside agent's calls
            self._may_have_used_anything = True
            self._may_have_written = True
        worker.agent.subscribe(self._watch)
        return worker.run

    async def _route(self, options: NodeOptions) -> str:
        """The route that the script or `--agent` asks for. Empty for the role's own."""
        adapter = self._environment.adapter
        route = self._agents.model_for(options.model, "", self._ctx)
        if adapter != "omk" and not route.startswith("cli/"):
            route = f"cli/{adapter}/{route}".rstrip("/")
        if route and self._environment.by_model:
            await self._ctx.require_model_approval(route)
        return route

    async def _allowed_folder(self, folder: str, role: Role) -> Path:
        """Guards let an agent work in its own folder, so they must first allow that folder."""
        path = resolve_path(folder, self._ctx.cwd).resolve()
        parts = Path(os.path.relpath(path, self._ctx.cwd.resolve())).parts
        if any(part.startswith(".") for part in parts):  # hidden, or outside
            effects = Effects(reads=[path]) if role.read_only else Effects(writes=[path])
            arguments = {"agent": role.name, "prompt": self.prompt, "cwd": str(path)}
            await as_call(self._ctx, "task", arguments, effects, lambda: asyncio.sleep(0))
        return path

    async def _watch(self, event: Event) -> None:
        if isinstance(event, ToolCheck):
            effects = event.effects
            # A call that declares nothing, such as `task`, may have others do the touching.
            declared = effects and (effects.reads or effects.writes or effects.urls)
            if not (effects and declared) or effects.commands:
                self._may_have_used_anything = True
                self._may_have_written = True
                return
            for path in (*effects.reads, *effects.writes):
                self._note_use(path)
            if effects.writes:
                self._may_have_written = True
        elif isinstance(event, TurnEnd) and self._may_have_written and not self._copy:
            await self._environment.cache.note_files()

    def _note_use(self, path: Path) -> None:
        """A file in the node's copy stands for the project's."""
        copy = self._copy
        if copy and path.is_relative_to(copy.cwd):
            self._used_paths.append(self._ctx.cwd / path.relative_to(copy.cwd))
        elif copy and path.is_relative_to(copy.path):
            self._may_have_used_anything = True
        else:
            self._used_paths.append(path)

    def _record_turn(self, remote: Remote | None) -> None:
        worker = self.facts["worker"] = remote.worker if remote else None
        self._environment.journal.add("agent_run", call=self.call, worker=worker)

    def _note_duration(self, started: float) -> None:
        self._add_to("durationMs", round((time.monotonic() - started) * 1000))

    def _add_to(self, fact: str, amount: float) -> None:
        """An attempt whose worker was lost counts too."""
        self.facts[fact] = self.facts.get(fact, 0) + amount

    async def _close(self, agent: Agent) -> None:
        await agent.close()
        self.facts |= {"model": agent.model.ref, "session": agent.id}
        self._add_to("cost", agent.cost)
        if agent.unpriced:
            self._add_to("unpriced", agent.unpriced)

    async def _work(self, based_on: str | None) -> dict[str, Any]:
        work = WorkRecord()
        if self._copy and self._agent:
            await self._agent.close()  # its jobs must have ended before its files are taken
            work = await self._environment.work.collect(self._copy, based_on)
        return msgspec.structs.asdict(work)

    async def _leave_copy(self, copy: WorkingCopy) -> None:
        if kept := await copy.close():
            self.facts["kept"] = str(kept.path)

    async def _ask_fake(self, prompt: str) -> str:
        # By the first prompt, so that a repair goes on with the same rule.
        response = await self._environment.fake(self.prompt)
        cost = max(float(response.get("cost", 0)), 0)
        self._environment.budget.spent += cost
        self._add_to("cost", cost)
        if kind := response.get("fail"):
            raise NodeFailed(str(kind), str(response.get("stderr", kind)))
        return str(response.get("text", ""))

    def _record_attempt(self, number: int, problem: InvalidAnswer | None) -> None:
        fields: dict[str, Any] = {"kind": "ok"}
        if problem:
            fields = {
                "kind": problem.kind,
                "errors": str(problem).split("\n"),
                "rawText": problem.answer[:MAX_TEXT_LENGTH],
            }
        self._add_attempt(**fields)

    def _add_attempt(self, **fields: Any) -> None:
        self._attempts += 1
        self._environment.journal.add("attempt", call=self.call, n=self._attempts, **fields)
