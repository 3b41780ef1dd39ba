"""A sub-agent at work in a role."""

from typing import Any

from omk.api import Agent, AgentSettled, Event, OmkError, ProviderError, TurnEnd, plural
from omk.api.schema import SchemaValidator
from omk.api.services.agents import AgentFailed, Role
from omk.api.services.cluster import WorkerLost

from .cli_output import Declined

_BUDGET_EXIT_CODE = 4


class RoleWorker:
    """Runs prompts on a sub-agent, holds it to its role's turns, and classifies its failures."""

    def __init__(self, agent: Agent, role: Role) -> None:
        self.agent = agent
        self.role = role
        self._turns = 0
        self._abort_reason: AgentFailed | None = None
        agent.subscribe(self._watch)

    async def ask(self, prompt: str, schema: Any) -> Any:
        return await SchemaValidator(schema).ask(self.run, prompt)

    async def run(self, prompt: str) -> str:
        self._turns = 0
        self._abort_reason = None
        try:
            return await self.agent.run(prompt)
        except OmkError as error:
            raise self._abort_reason or _classify(error) from None

    def _watch(self, event: Event) -> None:
        if isinstance(event, AgentSettled) and event.aborted and not self._abort_reason:
            self._abort_reason = AgentFailed("stopped", "It was stopped before it had finished.")
        elif isinstance(event, TurnEnd) and event.tool_results:
            self._turns += 1
            if self._turns == self.role.max_turns:
                why = f"It used up its role's {plural(self._turns, 'turn')} (maxTurns)."
                self._abort_reason = AgentFailed("nonzero_exit", why)
            if self._abort_reason:
                self.agent.abort()


def _classify(error: OmkError) -> AgentFailed:
    if error.exit_code == _BUDGET_EXIT_CODE:
        # The whole text says how to go on in the top session, which is not the way here.
        return AgentFailed("budget_exhausted", getattr(error, "brief", str(error)), error)
    if isinstance(error.__cause__, WorkerLost):
        return AgentFailed("worker_lost", str(error), error)
    refused = isinstance(error, ProviderError) and error.kind == "refused"
    if refused or isinstance(error.__cause__, Declined):
        return AgentFailed("refusal", str(error))
    return AgentFailed("nonzero_exit", str(error), error)
