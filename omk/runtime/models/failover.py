"""Which model of a chain to ask, and what to do when it fails."""

import time
from collections.abc import Callable
from enum import Enum, auto

from omk.agent.abort import Aborted, AbortSignal
from omk.ai.catalogue.patterns import ModelSelection
from omk.ai.model import Model
from omk.ai.request import ProviderError
from omk.config.settings.store import SettingsStore
from omk.runtime.models.chains import Chain
from omk.runtime.models.health import REASONS, health_of
from omk.runtime.models.retry import CANCELLED, Failure, Retries, Wait
from omk.runtime.models.usage_limits import UsageLimits

_Plan = tuple[Wait, Failure]


class Patience(Enum):
    """How long a job goes on once every model of its chain has failed."""

    NONE = auto()
    """It fails at once."""
    RETRIES = auto()
    """It waits and tries again, as the retry settings say."""
    OUTAGES = auto()
    """It also waits out an outage, since giving up would cut work short."""
    CONVERSATION = auto()
    """It also repeats a refused request once, since content filters misfire now and then."""


class Failover:
    """The tries of one job. Each model gets one, and then the retry settings allow more rounds."""

    def __init__(
        self,
        chain: Callable[[], Chain],
        patience: Patience,
        has_credentials: Callable[[Model], bool],
        settings: SettingsStore,
        retries: Retries,
        usage_limits: UsageLimits,
        abort: AbortSignal,
    ) -> None:
        self._chain = chain
        self._patience = patience
        self._has_credentials = has_credentials
        self._settings = settings
        self._retries = retries
        self._usage_limits = usage_limits
        self._abort = abort
        self._failed: dict[str, Failure] = {}
        self._pause: _Plan | None = None
        self._was_refused = False

    def pick(self) -> ModelSelection:
        """The first model that is not cooling down, or else the one that will be ready first."""
        links = self._untried() or self._usable()
        return min(links, key=lambda link: health_of(link.model).cooling)

    def answered(self) -> None:
        self._failed.clear()
        self._was_refused = False

    def failed(
        self, model: Model, error: ProviderError, *, generated: bool, has_answered: bool
    ) -> None:
        """`has_answered` says whether the provider has done so since the user's prompt."""
        if error.kind not in REASONS:
            return
        waits_out = self._patience in (Patience.OUTAGES, Patience.CONVERSATION)
        failure = Failure(model, error, waits_out and has_answered, generated)
        self._failed[model.ref] = failure
        health_of(model).failed(error, self._settings.current.cooldown_ms / 1000)
        if self._untried() or self._retries.plan(failure):
            return
        if wait := self._retries.plan_for_limit(error):
            advice = self._usage_limits.advice(wait.seconds)
            if error.kind == "rate_limit":
                advice = f"The wait is longer than retry.provider.maxRetryDelayMs. {advice}"
            error.args = (f"{error} {advice}",)

    async def will_retry(self, error: ProviderError) -> bool:
        """Settle whether there is a further try, which `wait` then waits for."""
        self._pause = None
        can_move_on = error.kind in REASONS and bool(self._failed and self._untried())
        if self._patience is Patience.NONE:
            return can_move_on
        if self._abort.requested:
            return False
        if error.kind not in REASONS:
            return self._repeats_refusal(error)
        if can_move_on:
            return True
        plans = self._plans(self._retries.plan) or await self._plans_for_limits()
        if not plans:
            return False
        self._pause = wait, soonest = plans[0]
        for _, failure in plans:
            if failure is soonest or (failure.error.retry_after or 0) <= wait.seconds:
                del self._failed[failure.model.ref]
        return True

    async def wait(self) -> bool:
        """False if the wait was aborted."""
        return self._pause is None or await self._retries.wait(*self._pause)

    async def finish(self, error: ProviderError | None) -> None:
        """End the series of retries, if the job has begun one."""
        if self._patience is Patience.NONE:
            return  # a series that is under way is the run's
        if error:
            await self._retries.finish(str(error))
        else:
            await self._retries.finish(CANCELLED if self._abort.requested else None)

    def _repeats_refusal(self, error: ProviderError) -> bool:
        if error.kind != "refused" or self._patience is not Patience.CONVERSATION:
            return False
        is_first, self._was_refused = not self._was_refused, True
        return is_first and self._settings.current.retry.enabled

    def _plans(self, plan: Callable[[Failure], Wait | None]) -> list[_Plan]:
        """For each failed model that is worth waiting for, the soonest first."""
        plans = [(wait, failure) for failure in self._failed.values() if (wait := plan(failure))]
        return sorted(plans, key=lambda pair: pair[0].seconds)

    async def _plans_for_limits(self) -> list[_Plan]:
        plans = self._plans(lambda failure: self._retries.plan_for_limit(failure.error))
        if not plans:
            return []
        wait, failure = plans[0]
        asked = time.time()
        try:
            async with self._abort.scope():
                if not await self._usage_limits.may_wait(failure.model.provider, wait.seconds):
                    return []
        except Aborted:
            return []
        # The user may have taken hours to answer.
        return [(wait._replace(seconds=max(0, asked + wait.seconds - time.time())), failure)]

    def _usable(self) -> list[ModelSelection]:
        links = self._chain().links
        if len(links) == 1:
            return links
        return [link for link in links if self._has_credentials(link.model)] or links[:1]

    def _untried(self) -> list[ModelSelection]:
        return [link for link in self._usable() if link.model.ref not in self._failed]
