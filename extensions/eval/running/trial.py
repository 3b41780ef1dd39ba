"""Runs one trial: an agent in a sealed copy, sent back while its verdict fails."""

import asyncio
import contextlib
import math
import re
import time
from pathlib import Path

from msgspec.structs import replace

from omk.api import (
    AutoRetryStart,
    Block,
    Context,
    CostCap,
    Effects,
    Event,
    MessageUpdate,
    ModelFault,
    OmkError,
    ProviderError,
    ToolCheck,
    TurnEnd,
    TurnStart,
    dollars,
    one_line,
    plural,
    run_to_end,
    short_time,
)
from omk.api.services.agents import AgentFailed, Role, Worker
from omk.api.services.copies import Seal, SetupFailed, WorkingCopy, sealed
from omk.api.services.snapshots import SnapshotExpired
from omk.api.services.verify import Baseline, Verdict

from ..cases.confirming import ReadyCase
from ..services import Services
from ..storage import write_file
from ..wording import wording
from .leaks import LeakWatch, Marks
from .records import Evaluation, Trial

COPY_PREFIX = "eval:"
"""A trial's copy is named with this and the trial's file, to be found again after a kill."""
_MAX_REASON = 300
# The model's own doing: a reply that cannot be used, or a conversation that no longer fits.
_MODELS_FAULTS = ("malformed", "overflow")


class BudgetSpent(OmkError):
    """The evaluation's budget, or the day's, is used up. The trial can go on later."""

    exit_code = 4


class TrialRunner:
    """The owner of one trial's agent and copy. It keeps the trial's file up to date."""

    def __init__(
        self,
        trial: Trial,
        case: ReadyCase,
        marks: Marks,
        cost_limit: float | None,
        evaluation: Evaluation,
        services: Services,
        ctx: Context,
    ) -> None:
        self._trial = trial
        self._case = case
        self._seal = replace(case.seal, shown=list(case.seal.shown))
        self._leaks = LeakWatch(marks, trial)
        self._cap = CostCap(cost_limit, trial.cost)
        self._evaluation = evaluation
        self._plan = evaluation.plan
        self._services = services
        self._ctx = ctx
        self._base = case.files.before if self._plan.hide_tests else case.files.start
        self._copy: WorkingCopy | None = None
        self._worker: Worker | None = None
        self._unpriced_before = trial.unpriced
        self._working_since: float | None = None
        self._seconds_before = 0.0
        self._excused = 0.0
        """The trial's time before the current round, and what of that round does not count."""
        self._deadline: asyncio.Timeout | None = None
        self._silent_since: float | None = None
        """When the request began of which nothing has arrived yet."""

    @property
    def agent_id(self) -> str | None:
        return self._worker.agent.id if self._worker else None

    @property
    def status(self) -> str:
        trial = self._trial
        doing = "checking" if trial.answered else f"turn {trial.turns + 1}"
        return f"{trial.case} {trial.label} ({doing})"

    async def run(self) -> None:
        """Raises BudgetSpent, or OmkError for what is not the model's failure."""
        self._trial.confined &= self._seal.confines
        self._leaks.saw(self._ctx.system_prompt())  # AGENTS.md is today's
        try:
            with sealed(self._seal):
                await self._forget_if_pruned()
                await self._work()
        finally:
            await run_to_end(self._close())

    def check_call(self, call: ToolCheck) -> Block | None:
        """Takes each call of the agent and of its own sub-agents."""
        self._leaks.wrote(call.input)
        if call.effects is None and call.tool_name not in self._trial.opaque:
            self._trial.opaque.append(call.tool_name)
        if call.effects and self._copy and self._copy.remote:
            return _held_at_home(call.effects, self._seal, self._copy.path)
        return None

    def note_output(self, text: str) -> None:
        """Takes what a tool or a check has printed for them."""
        self._leaks.saw(text)
        # The rest of a long output is saved beside the other trials' conversations.
        saved = re.findall(rf"{re.escape(str(self._ctx.outputs_dir()))}/[\w-]+\.log\b", text)
        self._seal.shown += set(saved).difference(self._seal.shown)

    async def _work(self) -> None:
        trial = self._trial
        feedback = None
        seen = set()
        while True:
            limit = None if trial.answered else await self._ask(feedback)
            verdict = await self._judge()
            attempt = (trial.snapshot, verdict.signature)
            is_last = self._plan.hide_tests or trial.rounds >= self._services.verify.max_rounds
            if verdict.verified or limit or is_last or attempt in seen or not verdict.feedback:
                await self._conclude(verdict, limit)
                return
            seen.add(attempt)
            feedback = verdict.feedback
            self.note_output(feedback)
            trial.answered = False

    async def _ask(self, feedback: str | None) -> str | None:
        """Let the model work until it stops. Returns why, if it did not stop by itself."""
        trial = self._trial
        worker, prompt = (self._worker, "") if self._worker else await self._start()
        self._working_since = time.monotonic()
        self._seconds_before = trial.seconds
        self._excused = 0
        limit = self._limit_reached()
        try:
            if not limit:
                async with asyncio.timeout(self._plan.limits.seconds - trial.seconds) as deadline:
                    self._deadline = deadline
                    await worker.run("\n\n".join(filter(None, [prompt, feedback])))
        except TimeoutError:
            silence = time.monotonic() - (self._silent_since or math.inf)
            if silence > self._plan.limits.seconds / 2:
                self._excuse(silence)
                raise OmkError(f"{trial.model} sent nothing for {short_time(silence)}") from None
            limit = self._out_of_time()
        except AgentFailed as error:
            limit = self._limit_reached() or self._models_fault(error)
        finally:
            self._deadline = None
            self._save()
            self._working_since = None
        assert self._copy is not None
        trial.snapshot = await self._copy.snapshot()
        trial.rounds += 1
        trial.answered = True
        self._save()
        return limit

    async def _start(self) -> tuple[Worker, str]:
        """The agent, and what to tell it first."""
        trial = self._trial
        name = f"{COPY_PREFIX}{self._evaluation.file(trial)}"
        self._copy = await self._services.copies.create(
            name, trial.snapshot or self._base, self._ctx
        )
        role = Role("eval", route=trial.model)
        is_resumed = trial.turns > 0 and trial.agent is not None
        self._worker = worker = await self._services.agents.start(
            role,
            self._ctx,
            copy=self._copy,
            resume=trial.agent if is_resumed else None,
            cap=self._cap,
        )
        worker.agent.subscribe(self._on_event)
        trial.agent = worker.agent.id
        if is_resumed:
            return worker, wording("go-on")
        checks = ", ".join(f"`{x.command}`" for x in self._case.checks)
        task = "task-hidden" if self._plan.hide_tests else "task"
        return worker, wording(task, prompt=self._case.prompt, checks=checks)

    async def _judge(self) -> Verdict:
        snapshots, files = self._services.snapshots, self._case.files
        work = self._trial.snapshot or self._base
        if self._plan.hide_tests:
            merge = await snapshots.merge(files.before, work, files.start)
            tests = [x.path for x in await snapshots.changes(files.before, files.start)]
            # A file with both code and tests must keep the model's code, if that can be merged.
            whole = {*merge.conflicts, *filter(self._services.verify.is_test, tests)}
            work = await snapshots.combine(merge.snapshot, files.start, whole)
        began = time.monotonic()
        try:
            verdict = await self._services.verify.judge(
                self._case.checks, Baseline(files.start), self._ctx, snapshot=work
            )
        except SetupFailed as error:
            # This raises again if the set-up also fails without the model's work.
            async with self._services.copies.prepare(files.start, self._ctx):
                reason = "workspace.setup fails with its changes"
                verdict = Verdict(failure="checks", reason=reason, feedback=str(error))
        self._trial.seconds += time.monotonic() - began
        return verdict

    async def _conclude(self, verdict: Verdict, limit: str | None) -> None:
        trial, snapshots = self._trial, self._services.snapshots
        work = trial.snapshot or self._base
        patch = await snapshots.patch(self._base, work)
        write_file(self._evaluation.file(trial).with_suffix(".patch"), patch)
        is_watched = not self._services.agents.is_outside(Role("eval", route=trial.model))
        if not verdict.verified:
            trial.state = "failed"
            trial.reason = brief(limit or verdict.reason, self._ctx)
        elif is_watched and await self._leaks.has_leaked(self._base, work, snapshots):
            trial.state = "void"
            trial.reason = "lines of the solution reached it from outside its copy"
        else:
            trial.state = "passed"
            trial.reason = ""
        trial.typed, trial.seen = set(), set()

    def _limit_reached(self) -> str | None:
        limits = self._plan.limits
        if self._cap.total is not None and self._cap.exceeded:
            return f"it used up its {dollars(self._cap.total)} (--case-cost)"
        if self._trial.turns >= limits.turns:
            return f"it used up its {plural(limits.turns, 'turn')} (--case-turns)"
        return self._out_of_time() if self._trial.seconds >= limits.seconds else None

    def _out_of_time(self) -> str:
        return f"it took over {short_time(self._plan.limits.seconds)} (--case-time)"

    def _models_fault(self, error: AgentFailed) -> str:
        """The failure in words. It raises one that is not the model's."""
        cause = error.cause
        if cause and isinstance(cause.__cause__, ModelFault):
            return str(cause.__cause__)
        if error.kind in ("budget_exhausted", "stopped"):
            raise BudgetSpent(str(error))
        is_unusable = isinstance(cause, ProviderError) and cause.kind in _MODELS_FAULTS
        if error.kind == "refusal" or is_unusable:
            return str(error)
        raise error

    async def _on_event(self, event: Event) -> None:
        trial = self._trial
        if isinstance(event, MessageUpdate):
            self._silent_since = None
        elif isinstance(event, TurnStart):
            self._silent_since = time.monotonic()
        elif isinstance(event, AutoRetryStart):
            silence = time.monotonic() - self._silent_since if self._silent_since else 0
            self._silent_since = None
            self._excuse(silence + event.delay_ms / 1000)
        elif isinstance(event, TurnEnd) and event.message.stop_reason not in ("error", "aborted"):
            trial.turns += 1
            self._silent_since = None
            if event.tool_results and self._copy and self._copy.remote:
                with contextlib.suppress(OmkError):  # a worker's copy is not there to resume
                    trial.snapshot = await self._copy.snapshot()
            self._save()
            if self._worker and event.tool_results and trial.turns >= self._plan.limits.turns:
                self._worker.agent.abort()
        elif self._cap.spent != trial.cost:
            self._save()

    def _excuse(self, seconds: float) -> None:
        """Waiting for a provider that is in trouble is not the model's time."""
        self._excused += seconds
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule((self._deadline.when() or 0) + seconds)

    def _save(self) -> None:
        trial = self._trial
        if self._working_since is not None:
            worked = time.monotonic() - self._working_since - self._excused
            trial.seconds = self._seconds_before + max(worked, 0)
        trial.cost = self._cap.spent
        if self._worker:
            trial.unpriced = self._unpriced_before + self._worker.agent.unpriced
        self._evaluation.save(trial)

    async def _forget_if_pruned(self) -> None:
        """A trial whose files are gone starts again."""
        trial = self._trial
        try:
            await self._services.snapshots.changes(self._base, trial.snapshot or self._base)
        except SnapshotExpired:
            trial.snapshot = trial.agent = None
            trial.answered = False
            trial.rounds = trial.turns = 0

    async def _close(self) -> None:
        if self._worker:
            await self._worker.agent.close()
        self._save()
        if self._copy:
            with contextlib.suppress(OmkError):  # at the exit it may have been closed, and kept
                if not (self._trial.is_done or self._trial.answered):
                    self._trial.snapshot = await self._copy.snapshot()
                    self._save()
                await self._copy.discard()


def _held_at_home(effects: Effects, seal: Seal, copy: Path) -> Block | None:
    """A worker holds calls to the seal, but some tools, such as the memory's, never go there."""
    paths = [x for x in (*effects.reads, *effects.writes) if not x.is_relative_to(copy)]
    is_hidden = any(path.resolve().is_relative_to(x) for path in paths for x in seal.hidden)
    if is_hidden or (effects.urls and not seal.network):
        return Block("That is closed for this task. Work from the files in your copy.")
    return None


def brief(reason: str, ctx: Context) -> str:
    return one_line(ctx.mask(reason))[:_MAX_REASON].rstrip(".")
