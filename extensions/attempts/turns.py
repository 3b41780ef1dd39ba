"""Lets attempts that compete for a port go on one at a time."""

import asyncio
import re

from omk.api.services.verify import Verdict

_CLASH = re.compile(
    r"(?i)EADDRINUSE|(address|port[ :\d]*)( is)? already (in use|allocated|used)|database is locked"
    r"|already used, make sure that nothing is running|is being accessed by other users"
)


def has_clashed(verdict: Verdict) -> bool:
    """Whether a check says that something which copies share was taken."""
    results = [*verdict.evidence, *verdict.original_failures]
    return any(_CLASH.search(x.output) for x in results if not x.passed)


class Turns:
    """Knows which attempts are at work, and lets one wait until no other is."""

    def __init__(self) -> None:
        self._working: set[int] = set()
        self._quiet = asyncio.Event()

    def begin(self, number: int) -> None:
        self._working.add(number)
        self._quiet.clear()

    def end(self, number: int) -> None:
        self._working.discard(number)
        if not self._working:
            self._quiet.set()

    async def wait_until_alone(self, number: int) -> None:
        self.end(number)
        while self._working:
            await self._quiet.wait()
        self.begin(number)
