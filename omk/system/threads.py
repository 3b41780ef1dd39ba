"""Runs blocking functions without freezing the event loop or holding up the exit."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_Job = Callable[[], Callable[[], None]]
"""It does the work, and returns what reports the outcome."""
_IDLE_SECONDS = 1
_idle: "list[SimpleQueue[_Job]]" = []
"""The inboxes of the threads that wait for another job. Starting one costs more than most jobs."""
os.register_at_fork(after_in_child=_idle.clear)


async def run_to_end(work: Awaitable[T]) -> T:
    """Await work that must not stop half way. A cancellation takes effect once it has ended."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(asyncio.shield(task), return_exceptions=True)
        raise


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `asyncio.to_thread`, but a call that never returns cannot keep omk alive.

    Cancelling abandons the thread, so work that must not be cut short needs a shield.
    """
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def settle(setter: Callable[[Any], None], value: object) -> None:
        if not future.done():
            setter(value)

    def report(*outcome: Any) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle, *outcome)

    def work() -> Callable[[], None]:
        outcome: tuple[Callable[[Any], None], object]
        try:
            outcome = future.set_result, function(*args, **kwargs)
        except (SystemExit, StopIteration) as error:  # neither may pass through a future
            outcome = future.set_exception, RuntimeError(f"raised {error!r}")
        except BaseException as error:
            outcome = future.set_exception, error
        return functools.partial(report, *outcome)

    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(functools.partial(contextvars.copy_context().run, work))
    return await future


def _serve(inbox: "SimpleQueue[_Job]") -> None:
    while True:
        try:
            report = inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            with contextlib.suppress(ValueError):  # it has just been chosen, so a job will come
                _idle.remove(inbox)
                return
        else:
            _idle.append(inbox)  # first, so that the caller's next job finds it
            report()
            del report


async def call_off_loop(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await a coroutine function, or run a plain one in a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await in_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


async def call(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call a plain or coroutine function on the event loop."""
    result = function(*args)
    return await result if inspect.isawaitable(result) else result


class LoopProxy:
    """A proxy through which a thread calls an object on the event loop. Each call blocks."""

    def __init__(self, target: object, loop: asyncio.AbstractEventLoop) -> None:
        self._target = target
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        if name == "ui":
            return LoopProxy(value, self._loop)
        if not inspect.ismethod(value):
            return value
        return lambda *args, **kwargs: asyncio.run_coroutine_threadsafe(
            call(functools.partial(value, *args, **kwargs)), self._loop
        ).result()
