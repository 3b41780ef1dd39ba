"""Decides what kind of failure a provider reported, and words it for the user."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from omk.ai.request import FailureKind, ProviderError
from omk.ai.tables import load_table
from omk.system import wire
from omk.system.text import one_line

MAX_BODY = 64 * 1024
_MAX_SHOWN = 600


class Refusal(Exception):
    """What a provider said went wrong, before it is classified. No status: it came mid-stream."""

    def __init__(
        self, body: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status)
        self.body = body[:MAX_BODY]
        self.status = status
        self.headers = headers or {}

    @classmethod
    def in_stream(cls, error: Any) -> "Refusal":
        code = error.get("code") if isinstance(error, dict) else None
        status = code if isinstance(code, int) and 400 <= code < 600 else None
        return cls(wire.encode({"error": error}).decode(), status)


def explain(refusal: Refusal, ref: str, key_source: str, secrets: Iterable[str]) -> ProviderError:
    """The error for a refusal by the model `ref`, whose key came from `key_source`."""
    wait = retry_after(refusal)
    kind = _kind(refusal, wait)
    topic: str = kind
    if kind == "invalid" and _says("unknown_model", refusal.body):
        topic = "unknown_model"
    elif kind == "invalid" and refusal.status in (200, 301, 302, 307, 308, 404, 405):
        topic = "not_found"
    advice = _table()["advice"].get(topic, "").format(key=key_source)
    said = one_line(mask(_gist(refusal), secrets))
    said = said if len(said) <= _MAX_SHOWN else said[:_MAX_SHOWN] + "…"
    end = "" if said[-1:] in ".!?…" else "."
    what = f"answered {refusal.status}" if refusal.status else "failed"
    text = f"{ref} {what}: {said or '(no body).'}{end} {advice}".strip()
    return ProviderError(kind, text, wait, status=refusal.status)


def mask(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[key]")
    return text


def retry_after(refusal: Refusal) -> float | None:
    """The seconds that the provider asked us to wait."""
    headers = {name.lower(): value for name, value in refusal.headers.items()}
    if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    if (seconds := _number(value)) is not None:
        return seconds
    from email.utils import mktime_tz, parsedate_tz

    try:
        if date := parsedate_tz(value):
            return max(mktime_tz(date) - time.time(), 0)
    except (ValueError, OverflowError):
        pass
    google = re.search(r"retryDelay\W{1,8}(\d[\d.]*)s", refusal.body)
    return _number(google[1]) if google else None


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return max(number, 0) if math.isfinite(number) else None


def _kind(refusal: Refusal, wait: float | None) -> FailureKind:
    status, body = refusal.status, refusal.body
    throttled = status == 429 or _says("throttled", body)
    if status == 401:
        return "auth"
    if not throttled and _says("overflow", body):
        return "overflow"
    if status == 402 or _says("quota", body):
        return "quota"
    # Groq answers 413 with a rate-limit code when one request can never fit its allowance.
    if status == 413 or _says("too_large", body):
        return "too_large"
    # Google and Groq word a per-minute limit like a spent quota, but say when to come back.
    if wait is None and _says("quota_unless_brief", body):
        return "quota"
    if throttled:
        return "rate_limit"
    if status == 403 or _says("auth", body):
        return "auth"
    if status is None:
        return "invalid" if _says("invalid", body) or _says("unknown_model", body) else "server"
    return "server" if status >= 500 or status == 408 else "invalid"


def _gist(refusal: Refusal) -> str:
    """The sentence inside an error body."""
    if location := refusal.headers.get("location"):
        return f"moved to {location}"
    try:
        value = wire.decode(refusal.body)
    except ValueError:
        page = re.search(r"<title>([^<]{1,300})</title>", refusal.body, re.IGNORECASE)
        return page[1] if page else refusal.body
    while not isinstance(value, str):
        if isinstance(value, list) and value:
            value = value[0]
        elif not isinstance(value, dict):
            return refusal.body
        elif isinstance(metadata := value.get("metadata"), dict) and metadata.get("raw"):
            value = metadata["raw"]  # OpenRouter's own message only says that its upstream failed
        else:
            value = value.get("message") or value.get("error") or value.get("detail")
    return value


def _says(topic: str, body: str) -> bool:
    return re.search("|".join(_table()[topic]), body, re.IGNORECASE) is not None


@cache
def _table() -> dict[str, Any]:
    return load_table("failures", dict[str, Any])
