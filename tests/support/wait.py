"""Waiting on a condition instead of sleeping."""

import asyncio
import inspect
import time

# Generous, because it is only ever reached by a test that is about to fail.
PATIENCE = 30.0
_POLL = 0.005


def until(condition, what=None, timeout=PATIENCE):
    """Block until `condition()` is true, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise _timed_out(condition, what, timeout)
        time.sleep(_POLL)
    return value


async def eventually(condition, what=None, timeout=PATIENCE):
    """Like `until`, but lets the event loop run meanwhile."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise _timed_out(condition, what, timeout)
        await asyncio.sleep(_POLL)
    return value


def _timed_out(condition, what, timeout):
    if callable(what):
        what = what()
    if what is None:
        is_function = inspect.isfunction(condition)
        what = inspect.getsource(condition).strip() if is_function else repr(condition)
    return AssertionError(f"Waited {timeout:g} s for {what}")
