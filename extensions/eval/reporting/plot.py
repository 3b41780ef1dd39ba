"""Cost against pass rate, as SVG. Each point has the number of its row in the table."""

import math
from html import escape

from ..wording import money
from .results import Row

COLOURS = 6
_WIDTH, _HEIGHT = 760, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 730, 20, 344
_RADIUS = 11
_INSET = 30
"""Room between the ends of the cost axis and the frame."""
_LOG_FROM = 20
"""The ratio of the costs from which the axis is logarithmic."""


class _CostAxis:
    """Round ticks around some costs, and where a cost lies between them."""

    def __init__(self, costs: list[float]) -> None:
        low, high = min(costs), max(costs)
        self.is_logarithmic = low > 0 and high / low >= _LOG_FROM
        if self.is_logarithmic:
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            self.ticks = [10.0**power for power in powers]
        else:
            high = high or 0.01
            unit = 10.0 ** math.floor(math.log10(high / 5))
            step = next(unit * x for x in (1, 2, 5, 10) if unit * x * 5 >= high * 0.999)
            self.ticks = [step * n for n in range(math.ceil(high / step) + 1)]

    def x(self, cost: float) -> float:
        values = (self.ticks[0], cost, self.ticks[-1])
        first, value, last = map(math.log, values) if self.is_logarithmic else values
        return _LEFT + _INSET + (value - first) / (last - first) * (_RIGHT - _LEFT - 2 * _INSET)


def plot(rows: list[Row]) -> str | None:
    """None if no row has both a result and a known cost."""
    costs = {at: cost for at, row in enumerate(rows) if (cost := row.cost_per_case) is not None}
    if not costs:
        return None
    axis = _CostAxis(list(costs.values()))
    bars, points = [], []
    placed: list[tuple[float, float]] = []
    for at, cost in costs.items():
        row = rows[at]
        x, y = axis.x(cost), _y(row.rate or 0)
        low, high = map(_y, row.interval)
        colour = f"c{at % COLOURS}"
        bars.append(
            f'<path class="bar {colour}" d="M{x:.1f} {low:.1f}V{high:.1f}m-5 0h10M{x - 5:.1f} '
            f'{low:.1f}h10"/><circle class="{colour}" cx="{x:.1f}" cy="{y:.1f}" r="3"/>'
        )
        # A number that would cover another is moved aside, and a line leads back to its place.
        shown = x
        step = (2 * _RADIUS + 2) * (1 if x < _WIDTH / 2 else -1)
        while any(math.dist((shown, y), other) < 2 * _RADIUS for other in placed):
            shown += step
        placed.append((shown, y))
        bars.append(f'<path class="bar {colour}" d="M{x:.1f} {y:.1f}H{shown:.1f}"/>')
        points.append(
            f"<g><title>{escape(row.label)}: {row.rate:.0%} at {money(cost)} a case</title>"
            f'<circle class="{colour}" cx="{shown:.1f}" cy="{y:.1f}" r="{_RADIUS}"/>'
            f'<text class="number" x="{shown:.1f}" y="{y + 4:.1f}">{at + 1}</text></g>'
        )
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Cost against pass rate">'
        f"{''.join([*_axes(axis), *bars, *points])}</svg>"
    )


def _axes(axis: _CostAxis) -> list[str]:
    parts = []
    for rate in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path class="grid" d="M{_LEFT} {_y(rate)}H{_RIGHT}"/>')
        parts.append(f'<text class="end" x="{_LEFT - 8}" y="{_y(rate) + 4}">{rate:.0%}</text>')
    for cost in axis.ticks:
        x = f"{axis.x(cost):.1f}"
        digits = f"{cost:.9f}".rstrip("0").rstrip(".")
        parts.append(f'<path class="grid" d="M{x} {_TOP}V{_BOTTOM}"/>')
        parts.append(f'<text x="{x}" y="{_BOTTOM + 26}">${digits}</text>')
    scale = " (logarithmic)" if axis.is_logarithmic else ""
    middle = (_TOP + _BOTTOM) / 2
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 6}">cost of a case{scale}</text>')
    parts.append(f'<text transform="translate(14 {middle}) rotate(-90)">pass rate</text>')
    return parts


def _y(rate: float) -> float:
    return _BOTTOM - rate * (_BOTTOM - _TOP)
