"""Runs the open trials of one variant, in a session that has that variant's flags."""

import asyncio
import contextlib
import time
from collections import Counter
from pathlib import Path

from omk.api import (
    Block,
    Context,
    Extension,
    OmkError,
    ToolCheck,
    ToolResultEvent,
    UsageError,
    listed,
    short_time,
    text_of,
)
from omk.api.services.cluster import ClusterUnavailable
from omk.api.services.permissions import Permissions

from ..cases.confirming import AlreadyPasses, Confirmer, ReadyCase, SolutionFails
from ..cases.store import CaseStore
from ..services import Services
from ..storage import read_record, write_record
from ..wording import money
from .leaks import Marks, find_marks
from .records import Evaluation, Trial
from .trial import COPY_PREFIX, BudgetSpent, TrialRunner, brief

DEFAULT_CASE_COST = 2.0
DEFAULT_JOBS = 3
MAX_ERRORS_IN_A_ROW = 3
_QUIET_SECONDS = 30
_MODES_THAT_ASK = ("default", "acceptEdits", "dontAsk")


class Batch:
    """Runs trials side by side, and reports each as it ends."""

    def __init__(
        self,
        evaluation: Evaluation,
        cases: CaseStore,
        confirmer: Confirmer,
        services: Services,
        ctx: Context,
    ) -> None:
        self._evaluation = evaluation
        self._cases = cases
        self._confirmer = confirmer
        self._services = services
        self._ctx = ctx
        self._trials: list[Trial] = []
        self._cost_limits: dict[str, float | None] = {}
        self._ready: dict[str, tuple[ReadyCase, Marks] | OmkError] = {}
        self._confirming = {id: asyncio.Lock() for id in evaluation.plan.cases}
        self._runners: list[TrialRunner] = []
        self._errors = Counter[str]()
        """By model, how many trials in a row have ended with one."""
        self._ended_by: OmkError | None = None
        self._last_said = time.monotonic()

    async def check(self, omk: Extension, *, confines: bool) -> None:
        """Raises OmkError for what would spoil every trial of a model, before anything is paid."""
        permissions = omk.service(Permissions)
        if permissions and (reason := permissions.read_only_reason(self._ctx)):
            raise UsageError(f"{reason}, so no model could change a file.")
        mode = permissions.mode if permissions else None
        if mode in _MODES_THAT_ASK and not omk.flag_given("permission-mode"):
            raise UsageError(
                f"In the permission mode {mode}, calls that nobody can approve would fail the "
                f"models. Pass --permission-mode guarded, or name that mode to measure it."
            )
        for model in self._evaluation.plan.models:
            self._cost_limits[model] = await self._cost_limit(model, confines)

    async def run(self, omk: Extension, variant: str, jobs: int | None) -> None:
        """Raises BudgetSpent, or ClusterUnavailable."""
        if self._services.cluster:
            slots = await self._services.cluster.connect(self._ctx)
            jobs = jobs or slots
        await self._salvage_copies()
        omk.on("tool_check")(self._on_call)
        omk.on("tool_result")(self._on_result)
        self._trials = self._evaluation.trials()
        waiting = [x for x in self._trials if x.variant == variant and not x.is_done]
        for trial in waiting:
            trial.state = "unfinished"
        queue = iter(waiting)

        async def work() -> None:
            while not self._ended_by and (trial := next(queue, None)):
                await self._run_trial(trial)

        workers = [asyncio.create_task(work()) for _ in range(jobs or DEFAULT_JOBS)]
        reporter = asyncio.create_task(self._report_while_quiet())
        try:
            await asyncio.gather(*workers)
        finally:
            for task in (*workers, reporter):
                task.cancel()
            await asyncio.wait(workers)
        if self._ended_by:
            raise self._ended_by

    async def _cost_limit(self, model: str, confines: bool) -> float | None:
        agents, ctx = self._services.agents, self._ctx
        given = self._evaluation.plan.limits.cost
        name = agents.model_for(model, "", ctx)
        if name.startswith("cli/"):
            if self._services.cluster:
                raise UsageError(f"{name} is a program on this machine. Leave out --cluster.")
            agents.require_program(name.removeprefix("cli/"), ctx)
            if confines:
                raise UsageError(f"{model} is a program that cannot work sealed. Add --unsealed.")
            return given
        if (await ctx.find_model(name, needs_key=self._services.cluster is None)).price_known:
            return given or DEFAULT_CASE_COST
        if given or ctx.settings.budget.max_cost:
            raise UsageError(
                f'omk knows no price for {model}, so it cannot hold a cost cap. State its "cost" '
                "in models.json."
            )
        return None

    async def _run_trial(self, trial: Trial) -> None:
        try:
            case, marks = await self._confirmed(trial.case)
            if self._errors[trial.model] >= MAX_ERRORS_IN_A_ROW:
                raise OmkError(f"not tried, after {MAX_ERRORS_IN_A_ROW} errors in a row")
            await self._attempt(trial, case, marks)
        except (BudgetSpent, ClusterUnavailable) as error:
            self._ended_by = self._ended_by or error
            return
        except OmkError as error:
            trial.state = "error"
            trial.reason = brief(str(error), self._ctx)
            self._evaluation.save(trial)
        self._report(trial)

    async def _attempt(self, trial: Trial, case: ReadyCase, marks: Marks) -> None:
        limit = self._cost_limits[trial.model]
        runner = TrialRunner(trial, case, marks, limit, self._evaluation, self._services, self._ctx)
        self._runners.append(runner)
        try:
            await runner.run()
            self._errors[trial.model] = 0
        except OmkError:
            self._errors[trial.model] += 1
            raise
        finally:
            self._runners.remove(runner)

    async def _confirmed(self, id: str) -> tuple[ReadyCase, Marks]:
        """Dependencies may have changed since the case was added, so it is confirmed again."""
        async with self._confirming[id]:
            if id not in self._ready:
                try:
                    case = self._cases.read(id)
                    files = await self._cases.files(case, self._services.snapshots)
                    ready = await self._confirmer.confirm(case, files)
                    self._ready[id] = ready, await find_marks(ready, self._services.snapshots)
                except AlreadyPasses as error:
                    self._ready[id] = OmkError(f"the case does not hold here: {error}")
                except SolutionFails as error:
                    self._ready[id] = OmkError(
                        f"the case does not hold here (try --network or --unsealed): {error}"
                    )
        if isinstance(found := self._ready[id], OmkError):
            raise found
        return found

    async def _salvage_copies(self) -> None:
        """A kill leaves trials' work in their copies. It goes into the trials' files."""
        copies = self._services.copies
        for kept in await copies.kept(self._ctx):
            is_trial = kept.name.startswith(COPY_PREFIX)
            if is_trial and (copy := await copies.reopen(kept.id, self._ctx)):
                file = Path(kept.name.removeprefix(COPY_PREFIX))
                with contextlib.suppress(OmkError):  # its evaluation has been removed
                    trial = read_record(file, Trial)
                    trial.snapshot = await copy.snapshot()
                    write_record(file, trial)
                await copy.discard()

    def _runner_of(self, ctx: Context) -> TrialRunner | None:
        agent = ctx.agent
        while agent and agent.parent:
            agent = agent.parent
        return next((x for x in self._runners if agent and x.agent_id == agent.id), None)

    def _on_call(self, event: ToolCheck, ctx: Context) -> Block | None:
        runner = self._runner_of(ctx)
        return runner.check_call(event) if runner else None

    def _on_result(self, event: ToolResultEvent, ctx: Context) -> None:
        if runner := self._runner_of(ctx):
            runner.note_output(text_of(event.content))

    def _report(self, trial: Trial) -> None:
        words = [f"{trial.state:<6}", trial.case, trial.label]
        if trial.turns:
            words += [money(trial.cost, trial.unpriced), short_time(trial.seconds)]
        self._say([*words, trial.reason])

    async def _report_while_quiet(self) -> None:
        """A trial can take half an hour, and so much silence would look like a hang."""
        while True:
            await asyncio.sleep(self._last_said + _QUIET_SECONDS - time.monotonic())
            if time.monotonic() - self._last_said >= _QUIET_SECONDS:
                trials = self._trials
                spent = money(sum(x.cost for x in trials), sum(x.unpriced for x in trials))
                running = listed((x.status for x in self._runners), DEFAULT_JOBS)
                self._say([f"{spent} so far", running or "preparing"])

    def _say(self, words: list[str]) -> None:
        total = str(len(self._trials))
        ended = sum(x.state != "unfinished" for x in self._trials)
        self._ctx.ui.notify("  ".join([f"[{ended:>{len(total)}}/{total}]", *filter(None, words)]))
        self._last_said = time.monotonic()
