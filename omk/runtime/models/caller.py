"""Every request to a model goes through here, so none escapes the redactor or the budget."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

from omk.agent.abort import AbortSignal
from omk.agent.loop import OnDelta
from omk.ai.deltas import Delta
from omk.ai.messages import AssistantMessage, Message
from omk.ai.model import Model
from omk.ai.reply import Reply
from omk.ai.request import ProviderError, Request
from omk.config.settings.store import SettingsStore
from omk.runtime.agents.tree import AgentTree
from omk.runtime.models.chains import Chain
from omk.runtime.models.failover import Failover, Patience
from omk.runtime.models.health import ProviderContacts, health_of
from omk.runtime.models.retry import Retries
from omk.runtime.models.usage_limits import UsageLimits
from omk.runtime.redaction.secrets import Secrets
from omk.runtime.spending.billing import complete_usage
from omk.runtime.spending.budget import Budget

T = TypeVar("T")


class Transport(Protocol):
    """What answers a request: the model client, or another agent's program."""

    async def stream(self, request: Request, reply: Reply, on_delta: OnDelta) -> None: ...


class ModelCaller:
    """The one loop that picks a model, streams its reply, fails over and waits."""

    def __init__(
        self,
        transport: Transport,
        has_credentials: Callable[[Model], bool],
        settings: SettingsStore,
        secrets: Secrets,
        budget: Budget,
        usage_limits: UsageLimits,
        contacts: ProviderContacts,
        agents: AgentTree,
        retries: Retries,
        abort: AbortSignal,
    ) -> None:
        self._transport = transport
        self._has_credentials = has_credentials
        self._settings = settings
        self._secrets = secrets
        self._budget = budget
        self._usage_limits = usage_limits
        self._contacts = contacts
        self._agents = agents
        self._retries = retries
        self._abort = abort

    def failover(self, chain: Callable[[], Chain], patience: Patience) -> Failover:
        """The state of one job's tries, to pass to the other methods."""
        return Failover(
            chain,
            patience,
            self._has_credentials,
            self._settings,
            self._retries,
            self._usage_limits,
            self._abort,
        )

    async def call(
        self,
        failover: Failover,
        attempt: Callable[[], Awaitable[T]],
        after_attempt: Callable[[bool], Awaitable[None]] | None = None,
    ) -> T:
        """Repeat `attempt` until it raises no ProviderError, or no further try is allowed.

        `attempt` asks the model that `failover.pick()` gives, through `stream`.
        `after_attempt` is told whether another will follow.
        """
        while True:
            try:
                result = await attempt()
            except ProviderError as error:
                will_retry = await failover.will_retry(error)
                if after_attempt:
                    await after_attempt(will_retry)
                if not (will_retry and await failover.wait()):
                    await failover.finish(error)
                    raise
            else:
                if after_attempt:
                    await after_attempt(False)
                await failover.finish(None)
                return result

    async def complete(
        self,
        failover: Failover,
        system: str,
        messages: Sequence[Message],
        max_tokens: int | None,
        record_cost: Callable[[AssistantMessage], None],
    ) -> AssistantMessage:
        """One reply outside the conversation. `record_cost` gets every try's, failed or not."""

        async def attempt() -> AssistantMessage:
            model = failover.pick().model
            reply = Reply(model)
            request = Request(
                model=model,
                system=system,
                messages=messages,
                max_tokens=min(max_tokens, model.max_tokens) if max_tokens else max_tokens,
                cache=False,
                idle_timeout=self._settings.current.idle_timeout,
            )
            try:
                await self.stream(failover, request, reply, _ignore)
            finally:
                record_cost(reply.message)
            return reply.message

        return await self.call(failover, attempt)

    async def stream(
        self, failover: Failover, request: Request, reply: Reply, on_delta: OnDelta
    ) -> None:
        """Send one request. Raises ProviderError."""
        model, agents = request.model, self._agents
        request = self._secrets.request(request)
        show = self._secrets.reply(on_delta)
        first_delta_at = 0.0
        answered = False

        async def timed(delta: Delta) -> None:
            nonlocal first_delta_at
            first_delta_at = first_delta_at or time.monotonic()
            await show(delta)

        async with agents.slot(model), self._budget.admit(request, reply, agents.name, agents.caps):
            started = time.monotonic()
            try:
                await self._transport.stream(request, reply, timed)
                answered = True
            except ProviderError as error:
                failover.failed(
                    model,
                    error,
                    generated=bool(reply.message.content) or error.kind == "malformed",
                    has_answered=model.provider in self._contacts.in_this_prompt,
                )
                raise
            finally:
                complete_usage(request, reply, answered=answered)
                agents.bill(reply.message)
        ended = time.monotonic()
        failover.answered()
        health_of(model).answered(
            (first_delta_at or ended) - started, ended - started, reply.message.usage.output
        )
        self._contacts.add(model.provider)


async def _ignore(delta: Delta) -> None:
    """Nobody watches a reply outside the conversation being written."""
