"""Decides whether a failed request is tried again, and waits in between."""

import asyncio
import math
import time
from typing import NamedTuple

from omk.agent.abort import Aborted
from omk.agent.events import Event, MessageEnd
from omk.ai.messages import AssistantMessage
from omk.ai.model import Model
from omk.ai.request import ProviderError
from omk.api.events import AutoRetryEnd, AutoRetryStart
from omk.config.settings.definitions import ProviderRetrySettings
from omk.config.settings.store import SettingsStore
from omk.runtime.events import EventBus
from omk.runtime.models.health import ProviderContacts
from omk.runtime.run_lock import RunLock

CANCELLED = "Retry cancelled"
DEFAULT_RETRIES = 3
OUTAGE_SECONDS = 600.0
MAX_OUTAGE_DELAY = 30
MAX_LIMIT_WAITS = 10
_TRANSIENT = ("rate_limit", "server", "network", "stall", "malformed")
_CLOCK_CHECK_SECONDS = 30


class Failure(NamedTuple):
    """A request that failed, with the facts that decide whether it is tried again."""

    model: Model
    error: ProviderError
    mid_run: bool
    """Work is under way, and the provider has answered in the course of it."""
    generated: bool
    """The model had begun to write, so the provider is up and each further try is paid for."""


class Wait(NamedTuple):
    """The pause before a further try."""

    seconds: float
    max_attempts: int
    gives_up_in: float | None = None
    """For an outage, whose retries end after a time and not after a count."""
    for_limit: bool = False


class Retries:
    """One session's series of retries: how many it has used, and how long to wait next."""

    def __init__(
        self, settings: SettingsStore, contacts: ProviderContacts, events: EventBus, lock: RunLock
    ) -> None:
        self._settings = settings
        self._contacts = contacts
        self._events = events
        self._lock = lock
        self._attempt = self._limit_waits = self._paid_tries = 0
        self._failing_since: float | None = None
        self._waiting = False
        events.subscribe(self._watch)

    def plan(self, failure: Failure) -> Wait | None:
        """The wait before the next try, or None to give up."""
        settings, error = self._settings.current.retry, failure.error
        # A server that never answered is misconfigured. One that did may be restarting.
        restarting = error.kind == "unreachable" and failure.model.provider in self._contacts.ever
        if not settings.enabled or not (error.kind in _TRANSIENT or restarting):
            return None
        if settings.max_retries is None and (wait := self._plan_for_outage(failure)):
            return wait
        retries = DEFAULT_RETRIES if settings.max_retries is None else settings.max_retries
        used = self._paid_tries if failure.generated else self._attempt - self._limit_waits
        if used >= retries or (error.retry_after or 0) > self._max_delay():
            return None
        seconds = self._backoff() if error.retry_after is None else error.retry_after
        return Wait(seconds, self._attempt + retries - used)

    def plan_for_limit(self, error: ProviderError) -> Wait | None:
        """The wait until a usage limit is reset, if the error names that time."""
        if error.retry_after is None or self._limit_waits >= MAX_LIMIT_WAITS:
            return None
        too_long = error.kind == "rate_limit" and error.retry_after > self._max_delay()
        if not (error.kind == "quota" or too_long):
            return None
        # A reset that is said to be due, but has not happened, must not become a busy loop.
        return Wait(max(error.retry_after, self._backoff()), self._attempt + 1, for_limit=True)

    async def wait(self, wait: Wait, failure: Failure) -> bool:
        """False if the wait was aborted."""
        self._attempt += 1
        self._paid_tries += failure.generated
        self._limit_waits += wait.for_limit
        self._failing_since = None if wait.for_limit else self._failing_since or time.monotonic()
        start = AutoRetryStart(
            self._attempt,
            wait.max_attempts,
            round(wait.seconds * 1000),
            str(failure.error),
            None if wait.gives_up_in is None else round(wait.gives_up_in * 1000),
            wait.for_limit,
        )
        self._waiting = True
        try:
            await self._events.emit(start)
            async with self._lock.abort.scope():
                await _sleep(wait.seconds)
        except Aborted:
            await self.finish(CANCELLED)
            return False
        finally:
            self._waiting = False
        return True

    def cancel(self) -> None:
        if self._waiting:
            self._lock.interrupt()

    def _watch(self, event: Event) -> None:
        """Clients expect the end of the retries to follow the first good reply."""
        reply = event.message if self._attempt and isinstance(event, MessageEnd) else None
        if isinstance(reply, AssistantMessage) and not reply.failed:
            self._events.post(AutoRetryEnd(True, self._reset()))

    async def finish(self, failure: str | None) -> None:
        if attempt := self._reset():
            await self._events.emit(AutoRetryEnd(failure is None, attempt, failure))

    def _reset(self) -> int:
        attempt = self._attempt
        self._attempt = self._limit_waits = self._paid_tries = 0
        self._failing_since = None
        return attempt

    def _plan_for_outage(self, failure: Failure) -> Wait | None:
        """Work that is under way is worth more patience than a first request."""
        if failure.generated or not failure.mid_run:
            return None
        now, asked = time.monotonic(), failure.error.retry_after or 0
        left = (self._failing_since or now) + OUTAGE_SECONDS - now
        longest = self._max_delay()
        if longest == ProviderRetrySettings().max_retry_delay_ms / 1000:
            longest = OUTAGE_SECONDS
        if left <= 0 or asked > min(left, longest):
            return None
        backoff = min(self._backoff(), MAX_OUTAGE_DELAY, left)
        # Ten minutes of `Retry-After: 0` would be thousands of requests.
        obeyed = failure.error.retry_after is not None and self._attempt < DEFAULT_RETRIES
        seconds = asked if obeyed else max(asked, backoff)
        further = math.ceil((left - seconds) / max(seconds, MAX_OUTAGE_DELAY))
        return Wait(seconds, self._attempt + 1 + further, left)

    def _backoff(self) -> float:
        import random

        base = self._settings.current.retry.base_delay_ms
        if self._attempt >= DEFAULT_RETRIES:
            base = max(base, 1)
        seconds = base / 1000 * 2.0 ** min(self._attempt, 30)
        return min(seconds * random.uniform(1, 1.1), self._max_delay())

    def _max_delay(self) -> float:
        limit = self._settings.current.retry.provider.max_retry_delay_ms
        return limit / 1000 if limit else math.inf


async def _sleep(seconds: float) -> None:
    """A long wait goes by the wall clock, as the event loop's stops in a closed laptop."""
    end = time.time() + seconds
    while seconds > _CLOCK_CHECK_SECONDS:
        await asyncio.sleep(_CLOCK_CHECK_SECONDS)
        seconds = end - time.time()
    await asyncio.sleep(seconds)
