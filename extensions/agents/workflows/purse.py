"""What a run has spent, and whether it may spend more."""

from omk.api import Agent, dollars

from ..gate import Failed


class Purse:
    """The run's own budget, in US dollars. The session's limits hold as well."""

    def __init__(self, total: float | None) -> None:
        self.total, self.paid = total, 0.0
        self.agents: set[Agent] = set()

    def spent(self) -> float:
        return self.paid + sum(agent.cost for agent in self.agents)

    def objection(self) -> Failed | None:
        if self.total is None or self.spent() < self.total - 1e-9:
            return None
        text = f"{dollars(self.spent())} spent, and the budget is {dollars(self.total)}."
        return Failed("budget_exhausted", text)
