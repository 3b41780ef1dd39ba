"""What a benchmark is, and how its medians become rows of the table."""

from collections.abc import Callable
from dataclasses import dataclass

HEADING = (
    "| Name | Measure | omk | pi | Codex | omk / pi | Target | |\n|---|---|--:|--:|--:|--:|---|---|"
)


@dataclass(frozen=True)
class Row:
    """One measure. Its target is a share `of_pi`, or a value `at_most` in its own unit."""

    title: str
    unit: str
    of_pi: float | None = None
    at_most: float | None = None

    def is_met(self, omk, pi):
        """None if there is no target, or nothing to compare with."""
        if omk is None:
            return False
        if self.at_most is not None:
            return omk <= self.at_most
        return omk <= self.of_pi * pi if self.of_pi and pi else None

    def render(self, name, omk, pi, codex):
        ratio = f"{omk / pi:.2f}" if omk is not None and pi else ""
        target = f"≤ {self.of_pi:g} of pi" if self.of_pi else ""
        if self.at_most is not None:
            target = f"≤ {self.at_most:,g} {self.unit}"
        verdict = {True: "met", False: "**missed**", None: ""}[self.is_met(omk, pi)]
        cells = [
            f"`{name}`",
            self.title,
            *map(self._show, (omk, pi, codex)),
            ratio,
            target,
            verdict,
        ]
        return f"| {' | '.join(cells)} |"

    def _show(self, value):
        if value is None:
            return "–"
        decimals = 0 if value >= 100 else 1 if value >= 10 else 2
        return f"{value:,.{decimals}f} {self.unit}"


@dataclass(frozen=True)
class Benchmark:
    name: str
    sample: Callable  # from a Harness to one number per row
    rows: tuple[Row, ...]
    runs: int
    prepare: tuple[Callable, ...] = ()  # each is given the Harness once, before the runs
    beside_pi: bool = True
    beside_codex: bool = False


def benchmark(name, *rows, runs=5, **options):
    return lambda sample: Benchmark(name, sample, rows, runs, **options)
