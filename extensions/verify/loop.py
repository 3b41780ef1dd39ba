"""The one loop: when the model stops, have the mission judge it, and send it back or end."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from omk.api import Context, Continue, CustomMessage, OmkError, in_thread, plural

from . import tampering
from .escalation import Escalation
from .evidence import Checker, Evidence
from .mission import Again, Mission, wording
from .options import Check, Limits
from .verdict import Verdict

if TYPE_CHECKING:
    from .todos import Todos


class Bill(NamedTuple):
    cost: float
    tokens: int
    unpriced: int


class Loop:
    def __init__(
        self, mission: Mission, limits: Limits, checker: Checker, todos: "Todos", ctx: Context
    ) -> None:
        self.mission, self.limits, self.checker, self._todos = mission, limits, checker, todos
        self.round = self.rounds = 1
        """Of the current part, and of the whole."""
        self.protect = list(limits.protect)
        self.frozen: list[str] = []
        self.frozen_at = ""
        """More files to protect, as they were in a later snapshot."""
        self.base = ""
        """The snapshot that changes are counted from."""
        self.results: list[Evidence] = []
        """What a success would rest on. Only checks that this loop ran get here."""
        self.done = self.ending = False
        self.stopped = ""
        self.verdict: Verdict | None = None
        self._seen: set[tuple[str | None, str]] = set()
        self._escalation = Escalation(limits.escalate)
        totals = ctx.session.totals()
        self._before, self._since = (
            Bill(totals.cost, totals.tokens, totals.unpriced),
            time.monotonic(),
        )

    @property
    def last_round(self) -> bool:
        return self.round >= self.limits.max_rounds

    def spent(self, ctx: Context) -> Bill:
        totals = ctx.session.totals()
        before = self._before
        return Bill(
            totals.cost - before.cost,
            totals.tokens - before.tokens,
            totals.unpriced - before.unpriced,
        )

    async def prepare(self, ctx: Context) -> None:
        """Raises OmkError for whatever would keep the loop from ever succeeding."""
        try:
            self.base = await self.checker.snapshots.current()
        except OmkError as error:
            raise OmkError(
                f"A loop ties its evidence to a snapshot of the files. {error}"
            ) from None
        root = await self.checker.snapshots.root()
        files = await self.checker.snapshots.files(self.base) if self.protect else []
        unseen = await in_thread(tampering.uncovered, self.protect, files, ctx.cwd, root)
        absent = await in_thread(tampering.unmatched, unseen, ctx.cwd, root)
        for pattern in unseen:
            if pattern not in absent:
                raise OmkError(
                    f'omk cannot protect "{pattern}": no snapshot covers such a file. '
                    "Take it out of .gitignore, or leave the pattern out."
                )
            ctx.ui.notify(f'No file matches "{pattern}", so it only forbids new ones.', "warning")
        await self.checker.require_programs(self.mission.checks, ctx)

    async def check(self, checks: Sequence[Check], ctx: Context) -> list[Evidence]:
        self.results = []
        self.results = await self.checker.run(checks, ctx)
        return self.results

    async def review(self, ctx: Context, since: str | None = None) -> tampering.Review:
        snapshots, commands = self.checker.snapshots, [x.command for x in self.mission.checks]
        now = await snapshots.current()
        found = await tampering.review(
            snapshots, since or self.base, now, ctx.cwd, commands, self.protect
        )
        if self.frozen_at:
            later = await tampering.review(
                snapshots, self.frozen_at, now, ctx.cwd, commands, self.frozen
            )
            # Changing tests before then was the task.
            asked = [f"changed the tests in {path}" for path in found.tests]
            kept = [x for x in found.caveats if x not in asked]
            found.caveats = [*dict.fromkeys(kept + later.caveats)]
            found.protected += later.protected
        return found

    async def at_stop(self, ctx: Context) -> Continue | None:
        self.done, self.stopped = False, ""
        try:
            again = await self._judge(ctx)
            if again is None:
                self.done = True
                return None
            await self._admit(again, ctx)
        except OmkError as error:
            self.stopped = str(error)
            return None
        self.round, self.rounds = 1 if again.progress else self.round + 1, self.rounds + 1
        details = {"why": again.why, "round": self.round, "maxRounds": self.limits.max_rounds}
        return Continue(CustomMessage("omk.loop", again.message, details=details))

    async def finish(self, reason: str, ctx: Context) -> Verdict:
        """`reason` is why the run ended, in case the loop had not."""
        self.ending = True
        await self._escalation.undo(ctx)
        mission, problem = self.mission, "" if self.done else self.stopped or reason
        review, now = tampering.Review(), None
        if mission.verifies and self.base:
            try:
                review, now = await self.review(ctx), await self.checker.snapshots.current()
                problem = problem or await self._staleness(now)
            except OmkError as error:
                problem = problem or str(error)
        if review.protected and self.done:
            problem = problem or _changed_protected(review)
        caveats = [f"The run {x}." for x in review.caveats] + mission.caveats
        if mission.verifies and (left := self._todos.open(ctx)):
            caveats.append(f"{plural(len(left), 'to-do')} still open.")
        cost, tokens, unpriced = self.spent(ctx)
        self.verdict = Verdict(
            loop=mission.name,
            goal=mission.goal,
            verified=not problem,
            reason=problem.rstrip(".") or mission.achieved,
            caveats=caveats,
            evidence=self.results,
            base=self.base,
            snapshot=now,
            changes={x.path: x.kind for x in review.changes},
            rounds=self.rounds,
            cost=cost,
            unpriced=unpriced,
            tokens=tokens,
            seconds=time.monotonic() - self._since,
        )
        mission.end(self, ctx)
        return self.verdict

    async def _judge(self, ctx: Context) -> Again | None:
        reminder = self._todos.reminder(ctx)
        if not self.mission.verifies:
            return reminder
        # Open items may send the model back, but must never keep the checks from being run.
        if reminder and not (self.last_round or await self._repeats(reminder, note=False)):
            return reminder
        again = await self.mission.judge(self, ctx)
        if (
            again is None
            and (self.protect or self.frozen)
            and (review := await self.review(ctx)).protected
        ):
            message = wording("protected", files=", ".join(review.protected))
            return Again(message, _changed_protected(review), "protected")
        return again

    async def _admit(self, again: Again, ctx: Context) -> None:
        if again.progress:
            self._seen.clear()
        elif self.last_round:
            raise OmkError(f"{again.why}, after {plural(self.round, 'round')}")
        elif await self._repeats(again):
            if not await self._escalation.try_deeper(ctx):
                raise OmkError(f"{again.why} again, with no change to the files")
            again.message += f"\n\n{wording('stuck')}"

    async def _repeats(self, again: Again, *, note: bool = True) -> bool:
        state = await self.checker.snapshot(), again.signature
        repeated = state in self._seen
        if note:
            self._seen.add(state)
        return repeated

    async def _staleness(self, now: str) -> str:
        if not self.results or not all(x.passed for x in self.results):
            return "no check has passed"
        for snapshot in {x.snapshot for x in self.results} - {now}:
            changes = await self.checker.snapshots.changes(snapshot, now) if snapshot else []
            return (
                f"files changed after the checks began ({_some([x.path for x in changes])}). "
                "If a check writes them, add them to .gitignore"
            )
        return ""


def _changed_protected(review: tampering.Review) -> str:
    return f"protected files changed ({_some(review.protected)})"


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
