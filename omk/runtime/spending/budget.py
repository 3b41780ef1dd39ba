"""One allowance of money, tokens, requests and time for a prompt and all that it sets off."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from msgspec import Struct

from omk.ai.model import Model
from omk.ai.reply import Reply
from omk.ai.request import ProviderError, Request
from omk.api.agents import CostCap
from omk.api.context import PromptUsage
from omk.config.settings.definitions import BudgetSettings
from omk.config.settings.store import SettingsStore
from omk.errors import OmkError
from omk.live.spending import DailySpending
from omk.runtime.audience import Audience
from omk.runtime.conversation import Conversation
from omk.runtime.spending.billing import Charge, highest_charge
from omk.system.text import dollars, plural, short_time

_DAILY_POLL_SECONDS = 0.1
NEAR = 0.8
"""The share of a cap at which the model is told of it."""
_in_request: ContextVar[bool] = ContextVar("in_request", default=False)


class BudgetExceeded(ProviderError):
    """A request was not sent, because a limit of the user's has been reached."""

    exit_code = 4

    def __init__(self, reason: str, way: str) -> None:
        self.brief = f"Stopped: {reason}."
        """For a sub-agent's owner, who has another way to go on."""
        super().__init__("invalid", f"{self.brief} Go on with {way}.")


class Deadline(Struct):
    """The outcome of a stretch of work under `--max-time`."""

    error: BudgetExceeded | None = None
    """Set once the time has run out."""


class _Reservation(NamedTuple):
    """The highest charge of a request that is under way, and the caps that it counts against."""

    charge: Charge
    caps: Sequence[CostCap]


class Budget:
    """What the user's last prompt may still spend. Its sub-agents spend from the same."""

    def __init__(
        self, settings: SettingsStore, audience: Audience, conversation: Conversation
    ) -> None:
        self._settings = settings
        self._audience = audience
        self._conversation = conversation
        self._daily = DailySpending()
        self._asking = asyncio.Lock()
        self._reservations: list[_Reservation] = []
        self._released = asyncio.Event()
        self._largest: dict[tuple[str, str], Charge] = {}
        """The largest bill so far, by model and kind of agent."""
        self.renew()

    @property
    def limits(self) -> BudgetSettings:
        return self._settings.current.budget

    def renew(self) -> None:
        """Allow the whole budget again."""
        self._cost = 0.0
        self._tokens = 0
        self._turns = 0
        self._agents = 0
        self._since = time.monotonic()
        self._refused = False
        self._daily_refusal: str | None = None
        """Why `budget.daily` has refused the last request."""

    def admit_agent(self) -> None:
        """Count one more sub-agent, or raise OmkError."""
        limit = self._settings.current.sub_agents.max_count
        if self._agents >= limit:
            raise OmkError(
                f"One prompt may start {limit} sub-agents (subAgents.maxCount). "
                "Do this work without one."
            )
        self._agents += 1

    def spent(self) -> PromptUsage:
        seconds = time.monotonic() - self._since
        exceeded = self.exceeded() or self._daily_refusal
        return PromptUsage(self._cost, self._tokens, self._turns, seconds, exceeded)

    def exceeded(self) -> str | None:
        """Which limit has been reached, in words."""
        caps, seconds = self.limits, time.monotonic() - self._since
        # Ten charges of $0.10 add up to a hair under $1.
        if caps.max_cost is not None and self._cost >= caps.max_cost - 1e-9:
            return f"{dollars(self._cost)} spent, and --max-cost is {dollars(caps.max_cost)}"
        if caps.max_tokens is not None and self._tokens >= caps.max_tokens:
            return f"{plural(self._tokens, 'token')} used, and --max-tokens is {caps.max_tokens:,}"
        if caps.max_turns is not None and self._turns >= caps.max_turns:
            return f"{plural(self._turns, 'request')} made, and --max-turns is {caps.max_turns:,}"
        if caps.max_time is not None and seconds >= caps.max_time:
            return f"{short_time(seconds)} passed, and --max-time is {short_time(caps.max_time)}"
        return None

    def nearly_spent(self) -> str | None:
        """Which limit is near, in words for the model."""
        if not self.limits.warn_model:
            return None
        caps, seconds = self.limits, time.monotonic() - self._since
        if caps.max_cost is not None and self._cost >= NEAR * caps.max_cost - 1e-9:
            return f"{dollars(self._cost)} of {dollars(caps.max_cost)} is spent"
        if caps.max_tokens is not None and self._tokens >= NEAR * caps.max_tokens:
            return f"{self._tokens:,} of {plural(caps.max_tokens, 'token')} are used"
        if caps.max_turns is not None and self._turns >= NEAR * caps.max_turns:
            return f"{self._turns:,} of {plural(caps.max_turns, 'request')} are made"
        if caps.max_time is not None and seconds >= NEAR * caps.max_time:
            return f"{short_time(seconds)} of {short_time(caps.max_time)} have passed"
        return None

    def require_price(self, model: Model) -> None:
        if (self.limits.max_cost or self.limits.daily) and not model.price_known:
            raise ProviderError(
                "invalid",
                f"omk knows no price for {model.ref}, so it cannot hold a cost cap. State its "
                '"cost" in models.json, or cap it with --max-tokens instead.',
            )

    @asynccontextmanager
    async def admit(
        self, request: Request, reply: Reply, agent: str, caps: Sequence[CostCap]
    ) -> AsyncIterator[None]:
        """Around a request: reserves the most it can cost, then charges what it did cost.

        It waits while the requests under way could use up a cap, and raises BudgetExceeded at one.
        """
        self.require_price(request.model)
        kind = (request.model.ref, agent)
        await self._require_allowance(caps)
        # A request made by a handler of another must not wait for that one to end.
        is_nested = _in_request.get()
        while self._is_all_reserved(caps) and not is_nested:
            await self._released.wait()
            await self._require_allowance(caps)
        self._turns += 1
        reservation = _Reservation(self._to_reserve(request, kind, caps), caps)
        self._reservations.append(reservation)
        outer = _in_request.set(True)
        daily_share = ExitStack()
        try:
            daily_share = await self._reserve_for_today(reservation.charge.cost, nested=is_nested)
            yield
        finally:
            _in_request.reset(outer)
            usage = reply.message.usage
            self._cost += usage.cost.total
            self._tokens += usage.context_tokens
            # With a cap, a ledger that cannot be written has stopped the request already.
            with daily_share, suppress(OSError):
                if usage.cost.total:
                    self._daily.add(usage.cost.total)
            for cap in caps:
                cap.spent += usage.cost.total
            if usage.context_tokens:
                cost, tokens = self._largest.get(kind, (0, 0))
                largest = Charge(max(cost, usage.cost.total), max(tokens, usage.context_tokens))
                self._largest[kind] = largest
            self._reservations.remove(reservation)
            self._released.set()
            self._released = asyncio.Event()

    async def ask_to_go_on(self, title: str, reason: str) -> bool:
        if not self._audience.attended:
            return False
        return await self._audience.confirm(f"{title}. Go on?", f"{reason[0].upper()}{reason[1:]}.")

    def error_for(self, reason: str) -> BudgetExceeded:
        tree = self._conversation.tree
        if self._audience.one_shot and tree.path is not None:
            return BudgetExceeded(reason, f'omk --session {tree.header.id} -p "go on"')
        return BudgetExceeded(reason, "another message")

    def time_left(self) -> float:
        """Seconds until work is cut short. It never is where the user can be asked."""
        if self.limits.max_time is None or self._audience.attended:
            return math.inf
        return self._since + self.limits.max_time - time.monotonic()

    @contextmanager
    def deadline(self, interrupt: Callable[[], None]) -> Iterator[Deadline]:
        """With nobody to ask, time also runs out in the middle of a reply or a command."""
        deadline, limit = Deadline(), self.limits.max_time
        if limit is None or self._audience.attended:
            yield deadline
            return

        def expire() -> None:
            deadline.error = self.error_for(f"--max-time is {short_time(limit)}, and it has passed")
            interrupt()

        timer = asyncio.get_running_loop().call_later(self.time_left(), expire)
        try:
            yield deadline
        finally:
            timer.cancel()

    async def _require_allowance(self, caps: Sequence[CostCap]) -> None:
        # Agents that reach the limit together get one question, and share its answer.
        async with self._asking:
            if reason := self.exceeded():
                if self._refused or not await self.ask_to_go_on("Budget reached", reason):
                    self._refused = True
                    raise self.error_for(reason)
                self.renew()
        for cap in caps:
            if cap.exceeded:
                raise BudgetExceeded(cap.exceeded, "a larger budget")

    async def _reserve_for_today(self, cost: float, *, nested: bool) -> ExitStack:
        """It waits while other sessions' requests under way could use up `budget.daily`."""
        self._daily_refusal = None
        try:
            while (cap := self.limits.daily) is not None:
                if (spent := self._daily.today()) >= cap - 1e-9:
                    reason = f"{dollars(spent)} spent today, and budget.daily is {dollars(cap)}"
                    self._daily_refusal = reason
                    raise BudgetExceeded(reason, "a higher budget.daily, or tomorrow")
                if share := await self._daily.reserve(cost, math.inf if nested else cap):
                    return share
                await asyncio.sleep(_DAILY_POLL_SECONDS)
        except OSError as error:
            problem = f"budget.daily cannot be held without {error.filename}: {error.strerror}."
            raise ProviderError("invalid", problem) from None
        return ExitStack()

    def _is_all_reserved(self, caps: Sequence[CostCap]) -> bool:
        limits, held = self.limits, self._reservations
        shares = [
            (limits.max_cost, self._cost, [x.charge.cost for x in held]),
            (limits.max_tokens, self._tokens, [x.charge.tokens for x in held]),
            *((c.total, c.spent, [x.charge.cost for x in held if c in x.caps]) for c in caps),
        ]
        return any(
            limit is not None and reserved and used + sum(reserved) >= limit - 1e-9
            for limit, used, reserved in shares
        )

    def _to_reserve(
        self, request: Request, kind: tuple[str, str], caps: Sequence[CostCap]
    ) -> Charge:
        limits = self.limits
        if all(
            x is None
            for x in (limits.max_cost, limits.max_tokens, limits.daily, *(c.total for c in caps))
        ):
            return Charge(0, 0)
        # Servers add prompts and fees of their own, which only a first bill shows.
        largest = self._largest.get(kind)
        highest = highest_charge(request, full_window=largest is None)
        return Charge(*map(max, highest, largest or highest))
