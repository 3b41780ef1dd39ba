"""What providers say about waiting, in the shapes that they really send."""

import time
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from tests.ai.talk import failure
from tests.support.script import Fail

HOUR = 3600


def in_an_hour(zone=UTC):
    return datetime.now(zone) + timedelta(hours=1)


def zai(wording, code="1308"):
    moment = f"{in_an_hour(timezone(timedelta(hours=8))):%Y-%m-%d %H:%M:%S}"
    return Fail(429, wording.format(moment), code=code)


def chatgpt(**fields):
    error = {"type": "usage_limit_reached", "message": "The usage limit has been reached"}
    return Fail(429, body={"error": error | fields})


def google(quota, delay, limit=20):
    message = (
        f"You exceeded your current quota, please check your billing. limit: {limit}, model: x"
    )
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    return Fail(429, body={"error": {"code": 429, "message": message, "details": details}})


def anthropic(**headers):
    named = {f"anthropic-ratelimit-{x.replace('_', '-')}": value for x, value in headers.items()}
    return Fail(429, "This request would exceed your rate limit.", headers=named)


def openai(**headers):
    named = {f"x-ratelimit-{x.replace('_', '-')}": value for x, value in headers.items()}
    return Fail(429, "Rate limit reached.", headers=named)


SPENT = "You have reached your specified API usage limits. You will regain access on "
CASES = {
    "chatgpt, seconds": (lambda: chatgpt(resets_in_seconds=HOUR, resets_at=1), "quota", HOUR),
    "chatgpt, time": (lambda: chatgpt(resets_at=int(time.time()) + HOUR), "quota", HOUR),
    "chatgpt, no time": (lambda: chatgpt(resets_at=None), "quota", None),
    "zai": (
        lambda: zai("Usage limit reached for 5 hour. Your limit will reset at {}"),
        "quota",
        HOUR,
    ),
    "zai, china": (lambda: zai("已达到使用上限。您的限额将在 {} 重置"), "quota", HOUR),
    "minimax": (
        lambda: Fail(429, f"usage limit exceeded, resets at {in_an_hour().isoformat()} (2056)"),
        "quota",
        HOUR,
    ),
    "zai, busy": (lambda: Fail(429, "High concurrency", code="1302"), "rate_limit", None),
    "anthropic, spend": (
        lambda: Fail(400, f"{SPENT}{in_an_hour():%Y-%m-%d at %H:%M} UTC."),
        "quota",
        HOUR,
    ),
    "anthropic, plan": (
        lambda: anthropic(unified_status="rejected", unified_reset=int(time.time()) + HOUR),
        "quota",
        HOUR,
    ),
    "anthropic, tokens": (
        lambda: anthropic(
            tokens_remaining=0,
            tokens_reset=in_an_hour().isoformat(),
            requests_remaining=9,
            requests_reset="2999-01-01T00:00:00Z",
        ),
        "rate_limit",
        HOUR,
    ),
    "openai, headers": (
        lambda: openai(remaining_tokens=0, reset_tokens="6m0s", reset_requests="9h"),
        "rate_limit",
        360,
    ),
    "openai, wording": (lambda: Fail(429, "Please try again in 250ms."), "rate_limit", 0.25),
    "azure": (lambda: Fail(429, "Please retry after 26 seconds."), "rate_limit", 26),
    "milliseconds first": (
        lambda: Fail(429, headers={"retry-after-ms": "1500", "retry-after": "9"}),
        "rate_limit",
        1.5,
    ),
    "groq, daily": (
        lambda: Fail(429, "Rate limit reached on tokens per day (TPD). Try again in 1h7m12.5s."),
        "quota",
        4032.5,
    ),
    "openrouter, daily": (
        lambda: Fail(
            429,
            "Rate limit exceeded: free-models-per-day",
            headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": (time.time() + HOUR) * 1000},
        ),
        "quota",
        HOUR,
    ),
    "gemini, minute": (lambda: google("RequestsPerMinute", "12s"), "rate_limit", 12),
    "gemini, day": (lambda: google("RequestsPerDay", "3600s"), "quota", HOUR),
    "gemini, not in the tier": (lambda: google("RequestsPerDay", "12s", limit=0), "quota", None),
    "should retry": (lambda: Fail(400, headers={"x-should-retry": "true"}), "server", None),
    "should not": (lambda: Fail(500, headers={"x-should-retry": "false"}), "invalid", None),
    "should not, 429": (lambda: Fail(429, headers={"x-should-retry": "false"}), "quota", None),
    "overloaded": (lambda: Fail(529, headers={"x-should-retry": "false"}), "server", None),
    "lock timeout": (lambda: Fail(409), "server", None),
    "nonsense": (lambda: openai(remaining_tokens=0, reset_tokens="nan"), "rate_limit", None),
}


@pytest.mark.parametrize("name", CASES)
async def test_the_kind_and_the_wait(configured, connect, name):
    step, kind, wait = CASES[name]
    configured.script(step())
    error = await failure(connect()())
    # A time of day is cut to the minute or second, and the request takes a moment.
    slack = 120 if wait == HOUR else 0
    assert (error.kind, error.retry_after) == (kind, wait and pytest.approx(wait, abs=slack))


async def test_geminis_daily_quota_is_renewed_at_midnight_in_california(configured, connect):
    configured.script(google("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "12s"))
    error = await failure(connect()())
    then = datetime.fromtimestamp(
        time.time() + error.retry_after + 1, ZoneInfo("America/Los_Angeles")
    )
    assert (error.kind, then.hour, then.minute) == ("quota", 0, 0)
