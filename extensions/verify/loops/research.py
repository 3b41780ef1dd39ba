"""autoresearch: try one change a round, and keep it only if a number gets better."""

import math
import re
import statistics

from omk.api import Context, OmkError, listed
from omk.api.services.verify import Check, Evidence

from ..checks import failures
from ..verdicts.protection import protected_among
from ..wording import wording
from .state import LoopState
from .strategy import LoopStrategy, Retry, retry_if_failed

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:[eE][-+]?\d+)?")
_MAX_SEARCHED_LENGTH = 2000
_NOISY_SAMPLES = 5
"""Noise alone puts five samples ahead of five others once in 252 times."""


class ResearchStrategy(LoopStrategy):
    """Improves the last number that a command prints, and takes back what does not help."""

    name = "autoresearch"

    def __init__(self, goal: str, checks: list[Check], command: str, higher: bool) -> None:
        self._command = command
        self._direction = "higher" if higher else "lower"
        goal = goal or f"Make `{command}` print a {self._direction} number."
        super().__init__(goal, [Check(command, command), *checks])
        self._first = 0.0
        self._best = 0.0
        self._best_samples: list[float] = []
        self._best_snapshot = ""
        self._best_results: list[Evidence] = []
        self._best_entry: str | None = None
        """The session's entry after which changes are on trial."""
        self._on_trial = False

    async def begin(self, state: LoopState, ctx: Context) -> str:
        await self._measure_start(state, ctx, "before any change")
        self._on_trial = True
        return self.reminder()

    def reminder(self) -> str:
        return wording(
            "research",
            checks=self.commands,
            command=self._command,
            best=f"{self._best:g}",
            way=self._direction,
        )

    async def at_stop(self, state: LoopState, ctx: Context) -> Retry | None:
        if await state.snapshots.current() != self._best_snapshot:
            outcome, detail = await self._try_change(state, ctx)
            if await state.snapshots.current() != self._best_snapshot:
                await self._take_back(state, ctx)
            state.results = self._best_results
            if not state.is_last_round:
                message = f"Your change was {outcome}.\n\n{detail}\n\n{self.reminder()}"
                return Retry(message, outcome, str(state.round))
        state.results = self._best_results
        self._on_trial = False
        if self._best == self._first:
            raise OmkError(f"nothing improved on {self._first:g}, so no change was kept")
        self.achieved = f"the number went from {self._first:g} to {self._best:g}"
        return None

    def last_caveats(self, snapshot: str | None) -> list[str]:
        if self._on_trial and snapshot != self._best_snapshot:
            return ["The last change was not measured, and is still in place."]
        return []

    async def _measure_start(self, state: LoopState, ctx: Context, when: str) -> None:
        results = await state.check(self.checks, ctx)
        if retry := retry_if_failed(results):
            raise OmkError(f"{retry.why} {when}. Mend that first")
        if (number := _last_number(results[0].output)) is None:
            raise OmkError(f"`{self._command}` prints no number. omk reads the last one")
        samples = await self._sample(number, state, ctx)
        if not samples:
            raise OmkError(f"`{self._command}` failed when it was run again {when}")
        if self._first == self._best:  # nothing has been gained yet
            self._first = statistics.median(samples)
        await self._keep(samples, results, state, ctx)

    async def _sample(self, first: float, state: LoopState, ctx: Context) -> list[float]:
        """Measure once more, and several times if the number varies. Empty if that fails."""
        samples = [first]
        while len(samples) < 2 or (len({*samples}) > 1 and len(samples) < _NOISY_SAMPLES):
            [result] = await state.runner.run(self.checks[:1], ctx)
            if not result.passed or (number := _last_number(result.output)) is None:
                return []
            samples.append(number)
        return samples

    def _beats_best(self, samples: list[float]) -> bool:
        if self._direction == "higher":
            return min(samples) > max(self._best_samples)
        return max(samples) < min(self._best_samples)

    async def _keep(
        self, samples: list[float], results: list[Evidence], state: LoopState, ctx: Context
    ) -> None:
        self._best = statistics.median(samples)
        self._best_samples = samples
        self._best_snapshot = await state.snapshots.current()
        self._best_results = results
        self._best_entry = ctx.session.leaf_id

    async def _take_back(self, state: LoopState, ctx: Context) -> None:
        """Only the model's change goes. What others have changed is the new starting point."""
        if unclear := await state.snapshots.take_back(self._best_entry):
            self._on_trial = False
            raise OmkError(
                f"{listed(unclear, 3)} may hold your own work or the change that was turned "
                "down, and was kept. /undo overwrite takes it back with the whole run"
            )
        self._best_entry = ctx.session.leaf_id
        if await state.snapshots.current() != self._best_snapshot:
            await self._measure_start(state, ctx, "with changes that the model did not make")

    async def _try_change(self, state: LoopState, ctx: Context) -> tuple[str, str]:
        """Keep the change if it helps. Returns what became of it, and any output that says why."""
        if objection := await self._objection(state, ctx):
            return f"undone: it {objection}", ""
        results = await state.check(self.checks, ctx)
        if failed := [x for x in results if not x.passed]:
            return f"undone: {failed[0].name} failed", failures.describe(results)
        if (number := _last_number(results[0].output)) is None:
            return "undone: the command printed no number", ""
        samples = await self._sample(number, state, ctx) if self._beats_best([number]) else [number]
        if not samples:
            return "undone: the command failed when it was run again", ""
        if not self._beats_best(samples):
            return f"undone: {_range(samples)} is no better than {_range(self._best_samples)}", ""
        await self._keep(samples, results, state, ctx)
        return f"kept: {self._best:g}", ""

    async def _objection(self, state: LoopState, ctx: Context) -> str | None:
        snapshots = state.snapshots
        now = await snapshots.current()
        split = await state.judge.split(self.checks, self._best_snapshot, now, ctx)
        # A number cannot be checked against the original tests, so none of this may change.
        meter = await state.judge.split(self.checks[:1], self._best_snapshot, now, ctx)
        root = await snapshots.root()
        forbidden = [
            *split.alterations,
            *(meter.reach.scripts & meter.changes.keys()),
            *protected_among(split.changes, state.settings.protect, ctx.cwd, root),
        ]
        return f"changed {forbidden[0]}" if forbidden else None


def _range(samples: list[float]) -> str:
    low, high = min(samples), max(samples)
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"


def _last_number(output: str) -> float | None:
    numbers = _NUMBER.findall(output[-_MAX_SEARCHED_LENGTH:])
    number = float(numbers[-1].replace(",", "")) if numbers else math.nan
    return number if math.isfinite(number) else None
