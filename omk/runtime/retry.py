"""Decides whether a failed request is tried again, and waits in between."""

import asyncio
import random
from typing import TYPE_CHECKING

from omk.agent.abort import Aborted
from omk.agent.events import Event, MessageEnd
from omk.ai.messages import AssistantMessage
from omk.ai.request import ProviderError
from omk.api.events import AutoRetryEnd, AutoRetryStart
from omk.system.text import short_time

if TYPE_CHECKING:
    from omk.runtime.session import Session

_PASSING = ("rate_limit", "server", "network", "stall")


class Retry:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._attempt = 0
        self._waiting = False
        self._reached: set[str] = set()

    def delay(self, error: ProviderError, provider: str) -> float | None:
        """Seconds until the next try, or None to give up."""
        settings = self._session.settings.current.retry
        if not settings.enabled or self._attempt >= settings.max_retries:
            return None
        # A server that never answered is misconfigured. One that did may be restarting.
        restarting = error.kind == "unreachable" and provider in self._reached
        if not (error.kind in _PASSING or restarting) or self.refusal(error):
            return None
        if error.retry_after is not None:
            return error.retry_after
        backoff = settings.base_delay_ms / 1000 * 2.0 ** min(self._attempt, 30)
        return min(backoff * random.uniform(1, 1.1), self._longest())

    def refusal(self, error: ProviderError) -> str:
        """Why omk will not wait as long as the provider asks, if that is so."""
        if error.retry_after is None or error.retry_after <= self._longest():
            return ""
        return (
            f" The provider asks for a wait of {short_time(error.retry_after)}, more than "
            "retry.provider.maxRetryDelayMs allows. Try later, or use another model."
        )

    async def wait(self, delay: float, error: ProviderError) -> bool:
        """False if the wait was aborted."""
        session = self._session
        self._attempt += 1
        limit = session.settings.current.retry.max_retries
        self._waiting = True
        try:
            start = AutoRetryStart(self._attempt, limit, round(delay * 1000), str(error))
            await session.events.emit(start)
            async with session.activity.abort.scope():
                await asyncio.sleep(delay)
        except Aborted:
            await self.finish("Retry cancelled")
            return False
        finally:
            self._waiting = False
        return True

    def cancel(self) -> None:
        if self._waiting:
            self._session.activity.interrupt()

    def reached(self, provider: str) -> None:
        self._reached.add(provider)

    def watch(self, event: Event) -> None:
        """Clients expect the end of the retries to follow the first good reply."""
        reply = event.message if self._attempt and isinstance(event, MessageEnd) else None
        if isinstance(reply, AssistantMessage) and not reply.failed:
            self._session.events.post(AutoRetryEnd(True, self._attempt))
            self._attempt = 0

    async def finish(self, failure: str | None) -> None:
        attempt, self._attempt = self._attempt, 0
        if attempt:
            await self._session.events.emit(AutoRetryEnd(failure is None, attempt, failure))

    def _longest(self) -> float:
        limit = self._session.settings.current.retry.provider.max_retry_delay_ms
        return limit / 1000 if limit else float("inf")
