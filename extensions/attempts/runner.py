"""Runs one attempt: an agent in a copy of the project, sent back while its verdict fails."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from omk.api import Context, Event, OmkError, ToolExecutionStart, TurnEnd, TurnStart, one_line
from omk.api.services.agents import AgentFailed, Role, Worker
from omk.api.services.cluster import WorkerLost
from omk.api.services.copies import CopyUnavailable, KeptCopy, WorkingCopy
from omk.api.services.verify import Baseline, Verdict

from .briefing import wording
from .records import Attempt, Contest, State
from .services import Services
from .turns import Turns, has_clashed


class AttemptRunner:
    """The owner of one attempt's agent and copy. It keeps `attempt` up to date.

    `changed` is called after each change to it. Call `close` in the end, however `run` went.
    """

    def __init__(
        self,
        attempt: Attempt,
        contest: Contest,
        services: Services,
        ctx: Context,
        changed: Callable[[], None],
        turns: Turns,
    ) -> None:
        self.attempt = attempt
        self.verdict: Verdict | None = None
        """The last one."""
        self.diff = ""
        self.activity: str | None = None
        """The tool call that is running."""
        self.blocks_others = False
        """It ended for a reason that another route would meet too, such as a spent budget."""
        self._contest = contest
        self._services = services
        self._ctx = ctx
        self._changed = changed
        self._turns = turns
        self._is_alone = contest.kind == "ladder" or len(contest.attempts) == 1
        self._copy: WorkingCopy | None = None
        self._worker: Worker | None = None
        self._started_at: float | None = None

    async def run(self, briefing: str) -> None:
        """A failure does not raise: it is this attempt's result, and the others go on."""
        attempt = self.attempt
        self._started_at = time.monotonic()
        self._turns.begin(attempt.number)
        try:
            await self._work(f"{briefing}\n\n{wording('number', number=attempt.number)}")
            attempt.state = "done"
        except asyncio.CancelledError:
            self._end_early("stopped", self._ctx.spent().exceeded or "stopped by you")
            raise
        except AgentFailed as error:
            self.blocks_others = error.kind in ("budget_exhausted", "stopped")
            if self.blocks_others:
                self._end_early("stopped", self._ctx.spent().exceeded or "stopped by you")
            else:
                self._end_early("failed", str(error))
        except OmkError as error:
            self.blocks_others = isinstance(error, CopyUnavailable) and not isinstance(
                error, WorkerLost
            )
            self._end_early("failed", str(error))
        finally:
            self.refresh()
            self._started_at = None
            self.activity = None
            try:
                if self._worker:
                    await self._worker.agent.close()
                await self._end_processes()
            finally:
                self._turns.end(attempt.number)
            if attempt.state != "done":  # so that unfinished work can be looked at
                with contextlib.suppress(OmkError):
                    await self._record_files()
            self._changed()

    async def check_alone(self) -> None:
        """Once all have ended. Another's server or data may have decided the last checks."""
        verdict = self.verdict
        if self._is_alone or self.attempt.state != "done" or not (verdict and verdict.snapshot):
            return
        self._is_alone = True
        results = await self._services.verify.run_checks(
            self._contest.checks, self._ctx, snapshot=verdict.snapshot
        )
        if all(x.passed for x in results) != all(x.passed for x in verdict.evidence):
            await self._judge(verdict.snapshot)
            self._changed()

    def refresh(self) -> None:
        """Bring the time, the cost and the model up to date."""
        if self._started_at is None:
            return
        self.attempt.seconds = time.monotonic() - self._started_at
        if self._worker:
            agent = self._worker.agent
            self.attempt.cost = agent.cost
            self.attempt.unpriced = agent.unpriced
            self.attempt.model = agent.model.ref  # a route may have failed over

    async def close(self) -> KeptCopy | None:
        """Give up the copy. The winner's is kept if it holds files that no snapshot does."""
        if self._copy is None:
            return None
        if self._contest.winner == self.attempt.number:
            return await self._copy.close(self.attempt.snapshot)
        await self._copy.discard()
        return None

    async def _work(self, prompt: str) -> None:
        attempt = self.attempt
        verify = self._services.verify
        worker = await self._start()
        seen: set[tuple[str, str]] = set()
        while True:
            attempt.rounds += 1
            self._set_state("working")
            attempt.answer = await worker.run(prompt)
            self._set_state("checking")
            snapshot = await self._record_files()
            await self._end_processes()  # its own server would answer the checks, or block them
            verdict = await self._judge(snapshot)
            if has_clashed(verdict) and not self._is_alone:
                await self._turns.wait_until_alone(attempt.number)
                self._is_alone = True
                verdict = await self._judge(snapshot)
            is_stuck = (snapshot, verdict.signature) in seen
            is_last = attempt.rounds >= verify.max_rounds
            if verdict.verified or not verdict.feedback or is_stuck or is_last:
                return
            seen.add((snapshot, verdict.signature))
            prompt = verdict.feedback

    async def _judge(self, snapshot: str) -> Verdict:
        contest = self._contest
        self.verdict = await self._services.verify.judge(
            contest.checks, Baseline(contest.baseline), self._ctx, snapshot=snapshot
        )
        self.attempt.take_verdict(self.verdict)
        return self.verdict

    async def _end_processes(self) -> None:
        if self._copy:
            await self._services.copies.end_processes(self._copy)

    async def _start(self) -> Worker:
        self._set_state("preparing")
        services = self._services
        name = f"{self._contest.noun} {self.attempt.number}"
        self._copy = await services.copies.create(
            name.replace(" ", "-"), self._contest.base, self._ctx, disposable=True
        )
        self._worker = await services.agents.start(
            Role(name, route=self.attempt.route or ""),
            self._ctx,
            label=self._contest.task[:200],
            copy=self._copy,
        )
        self._worker.agent.subscribe(self._on_event)
        return self._worker

    async def _on_event(self, event: Event) -> None:
        if isinstance(event, ToolExecutionStart):
            subject = next((x for x in event.args.values() if isinstance(x, str)), "")
            inside = f"{self._copy.cwd}/" if self._copy else ""
            self.activity = one_line(f"{event.tool_name} {subject.removeprefix(inside)[:100]}")
        elif isinstance(event, TurnStart):
            self.activity = None
        elif isinstance(event, TurnEnd) and event.tool_results and not self._ctx.one_shot:
            with contextlib.suppress(OmkError):  # the diff on screen is then a step behind
                await self._record_files()
        else:
            return
        self._changed()

    async def _record_files(self) -> str:
        attempt = self.attempt
        base = self._contest.base
        snapshot = await self._copy.snapshot() if self._copy else base
        if self._copy and snapshot != attempt.snapshot:
            changes = await self._services.snapshots.changes(base, snapshot)
            self.diff = await self._services.snapshots.diff(base, snapshot)
            attempt.snapshot = snapshot
            attempt.files = [change.path for change in changes]
            attempt.added, attempt.removed = _count_lines(self.diff)
        return snapshot

    def _set_state(self, state: State) -> None:
        self.attempt.state = state
        self._changed()

    def _end_early(self, state: State, reason: str) -> None:
        self.attempt.state = state
        self.attempt.verified = False
        self.attempt.failure = "stopped"
        self.attempt.reason = one_line(reason).rstrip(".")
        self.attempt.original_tests = None


def _count_lines(diff: str) -> tuple[int, int]:
    """The lines that a git diff adds and removes."""
    added = removed = 0
    in_hunk = False
    for line in diff.split("\n"):
        # Only the place tells a removed `-- comment` from a file's `--- a/path`.
        if line.startswith(("diff --git ", "@@")):
            in_hunk = line.startswith("@@")
        elif in_hunk and line.startswith("+"):
            added += 1
        elif in_hunk and line.startswith("-"):
            removed += 1
    return added, removed
