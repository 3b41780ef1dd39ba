"""What the models are told, which is kept in the prompts folder, and how costs are written."""

import math

from omk.api import dollars, prompts_beside

wording = prompts_beside(__file__)


def money(amount: float, unpriced: int = 0) -> str:
    """A cheap model's case can cost less than the tenth of a cent that `dollars` shows."""
    if 0 < amount < 0.01 and not unpriced:
        return f"${amount:.{1 - math.floor(math.log10(amount))}f}"
    return dollars(amount, unpriced)
