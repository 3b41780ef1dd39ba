"""Threads are reused, but never shared by two jobs or kept for long."""

import asyncio
import contextvars
import threading

from omk.system import threads
from omk.system.threads import in_thread
from tests.support.wait import eventually


async def test_a_thread_is_used_again_without_its_last_context_and_then_ends():
    mark = contextvars.ContextVar("mark", default="none")
    first = await in_thread(lambda: mark.set("old") and threading.current_thread())
    assert await in_thread(lambda: (threading.current_thread(), mark.get())) == (first, "none")
    await eventually(lambda: not first.is_alive())


async def test_jobs_never_wait_for_each_other():
    await in_thread(int)
    together = threading.Barrier(20, timeout=10)
    assert len(set(await asyncio.gather(*(in_thread(together.wait) for _ in range(20))))) == 20


async def test_no_job_is_lost_to_a_thread_that_is_ending(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.00005)
    async with asyncio.timeout(60):
        assert [await in_thread(abs, -n) for n in range(1000)] == list(range(1000))
