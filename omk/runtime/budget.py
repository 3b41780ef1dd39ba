"""One allowance of money, tokens, requests and time for a prompt and all that it sets off."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from omk.ai.messages import Usage
from omk.ai.model import Model
from omk.ai.request import ProviderError
from omk.api.context import Spent
from omk.system.text import dollars, plural, short_time

if TYPE_CHECKING:
    from omk.runtime.session import Session


class Exhausted(ProviderError):
    """A request was not sent, because a limit of the user's has been reached."""

    exit_code = 4

    def __init__(self, reason: str, way: str) -> None:
        self.brief = f"Stopped: {reason}."
        """For a sub-agent's owner, who has another way to go on."""
        super().__init__("invalid", f"{self.brief} Go on with {way}.")


class Budget:
    """Belongs to the top session. Its sub-agents share it."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._asking = asyncio.Lock()
        self.renew()

    def renew(self) -> None:
        self._cost, self._tokens, self._turns = 0.0, 0, 0
        self._since = time.monotonic()
        self._refused = False
        self.agents = 0
        """Sub-agents spawned."""

    def spent(self) -> Spent:
        seconds = time.monotonic() - self._since
        return Spent(self._cost, self._tokens, self._turns, seconds, self.exceeded())

    def charge(self, usage: Usage) -> None:
        self._cost += usage.cost.total
        self._tokens += usage.context_tokens

    def exceeded(self) -> str | None:
        """Which limit has been reached, in words."""
        caps, seconds = self._session.settings.current.budget, time.monotonic() - self._since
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

    def require_price(self, model: Model) -> None:
        if self._session.settings.current.budget.max_cost is not None and not model.price_known:
            raise ProviderError(
                "invalid",
                f"omk knows no price for {model.ref}, so it cannot hold a cost cap. State its "
                '"cost" in models.json, or cap it with --max-tokens instead.',
            )

    async def admit(self, model: Model) -> None:
        """Count a request that is about to be sent, or raise Exhausted."""
        self.require_price(model)
        # Agents that reach the limit together get one question, and share its answer.
        async with self._asking:
            if reason := self.exceeded():
                self._refused = self._refused or not await self.ask("Budget reached", reason)
                if self._refused:
                    raise self.stop(reason)
                self.renew()
            self._turns += 1

    async def ask(self, title: str, reason: str) -> bool:
        session = self._session
        if not self._attended:
            return False
        await session.ctx.publish("user:question", f"{title}. Go on?")
        return await session.ui.confirm(f"{title}. Go on?", f"{reason[0].upper()}{reason[1:]}.")

    def stop(self, reason: str) -> Exhausted:
        session = self._session
        once = session.mode in ("print", "json") and session.tree.path is not None
        way = f'omk --session {session.tree.header.id} -p "go on"' if once else "another message"
        return Exhausted(reason, way)

    @contextmanager
    def deadline(self, expired: list[Exhausted]) -> Iterator[None]:
        """With nobody to ask, time also runs out in the middle of a reply or a command."""
        limit = self._session.settings.current.budget.max_time
        if limit is None or self._attended:
            yield
            return

        def expire() -> None:
            expired.append(self.stop(f"--max-time is {short_time(limit)}, and it has passed"))
            self._session.activity.interrupt()

        left = self._since + limit - time.monotonic()
        timer = asyncio.get_running_loop().call_later(left, expire)
        try:
            yield
        finally:
            timer.cancel()

    @property
    def _attended(self) -> bool:
        return self._session.mode in ("tui", "inline")
