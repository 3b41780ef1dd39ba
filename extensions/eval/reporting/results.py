"""An evaluation's trials, added up for each model and variant."""

from collections import Counter, defaultdict
from fractions import Fraction
from statistics import fmean
from typing import Any

from omk.api import listed, plural

from ..running.records import Plan, Trial, label
from .statistics import interval

_MAX_NAMED = 3


class Row:
    """The results of one model in one variant. Only passed and failed trials are counted."""

    def __init__(self, model: str, variant: str, trials: list[Trial], network: bool) -> None:
        self.model = model
        self.variant = variant
        self.label = label(model, variant)
        self.trials = trials
        self.counted = [x for x in trials if x.is_counted]
        self.by_case = defaultdict[str, list[Trial]](list)
        for trial in self.counted:
            self.by_case[trial.case].append(trial)
        self.rates = {
            case: Fraction(sum(x.state == "passed" for x in tries), len(tries))
            for case, tries in self.by_case.items()
        }
        self.cases = len(self.rates)
        self.passed = float(sum(self.rates.values()))
        """In cases. One that passed in some of its tries counts as that fraction."""
        self.rate = self.passed / self.cases if self.cases else None
        self.interval = interval(self.rate or 0, self.cases)
        self.cost = sum(x.cost for x in trials)
        """All that was paid, also for trials that are not counted."""
        self.unpriced = sum(x.unpriced for x in trials)
        self.seconds = sum(x.seconds for x in trials)
        self.states = Counter(x.state for x in trials)
        self._network = network

    def cost_of(self, case: str) -> float:
        return fmean(x.cost for x in self.by_case[case])

    @property
    def cost_per_case(self) -> float | None:
        """Of one try. None if it is not known."""
        return fmean(map(self.cost_of, self.rates)) if self.cases and not self.unpriced else None

    @property
    def cost_per_solved(self) -> float | None:
        cost = self.cost_per_case
        return cost / self.rate if cost is not None and self.rate else None

    @property
    def seconds_per_case(self) -> float | None:
        return fmean(x.seconds for x in self.counted) if self.counted else None

    @property
    def openings(self) -> list[str]:
        """The ways by which its trials could have got at a solution."""
        found = []
        if not all(x.confined for x in self.counted):
            found.append("commands ran without bubblewrap's seal")
        elif self._network and self.counted:
            found.append("commands had the network")
        if tools := sorted({tool for trial in self.counted for tool in trial.opaque}):
            found.append(f"tools ran that no seal holds ({listed(tools, _MAX_NAMED)})")
        if self.states["void"]:
            found.append("a solution is within reach on this machine (--hide PATH hides it)")
        return found

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "variant": self.variant or None,
            "cases": self.cases,
            "passed": int(self.passed) if self.passed.is_integer() else round(self.passed, 6),
            "cost": None if self.unpriced else round(self.cost, 9),
            "seconds": round(self.seconds, 3),
            "passRate": self.rate,
            "interval": list(self.interval) if self.cases else None,
            "costPerSolved": self.cost_per_solved,
            "trials": {
                x: self.states[x] for x in ("passed", "failed", "error", "void", "unfinished")
            },
            "sealed": not self.openings,
        }


class Results:
    """A row for each model in each variant, and what must be known to read them."""

    def __init__(self, plan: Plan, trials: list[Trial]) -> None:
        self.plan = plan
        self.trials = trials
        self.rows = [
            Row(
                model,
                variant.name,
                [x for x in trials if (x.model, x.variant) == (model, variant.name)],
                plan.network,
            )
            for variant in plan.variants
            for model in plan.models
        ]

    def warnings(self) -> list[str]:
        found = []
        if openings := list(dict.fromkeys(x for row in self.rows for x in row.openings)):
            found.append(
                f"Not sealed: {', and '.join(openings)}. A model could have read a solution, so "
                "the rates may be too high."
            )
        left_out = Counter((x.label, x.reason) for x in self.trials if x.state in ("error", "void"))
        for (name, reason), count in left_out.items():
            found.append(f"Not counted: {plural(count, 'trial')} of {name}: {reason}.")
        if left := sum(not trial.is_done for trial in self.trials):
            found.append(
                f"Unfinished: {left} of {plural(len(self.trials), 'trial')}. The same command runs "
                "only what is missing."
            )
        return found
