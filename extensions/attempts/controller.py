"""Starts a session's contests, and finds the last one again."""

from collections.abc import Sequence

from omk.api import Context, Extension, Image, OmkError
from omk.api.services.permissions import Permissions
from omk.api.services.verify import Check

from .briefing import task_briefing
from .contest import ContestRun
from .display import working_message
from .plan import Plan
from .records import Attempt, Contest
from .review import ContestReview, last_contest
from .services import Services, require_services


class AttemptsController:
    """The extension's state: the contest that is running, if one is."""

    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self._running: ContestRun | None = None
        self._is_browsing = False

    async def task_and_checks(self, text: str, ctx: Context) -> tuple[str, list[Check]]:
        _require_idle(ctx)
        return await require_services(self._omk).verify.task_and_checks(text, ctx)

    async def start(
        self,
        plan: Plan,
        task: str,
        checks: list[Check],
        ctx: Context,
        *,
        typed: str,
        images: Sequence[Image] = (),
    ) -> Contest:
        """Run a contest to its end. Raises OmkError, before any request, if it cannot begin.

        `typed` is what the conversation keeps as the user's message.
        """
        _require_idle(ctx)
        services = require_services(self._omk)
        permissions = self._omk.service(Permissions)
        if permissions and (reason := permissions.read_only_reason(ctx)):
            raise OmkError(f"{reason}, so no attempt could change a file.")
        attempts = [
            Attempt(
                number=number, route=route or ctx.route, model=await _model(route, services, ctx)
            )
            for number, route in enumerate(plan.routes, 1)
        ]
        if cluster := services.cluster:
            await ctx.occupy("Connecting to the cluster", lambda: cluster.connect(ctx))
        briefing = task_briefing(task, images, checks, ctx)
        baseline = await services.verify.begin(checks, ctx)
        contest = Contest(
            kind=plan.kind,
            task=task,
            checks=checks,
            base=await services.copies.current(ctx),
            baseline=baseline.snapshot,
            attempts=attempts,
        )
        self._running = run = ContestRun(contest, services, self._omk, ctx)
        try:
            await ctx.occupy(working_message(contest), lambda: run.run(briefing), prompt=typed)
        except OmkError:
            if not run.announced:  # otherwise the verdict has said why it stopped
                raise
        finally:
            self._running = None
        self._offer_review(contest, ctx)
        return contest

    def review(self, ctx: Context) -> ContestReview:
        """Of the contest that is running, or else of the session's last one."""
        contest = self._running.contest if self._running else last_contest(ctx)
        if contest is None:
            raise OmkError(
                'No attempts have run in this session. Start some, as in: /attempts 3 "pytest -q" '
                "fix the importer"
            )
        return ContestReview(contest, self._running, require_services(self._omk), ctx)

    async def browse(self, ctx: Context) -> None:
        self._is_browsing = True
        try:
            await self.review(ctx).browse()
        finally:
            self._is_browsing = False

    def _offer_review(self, contest: Contest, ctx: Context) -> None:
        """In the app the comparison opens by itself, unless the user has moved on."""
        has_work = any(x.files and x.state == "done" for x in contest.attempts)
        is_idle = not (ctx.running or ctx.queued or self._is_browsing or ctx.ui.editor_text())
        if ctx.mode == "tui" and has_work and is_idle:
            self._omk.background(self._show_review)

    async def _show_review(self, ctx: Context) -> None:
        try:
            await self.browse(ctx)
        except OmkError as error:
            ctx.ui.notify(str(error), "error")


def _require_idle(ctx: Context) -> None:
    if ctx.running:
        raise OmkError("omk is still working. Wait, or stop it with Escape.")


async def _model(route: str | None, services: Services, ctx: Context) -> str:
    """The model that a route begins with. Raises OmkError for one that could not be asked."""
    if route is None:
        if ctx.model is None:
            raise OmkError("There is no model yet. Run omk login, or name routes for the attempts.")
        return ctx.model.ref
    name = services.agents.model_for(route, "", ctx)
    if name.startswith("cli/"):
        if services.cluster:
            raise OmkError(f"{name} is a program on this machine. Leave out --cluster to use it.")
        services.agents.require_program(name.removeprefix("cli/"), ctx)
        return name
    return (await ctx.find_model(name, needs_key=services.cluster is None)).ref
