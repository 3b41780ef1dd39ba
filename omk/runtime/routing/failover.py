"""Gets one request answered by a chain: which model to ask, and what to do when it fails."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from omk.agent.loop import OnDelta
from omk.ai.deltas import Delta
from omk.ai.patterns import Selection
from omk.ai.reply import Reply
from omk.ai.request import ProviderError, Request
from omk.runtime.routing.chains import Chain
from omk.runtime.routing.health import REASONS, health_of

if TYPE_CHECKING:
    from omk.runtime.session import Session


class Failover:
    """Each model gets one try. When all have failed, the retry settings allow further rounds."""

    def __init__(self, session: "Session", chain: Callable[[], Chain]) -> None:
        self._session = session
        self._chain = chain
        self._failed: dict[str, ProviderError] = {}
        self._moving = False

    def pick(self) -> Selection:
        """The first model that is not cooling down, or else the one that will be ready first."""
        links = self._untried() or self._usable()
        return min(links, key=lambda link: health_of(link.model).cooling)

    async def stream(self, request: Request, reply: Reply, on_delta: OnDelta) -> None:
        """Every request to a model goes through here, so none escapes the budget."""
        session, model = self._session, request.model
        first = 0.0

        async def timed(delta: Delta) -> None:
            nonlocal first
            first = first or time.monotonic()
            await on_delta(delta)

        async with session.family.slot(model):
            await session.budget.admit(model)
            started = time.monotonic()
            try:
                await (session.family.outside or session.client).stream(request, reply, timed)
            except ProviderError as error:
                if error.kind in REASONS:
                    self._failed[model.ref] = error
                    health_of(model).failed(error, session.settings.current.cooldown_ms / 1000)
                if not self._untried() and (refusal := session.retry.refusal(error)):
                    raise ProviderError(
                        error.kind, f"{error}{refusal}", error.retry_after
                    ) from None
                raise
            finally:
                session.budget.charge(reply.message.usage)
                session.family.account(reply.message)
        ended = time.monotonic()
        self._failed.clear()
        health_of(model).answered(
            (first or ended) - started, ended - started, reply.message.usage.output
        )
        session.retry.reached(model.provider)

    def delay(self, error: ProviderError | None) -> float | None:
        """Seconds until the next try, or None to give up."""
        if error is None or error.kind not in REASONS:
            return None
        self._moving = bool(self._failed and self._untried())
        if self._moving:
            return 0
        retry = self._session.retry
        delays = {
            ref: retry.delay(failure, ref.partition("/")[0])
            for ref, failure in self._failed.items()
        }
        passing = {ref: delay for ref, delay in delays.items() if delay is not None}
        if not passing:
            return None
        shortest = min(passing.values())
        for ref in passing:
            if (self._failed[ref].retry_after or 0) <= shortest:
                del self._failed[ref]
        return shortest

    async def wait(self, delay: float, error: ProviderError) -> bool:
        """False if the wait was aborted."""
        return self._moving or await self._session.retry.wait(delay, error)

    def _usable(self) -> list[Selection]:
        links, models = self._chain().links, self._session.models
        if len(links) == 1:
            return links
        return [link for link in links if models.has_credentials(link.model)] or links[:1]

    def _untried(self) -> list[Selection]:
        return [link for link in self._usable() if link.model.ref not in self._failed]
