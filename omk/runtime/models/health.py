"""How each model has been doing, for every session and agent of the process."""

import time

from msgspec import Struct

from omk.ai.model import Model
from omk.ai.request import ProviderError
from omk.live.cooldowns import SharedCooldown

REASONS = {
    "rate_limit": "rate limit",
    "quota": "quota spent",
    "auth": "key refused",
    "server": "server error",
    "unreachable": "unreachable",
    "network": "stream cut",
    "stall": "stalled",
    "malformed": "malformed reply",
}
"""The failures that are the model's rather than the request's, and so worth another model."""
MAX_COOLDOWN_SECONDS = 15 * 60


class Health(Struct):
    """How one model last answered, and how long it is left alone after a failure."""

    _shared: SharedCooldown
    _reason: str | None = None
    first_token: float | None = None
    """Seconds, for the last reply."""
    speed: float | None = None
    """Tokens per second after the first."""
    _failures: int = 0
    _until: float = 0

    @property
    def reason(self) -> str | None:
        """Why the last request failed, here or in another session. None if it did not."""
        return self._reason or self._shared.read()[1]

    @property
    def cooling(self) -> float:
        """Seconds until the model is worth trying again."""
        return max(0, self._until - time.monotonic(), self._shared.read()[0])

    def failed(self, error: ProviderError, base: float) -> None:
        self._reason = REASONS[error.kind]
        # Agents that fail together have met one outage, not many.
        if not self.cooling:
            self._failures += 1
        wait = base * 2.0 ** min(self._failures - 1, 30)
        if error.kind in ("quota", "auth"):  # these do not pass by themselves
            wait *= 16
        wait = min(wait, max(base, MAX_COOLDOWN_SECONDS))
        wait = wait if error.retry_after is None else error.retry_after
        self._until = time.monotonic() + wait
        if error.kind != "auth":  # another session may have another key
            # Limited, since a restart does not end it.
            self._shared.start(min(wait, MAX_COOLDOWN_SECONDS), self._reason)

    def answered(self, first_token: float, seconds: float, tokens: int) -> None:
        self._reason = None
        self._failures = 0
        self._until = 0
        self._shared.end()
        self.first_token = first_token
        # A reply that came in one piece says nothing about speed.
        if tokens > 1 and seconds - first_token >= 0.05:
            self.speed = tokens / (seconds - first_token)


class ProviderContacts:
    """The providers that have answered. One that has is worth waiting for when it fails."""

    def __init__(self) -> None:
        self.ever: set[str] = set()
        self.in_this_prompt: set[str] = set()

    def add(self, provider: str) -> None:
        self.ever.add(provider)
        self.in_this_prompt.add(provider)


_known: dict[tuple[str, str], Health] = {}


def health_of(model: Model) -> Health:
    key = (model.ref, model.base_url)
    if key not in _known:
        _known[key] = Health(SharedCooldown(*key))
    return _known[key]
