"""Intervals and tests whose unit is the case, since tries of one case are not independent."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

ALPHA = 0.05
_Z = 1.959963984540054


def interval(rate: float, cases: int) -> tuple[float, float]:
    """Wilson's 95% interval for the mean of the cases' pass rates.

    A rate between 0 and 1 varies at most as much as a coin with the same mean, so it also holds
    when each case is tried several times.
    """
    if not cases:
        return 0, 1
    spread = _Z**2 / cases
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return (centre - half if rate > 0 else 0), (centre + half if rate < 1 else 1)


def paired_p_value(differences: Iterable[Fraction]) -> float:
    """How often the sum would be as far from 0 if each case's difference had a random sign.

    It is exact and two-sided. With one try of each case it is McNemar's exact test.
    """
    given = [x for x in differences if x]
    # Uneven numbers of tries could make the common unit, and with it the work, explode.
    unit = min(math.lcm(*(x.denominator for x in given)), 120)
    steps = [round(x * unit) for x in given]
    chances = {0: 1.0}
    for step in steps:
        after = defaultdict[int, float](float)
        for total, chance in chances.items():
            after[total + step] += chance / 2
            after[total - step] += chance / 2
        chances = after
    observed = abs(sum(steps))
    return min(1, math.fsum(x for total, x in chances.items() if abs(total) >= observed))
