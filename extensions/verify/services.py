"""What other extensions get as `Verify` and `Goals`. Both load the rest only when called."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from omk.api import Context, Extension, Line
from omk.api.services.goals import GoalRun, Goals, TeamGoal, TeamPlan
from omk.api.services.verify import Baseline, Check, Evidence, Unfinished, Verdict, Verify

from .options import VerifyOptions

if TYPE_CHECKING:
    from .controller import LoopController


class LazyController:
    """Builds the session's LoopController on first use, to keep it out of start-up."""

    def __init__(self, omk: Extension, options: VerifyOptions) -> None:
        self._omk = omk
        self._options = options
        self._controller: LoopController | None = None

    @property
    def loaded(self) -> bool:
        return self._controller is not None

    def get(self) -> "LoopController":
        if self._controller is None:
            from .controller import LoopController

            self._controller = LoopController(self._omk, self._options)
        return self._controller


class VerifyService(Verify):
    """The `Verify` service."""

    def __init__(self, options: VerifyOptions, controller: LazyController) -> None:
        self._options = options
        self._controller = controller

    @property
    def max_rounds(self) -> int:
        return self._options.settings.max_rounds

    @property
    def requested(self) -> bool:
        return self._options.given

    def is_automatic(self, ctx: Context) -> bool:
        return self._controller.get().auto.is_on(ctx)

    def judged_by_caller(self) -> AbstractContextManager[None]:
        return self._controller.get().auto.paused()

    def checks(self, ctx: Context) -> list[Check]:
        return self._options.checks(ctx.cwd)

    async def task_and_checks(self, text: str, ctx: Context) -> tuple[str, list[Check]]:
        from .checks.choosing import refuse_unquoted_check, task_and_checks

        refuse_unquoted_check(text)
        return await task_and_checks(text, self._options, ctx)

    async def run_checks(
        self, checks: Sequence[Check], ctx: Context, *, snapshot: str | None = None
    ) -> list[Evidence]:
        return await self._controller.get().runner.run(checks, ctx, snapshot)

    async def baseline(self, ctx: Context) -> Baseline:
        return await self._controller.get().baselines.take()

    async def suspend(self, base: Baseline) -> Unfinished | None:
        return await self._controller.get().baselines.stopped(base)

    async def resume(self, run: Unfinished) -> Baseline:
        return await self._controller.get().baselines.resumed(run)

    async def begin(self, checks: Sequence[Check], ctx: Context) -> Baseline:
        if self._options.escalate_flag:
            ctx.ui.notify("--escalate has no effect here: it is for --until's own loop.", "warning")
        return await self._controller.get().begin_run(checks, ctx)

    async def judge(
        self, checks: Sequence[Check], base: Baseline, ctx: Context, *, snapshot: str | None = None
    ) -> Verdict:
        return await self._controller.get().judge.judge(checks, base, ctx, snapshot)

    async def with_new_tests(
        self, checks: Sequence[Check], old: str, new: str, ctx: Context
    ) -> str:
        from .experiments.new_tests import old_code_with_new_tests
        from .experiments.runner import ExperimentRunner, Trees

        controller = self._controller.get()
        split = await controller.judge.split(checks, old, new, ctx)
        trees = Trees(old, new, have_ignored_files=False)
        runner = ExperimentRunner(controller.runner, checks, split, trees, ctx)
        return await old_code_with_new_tests(runner)

    async def confirm(self, verdict: Verdict, ctx: Context) -> Verdict:
        return await self._controller.get().judge.confirm(verdict, ctx)

    async def announce(
        self,
        verdict: Verdict,
        ctx: Context,
        *,
        name: str,
        goal: str,
        rounds: int = 1,
        stopped: str | None = None,
        appendix: str = "",
        untouched: bool = False,
    ) -> Verdict:
        return await self._controller.get().end_run(
            verdict, name, goal, rounds, stopped, ctx, appendix, untouched
        )

    async def status(self, ctx: Context) -> Line:
        from .checks.status import status_line

        if not self._controller.loaded:
            return status_line([], self.checks(ctx), None, ctx)
        evidence = self._controller.get().evidence
        await evidence.refresh(ctx)
        return status_line(evidence.statuses, self.checks(ctx), evidence.last_seen, ctx)

    def lists_dependencies(self, path: str) -> bool:
        from .testside import manifests

        return manifests.lists_dependencies(path)

    def is_test(self, path: str) -> bool:
        from .testside import names

        return (
            names.is_test(path) or names.is_expected_output(path) or names.is_loaded_by_runner(path)
        )

    def report(self, verdict: Verdict) -> str:
        from .verdicts.report import report

        return report(verdict)


class GoalsService(Goals):
    """The `Goals` service."""

    def __init__(self, controller: LazyController) -> None:
        self._controller = controller

    def create(self, brief: str, team: TeamPlan, ctx: Context) -> TeamGoal:
        from .goals.file import GoalFile

        return GoalFile.create(brief, ctx, team)

    def find(self, id: str, ctx: Context) -> TeamGoal:
        from .goals.file import GoalFile

        return GoalFile.find(id, ctx, team=True)

    async def run(
        self,
        goal: TeamGoal,
        build: Callable[[GoalRun], Awaitable[None]],
        ctx: Context,
        *,
        prompt: str,
    ) -> None:
        from .goals.file import GoalFile
        from .goals.team import TeamStrategy

        assert isinstance(goal, GoalFile), "the goal must come from `create` or `find`"
        controller = self._controller.get()
        checks = controller.options.checks(ctx.cwd)
        await controller.run_unattended(TeamStrategy(goal, checks, build), prompt, ctx)
