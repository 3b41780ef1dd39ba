"""One run of a workflow: its script, its nodes, its journal and how it ended."""

import itertools
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from omk.api import Context, CostCap, Extension, OmkError, listed, one_line, short_path
from omk.api.services.cluster import ClusterUnavailable
from omk.api.services.verify import Unfinished, Verdict

from .display import RunDisplay
from .errors import RunFailed
from .journal import VERSION, Journal, find_journal, now, read_journal
from .node import NodeEnvironment
from .nodes import NodeRunner
from .resume import ResumeCache, earlier_baseline
from .script_process import MAX_CALLS, ScriptJob, ScriptProcess
from .services import Services
from .steps import Steps
from .verdicts import Declared, RunVerdicts
from .work import IsolatedWork

KEPT_OPTIONS = ("concurrency", "budget", "strict")
"""Those that `resume` takes from the journal, unless they are given again."""
_STEPS = (
    *("find", "shell", "check", "is_test", "verdict", "combine", "apply"),
    *("write", "save", "ask", "conversation", "compare_page", "pull_request"),
)
_USUAL_CONCURRENCY = 4
_MAX_TITLE_LENGTH = 200
_MAX_WAITING_FOR_SLOTS = 999
_MAX_LOG_LENGTH = 10_000
_MAX_COPIES_NAMED = 5
_OUTSIDE_AGENTS_STAY = "{} is a program on this machine, so only checks run on the cluster."


@dataclass
class RunOptions:
    """Which script to run, and how. Most are the options of `omk workflow run`."""

    script: Path
    args: Any = None
    agent: str = "omk"
    concurrency: int | None = None
    """None is four, or on a cluster as many as it has slots for."""
    budget: float | None = None
    resume: str | None = None
    strict: bool = False
    strict_resume: bool = False
    by_model: bool = False
    """The model started it, so the models that the script names are not the user's choice."""

    @property
    def name(self) -> str:
        stem = self.script.stem
        return (self.script.parent.name if stem == "workflow" else stem).replace("_", "-")

    @property
    def goal(self) -> str:
        """What a verdict's report says that the run was for."""
        args = self.args if isinstance(self.args, str) else json.dumps(self.args)
        return self.name if self.args is None else f"{self.name} {args}".strip()


class WorkflowRun:
    """Puts the parts of one run together. Making one raises RunFailed if it cannot begin."""

    def __init__(self, omk: Extension, options: RunOptions, ctx: Context) -> None:
        self._services = services = Services.require(omk)
        if options.concurrency is None and services.cluster is None:
            options.concurrency = _USUAL_CONCURRENCY
        self.options = options
        self._ctx = ctx
        self._require_adapter()
        self._logs = itertools.count(1)
        self._budget = CostCap(options.budget)
        self._display = RunDisplay(omk, ctx)
        self.progress = self._display.progress
        self.journal = journal = Journal(ctx, self._display.add)
        self.verdict: Verdict | None = None
        """What was announced at the end, if the run had a verdict."""
        self._cache = ResumeCache(
            journal, services.snapshots, options.script, options.strict_resume
        )
        self._reusable, self._earlier_baseline = self._read_earlier_run()
        self._verdicts = RunVerdicts(
            services.verify, services.snapshots, ctx, leads=not options.by_model
        )
        self._process = ScriptProcess(self._handle, self._log, lambda: self._budget.spent)
        work = IsolatedWork(
            services.agents, services.snapshots, services.copies, services.local_copies, ctx
        )
        self._steps = Steps(services, ctx, journal, self._cache, work, self._verdicts)
        environment = NodeEnvironment(
            agents=services.agents,
            cluster=services.cluster,
            ctx=ctx,
            journal=journal,
            cache=self._cache,
            work=work,
            budget=self._budget,
            adapter=options.agent,
            fake=self._process.fake,
            by_model=options.by_model,
        )
        self.nodes = NodeRunner(environment, options.concurrency or _MAX_WAITING_FOR_SLOTS)

    async def finish(self, on_result: Callable[[Any], Awaitable[None]] | None = None) -> Any:
        """Run the script, and return its result. Raises OmkError.

        `on_result` is told the result before the run's verdict is announced.
        """
        options = self.options
        ok = False
        reason = "stopped by you"
        self._record_start()
        if self._earlier_baseline:  # handed on, in case this run ends before its script begins
            self._record_baseline(self._earlier_baseline)
        try:
            with self._display:
                result = await self._run_script()
            if on_result:
                await on_result(result)
            problem = self._why_unsuccessful(result)
            self.verdict = await self._verdicts.conclude(options.name, options.goal, problem)
            ok = not (self.nodes.mistakes or self.progress.all_failed)
            ok = ok and (self.verdict is None or self.verdict.verified)
            return result
        except OmkError as error:
            reason = one_line(str(error))
            raise
        finally:
            reason = self._ctx.spent().exceeded or reason
            await self._verdicts.abandon(options.name, options.goal, reason)
            await self._cache.note_files()
            if self._verdicts.baseline:
                self._record_baseline(await self._verdicts.suspend())
            await self._name_unmerged_work()
            self.journal.add("run_end", ok=ok, cost=self._budget.spent, ts=now())

    async def _run_script(self) -> Any:
        options = self.options
        if options.resume and not self._reusable:
            self._log("resume_empty: that run has no finished node to reuse.")
        await self._connect()
        await self._cache.note_files()
        job = ScriptJob(
            str(options.script),
            args=options.args,
            budget=options.budget or self._ctx.settings.budget.max_cost,
            strict=options.strict,
            fake=options.agent == "fake",
        )
        try:
            result = await self._process.run(job, self._ctx)
        except OmkError:
            self._require_cluster_lasted()
            raise
        self._require_cluster_lasted()
        return result

    async def _connect(self) -> None:
        if cluster := self._services.cluster:
            try:
                await cluster.connect(self._ctx)
            except ClusterUnavailable as error:
                raise RunFailed("cluster_failed", str(error)) from None

    def _require_cluster_lasted(self) -> None:
        if reason := self.nodes.cluster_failure:
            raise RunFailed("cluster_failed", reason)

    def _why_unsuccessful(self, result: Any) -> str | None:
        if self.progress.all_failed:
            return "every agent failed"
        if self.nodes.mistakes or reports_failure(result):
            return f"{self.options.name} did not succeed"
        return None

    def _require_adapter(self) -> None:
        try:
            if self.options.agent not in ("omk", "fake"):
                if self._services.cluster:
                    self._ctx.ui.notify(_OUTSIDE_AGENTS_STAY.format(self.options.agent), "warning")
                self._services.agents.require_program(self.options.agent, self._ctx)
        except OmkError as error:
            raise RunFailed("adapter_missing", str(error)) from None

    def _read_earlier_run(self) -> tuple[int, Unfinished | None]:
        """How many of its calls could be reused, and the baseline that it hands on."""
        if not self.options.resume:
            return 0, None
        try:
            lines = list(read_journal(find_journal(self.options.resume, self._ctx)))
        except OmkError as error:
            raise RunFailed("resume_read_failed", str(error)) from None
        return self._cache.load(lines), earlier_baseline(lines)

    def _record_start(self) -> None:
        options = self.options
        self.journal.add(
            "run_start",
            version=VERSION,
            run=self.journal.id,
            wf=str(options.script),
            name=options.name,
            args=options.args,
            **{name: getattr(options, name) for name in KEPT_OPTIONS},
            adapter=options.agent,
            ts=now(),
        )

    def _record_baseline(self, unfinished: Unfinished | None) -> None:
        self.journal.add("baseline", unfinished=msgspec.to_builtins(unfinished))

    async def _name_unmerged_work(self) -> None:
        if not self.progress.kept:
            return
        with suppress(OmkError):  # `omk doctor` names them too
            copies = await self._services.copies.kept(self._ctx)
            own = [x.path for x in copies if str(x.path) in self.progress.kept]
            if places := [short_path(path) for path in dict.fromkeys(own)]:
                self._log(f"Unmerged work is kept in {listed(places, _MAX_COPIES_NAMED)}")

    def _log(self, message: str) -> None:
        if next(self._logs) <= MAX_CALLS:
            self.journal.add("log", msg=message[:_MAX_LOG_LENGTH])

    async def _script_begins(self, declared: Declared, nested: bool) -> None:
        before = self._verdicts.baseline
        if nested:
            await self._verdicts.declare(declared)
        else:
            await self._verdicts.start(declared, self._earlier_baseline)
        if (baseline := self._verdicts.baseline) and not before:
            self._record_baseline(Unfinished(baseline))  # now, so that it outlasts a kill

    async def _handle(self, call: str, given: dict[str, Any]) -> Any:
        """Answer one call of the script's."""
        if call == "agent":
            return await self.nodes.agent(**given)
        if call in _STEPS:
            return await getattr(self._steps, call)(**given)
        if call in ("start", "nested"):
            await self._script_begins(given["verdict"], nested=call == "nested")
        elif call == "phase":
            self.journal.add("phase", title=given["title"][:_MAX_TITLE_LENGTH])
        else:
            self._log(given["message"])
        return None


def reports_failure(result: Any) -> bool:
    """Whether a script says, as recipes do, that it did not achieve its aim."""
    return isinstance(result, dict) and result.get("ok") is False
