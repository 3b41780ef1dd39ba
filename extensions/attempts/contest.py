"""Runs a contest from its first attempt to the winner's arrival in the files."""

import asyncio
import contextlib

from omk.api import Context, Extension, OmkError, one_line, plural
from omk.api.services.snapshots import MergeConflict
from omk.api.services.verify import Verdict

from .applying import Applier, Rejected
from .briefing import failure_account
from .progress import LiveProgress
from .records import Contest
from .results import announce
from .runner import AttemptRunner
from .services import Services
from .turns import Turns


class ContestRun:
    """A contest while it runs."""

    def __init__(self, contest: Contest, services: Services, omk: Extension, ctx: Context) -> None:
        self.contest = contest
        self.announced = False
        self._services = services
        self._ctx = ctx
        self._applier = Applier(contest, services, ctx)
        self._progress = LiveProgress(contest, omk, ctx, self.activities)
        turns = Turns()
        self.runners = [
            AttemptRunner(attempt, contest, services, ctx, self._progress.changed, turns)
            for attempt in contest.attempts
        ]

    def activities(self) -> dict[int, str]:
        """Bring the attempts' figures up to date, and give the running tool call of each."""
        for runner in self.runners:
            runner.refresh()
        return {x.attempt.number: x.activity for x in self.runners if x.activity}

    async def run(self, briefing: str) -> None:
        """However it ends, the result is announced and the copies are given up."""
        problem = None
        try:
            with self._progress:
                if self.contest.kind == "ladder":
                    await self._climb(briefing)
                else:
                    await self._run_side_by_side(briefing)
                await self._apply_best()
        except asyncio.CancelledError:
            problem = self._ctx.spent().exceeded or "stopped by you"
            if self._ctx.spent().exceeded and self.contest.winner is None:
                await self._apply_without_a_check()
            raise
        except OmkError as error:
            problem = one_line(str(error))
        finally:
            await self._finish(problem)

    async def _run_side_by_side(self, briefing: str) -> None:
        async with asyncio.TaskGroup() as group:
            for runner in self.runners:
                group.create_task(runner.run(briefing))
        # Copies share ports and databases, so the checks that decide run once more, alone.
        for attempt in self.contest.ranked():
            await self.runners[attempt.number - 1].check_alone()
            if attempt.verified:
                return
        for runner in self.runners:
            if runner.attempt.failure == "checks" and runner.attempt.files:
                await runner.check_alone()

    async def _climb(self, briefing: str) -> None:
        accounts: list[str] = []
        for runner in self.runners:
            await runner.run("\n\n".join([briefing, *accounts]))
            # On checks that passed from the start, a rung that gives up is verified too.
            is_solved = runner.attempt.verified and runner.verdict and runner.verdict.changes
            if is_solved or runner.blocks_others:
                return
            evidence = runner.verdict.evidence if runner.verdict else []
            output = next((x.output for x in evidence if not x.passed), "")
            accounts.append(failure_account(runner.attempt, output))

    async def _apply_best(self) -> None:
        """If the user's edits meanwhile rule out the best attempt, the next best is tried."""
        for attempt in self.contest.ranked():
            known = self.runners[attempt.number - 1].verdict
            try:
                await self._applier.apply(attempt, known, _require_verified)
            except (MergeConflict, Rejected) as error:
                attempt.not_applied = str(error).rstrip(".")
            else:
                return

    async def _apply_without_a_check(self) -> None:
        """The time is up. Work that is verified on the very files that are there still counts."""
        with contextlib.suppress(OmkError):
            if await self._services.copies.current(self._ctx) == self.contest.base:
                await self._apply_best()

    async def _finish(self, problem: str | None) -> None:
        kept = await asyncio.gather(*(runner.close() for runner in self.runners))
        verdict = self._applier.verdict
        await announce(
            self.contest,
            verdict,
            self._services,
            self._ctx,
            stopped=None if verdict else problem or self._why_none_won(),
            notes=[f"{copy.message}." for copy in kept if copy],
        )
        self.announced = True

    def _why_none_won(self) -> str:
        contest = self.contest
        if contest.ranked():
            return "the files changed meanwhile, and no verified work fits them"
        if exceeded := self._ctx.spent().exceeded:
            return exceeded
        if any(x.verified for x in contest.attempts):
            return f"no {contest.noun} that changed something passed"
        started = [x for x in contest.attempts if x.state != "waiting"]
        reasons = {x.reason for x in started}
        if len(reasons) == 1 and all(x.state != "done" for x in started):
            return started[0].reason or "stopped"
        if len(started) == 1:
            return f"the {contest.noun} did not pass"
        return f"none of the {plural(len(started), contest.noun)} passed"


async def _require_verified(verdict: Verdict) -> None:
    if not verdict.verified:
        raise Rejected(f"With the edits that were made meanwhile, {verdict.reason}")
