"""What the results show: which differences are more than chance, and which ladder to use."""

import math
import shlex
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from omk.api import plural

from ..wording import money
from .results import Results, Row
from .statistics import ALPHA, paired_p_value

WIDE = 0.4
"""An interval that is wider than this says too little about one model."""
FEW_CASES = 20
MAX_RUNGS = 3


class Ladder(NamedTuple):
    """Models to try in turn, with what they would have achieved on the cases."""

    rungs: tuple[Row, ...]
    rate: float
    cost: float
    """For one case, on average."""


def advice(results: Results) -> list[str]:
    rows = [row for row in results.rows if row.cases]
    if len(rows) == 1:
        low, high = rows[0].interval
        if high - low > WIDE:
            return [
                f"Too few cases to tell: with {plural(rows[0].cases, 'case')}, the pass rate could "
                f"be anywhere from {low:.0%} to {high:.0%}."
            ]
    if len(rows) < 2:
        return []
    return [*_comparisons(rows), *_suggestion(rows, results)]


def _comparisons(rows: list[Row]) -> list[str]:
    """The best against each other, on the cases that both have."""
    best = max(rows, key=lambda row: row.rate or 0)
    # The best was picked after the fact, so every pair has had its chance to stand out.
    threshold = ALPHA / math.comb(len(rows), 2)
    found = []
    for other in (row for row in rows if row is not best):
        differences = [best.rates[x] - other.rates[x] for x in best.rates.keys() & other.rates]
        p = paired_p_value(differences)
        differ = f"{sum(map(bool, differences))} of {plural(len(differences), 'case')}"
        if p < threshold:
            better, worse = (best, other) if sum(differences) > 0 else (other, best)
            chance = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
            found.append(f"{better.label} beats {worse.label}: they differ on {differ} ({chance}).")
        else:
            found.append(
                f"Too few cases to tell {best.label} from {other.label}: they differ on {differ} "
                f"(p = {p:.2f})."
            )
    return found


def _suggestion(rows: list[Row], results: Results) -> list[str]:
    if len(results.plan.models) < 2:
        return []
    priced = [row for row in rows if row.cost_per_case is not None]
    if len({row.model for row in priced}) < 2:
        return ["No --ladder is suggested, since that takes two models with results and a price."]
    cases = sorted(set.intersection(*(set(row.rates) for row in priced)))
    ladders = [x for v in results.plan.variants for x in _ladders(priced, v.name, cases)]
    best = min(ladders, key=_merit, default=None)
    if best is None or not best.rate:
        return ["No --ladder is suggested, since no case that all models ran was solved."]
    flags = next(x.flags for x in results.plan.variants if x.name == best.rungs[0].variant)
    models = shlex.quote(",".join(row.model for row in best.rungs))
    outcome = f"{best.rate:.0%} of {plural(len(cases), 'case')} at {money(best.cost)} a case"
    doubt = " On so few cases, that is only a first guess." if len(cases) < FEW_CASES else ""
    if len(best.rungs) == 1:
        words = f"--model {models} {flags}".strip()
        return [f"Suggested: {words}, which passed {outcome}. No --ladder does better.{doubt}"]
    alone = min((x for x in ladders if len(x.rungs) == 1), key=_merit)
    words = f"--ladder {models} {flags}".strip()
    return [
        f"Suggested: {words}. It would have passed {outcome}, against {alone.rate:.0%} at "
        f"{money(alone.cost)} for {alone.rungs[0].label} alone.{doubt}"
    ]


def _ladders(rows: list[Row], variant: str, cases: list[str]) -> list[Ladder]:
    """Every choice of a variant's models, the cheapest first."""
    if not cases:
        return []
    own = [row for row in rows if row.variant == variant]
    own.sort(key=lambda row: sum(map(row.cost_of, cases)))
    choices = (rungs for size in range(1, MAX_RUNGS + 1) for rungs in combinations(own, size))
    return [_replay(rungs, cases) for rungs in choices]


def _replay(rungs: tuple[Row, ...], cases: list[str]) -> Ladder:
    """A rung is paid for only as often as those below it fail."""
    rates, costs = [], []
    for case in cases:
        reached, cost = 1.0, 0.0
        for row in rungs:
            cost += reached * row.cost_of(case)
            reached *= 1 - row.rates[case]
        rates.append(1 - reached)
        costs.append(cost)
    return Ladder(rungs, fmean(rates), fmean(costs))


def _merit(ladder: Ladder) -> tuple[float, float, int]:
    """The most passes, then the least cost, then the fewest rungs."""
    return -round(ladder.rate, 9), round(ladder.cost, 9), len(ladder.rungs)
