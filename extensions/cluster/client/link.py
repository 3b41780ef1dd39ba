"""The line to one worker's omk: calls, their answers, slots and the lease."""

import asyncio
import contextlib
import itertools
import json
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from omk.api.services.cluster import ClusterUnavailable, WorkerLost
from omk.api.worker import WorkerLaunch, hold_slot, open_pipe

from ..protocol import Answer, Call, Hello, Operation, as_line

if TYPE_CHECKING:
    from .connection import Scheduler, WorkerInfo

T = TypeVar("T")
_MAX_WRITE_BYTES = 1024 * 1024
_MARGIN_SECONDS = 2
"""The client gives up this much later than the worker does, so the two never both work."""
_CLOSE_SECONDS = 3


class Link:
    """One worker, as long as it answers. Once it is lost, every call raises WorkerLost."""

    def __init__(
        self, scheduler: "Scheduler", info: "WorkerInfo", lease: float, on_loss: Callable[[], None]
    ) -> None:
        self.info = info
        self.name = info.name
        self.root = ""
        """The folder that stands for the project there."""
        self.busy = 0
        """How many of its slots this client has taken."""
        self.loss: str | None = None
        self._scheduler = scheduler
        self._lease = lease
        self._on_loss = on_loss
        self._pipe = os.urandom(8).hex()
        self._ids = itertools.count(1)
        self._answers: dict[int, asyncio.Queue[Answer | None]] = {}
        self._unsent = bytearray()
        self._released: list[int] = []
        self._to_send = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def open(self, launch: WorkerLaunch) -> None:
        await self._scheduler.run(self.info, open_pipe, self._pipe, self._lease)
        self._send(as_line(launch))
        self._tasks = [asyncio.create_task(self._guarded(x)) for x in (self._read, self._write)]
        self.root = await self.call(Hello(), str)

    async def call(
        self,
        operation: Operation,
        result: type[T],
        on_part: Callable[[int, Any], Awaitable[None]] | None = None,
    ) -> T:
        """`on_part` gets the call's id and each part. Cancelling it stops the work there."""
        id = self.post(operation)
        answers = self._answers[id] = asyncio.Queue()
        answer = None
        try:
            while (answer := await self._next(answers)).is_part:
                if on_part:
                    await on_part(id, answer.value)
        finally:
            del self._answers[id]
            if answer is None or answer.is_part:
                self._send(as_line(Call(id)))
        if answer.failure:
            raise answer.failure.error(self.name)
        return msgspec.convert(answer.value, result)

    def post(self, operation: Operation) -> int:
        """Make a call, and wait for no answer."""
        id = next(self._ids)
        self._send(as_line(Call(id, operation)))
        return id

    async def hold_slot(self) -> Callable[[], None]:
        """Wait for Dask to grant a slot, which other clients compete for. Returns its release."""
        id = next(self._ids)
        answers = self._answers[id] = asyncio.Queue()
        if self.loss:
            raise WorkerLost(self.loss)
        task = self._scheduler.submit(self.info, hold_slot, self._pipe, id)

        def release() -> None:
            self._released.append(id)
            self._to_send.set()
            task.release()

        granted = asyncio.ensure_future(self._next(answers))
        ended = asyncio.ensure_future(task)
        try:
            await asyncio.wait([granted, ended], return_when=asyncio.FIRST_COMPLETED)
            if not granted.done():
                self._end_unless_refused(ended)
            await granted
        except BaseException:
            release()
            raise
        finally:
            del self._answers[id]
            granted.cancel()
            ended.cancel()
        return release

    async def close(self) -> None:
        """Have the worker stop all work and remove its copies, and wait a moment for that."""
        if self._tasks and not self.loss:
            with contextlib.suppress(Exception):  # its lease will run out
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._tell("omk_stop")
                    await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        self._lose("omk has closed the cluster")

    def _end_unless_refused(self, task: asyncio.Future[Any]) -> None:
        """A slot's task has ended before it was granted."""
        error = None if task.cancelled() else task.exception()
        if isinstance(error, RuntimeError | ImportError):
            raise ClusterUnavailable(
                "The scheduler cannot read omk's tasks. Install omk there too."
            )
        self._lose("it has left the cluster")

    async def _next(self, answers: asyncio.Queue[Answer | None]) -> Answer:
        if (self.loss and answers.empty()) or (answer := await answers.get()) is None:
            raise WorkerLost(self.loss)
        return answer

    def _send(self, line: bytes) -> None:
        if not self.loss:
            self._unsent += line
            self._to_send.set()

    async def _write(self) -> str:
        while True:
            await self._to_send.wait()
            data = bytes(self._unsent[:_MAX_WRITE_BYTES])
            del self._unsent[:_MAX_WRITE_BYTES]
            released, self._released = self._released, []
            if not self._unsent:
                self._to_send.clear()
            await self._tell("omk_write", data=data, released=released)

    async def _read(self) -> str:
        """Each read renews the lease. Returns why the worker's omk has ended."""
        unfinished = bytearray()
        while True:
            news = await self._tell("omk_read")
            answers = [Answer(slot) for slot in news["granted"]]
            unfinished += news["data"]
            if b"\n" in bytes(news["data"]):
                *lines, unfinished = unfinished.split(b"\n")
                answers += (msgspec.convert(json.loads(line), Answer) for line in lines)
            for answer in answers:
                if waiting := self._answers.get(answer.id):
                    waiting.put_nowait(answer)
            if news["ended"]:
                return str(news["ended"])

    async def _tell(self, handler: str, **arguments: Any) -> Any:
        async with asyncio.timeout(self._lease + _MARGIN_SECONDS):
            return await self._scheduler.tell(self.info, handler, pipe=self._pipe, **arguments)

    async def _guarded(self, loop: Callable[[], Awaitable[str]]) -> None:
        try:
            self._lose(await loop())
        except TimeoutError:
            self._lose(f"it did not answer for {self._lease:g} seconds")
        except Exception:  # Dask raises whatever the scheduler met
            self._lose("the connection broke")

    def _lose(self, reason: str) -> None:
        if self.loss:
            return
        self.loss = f"The worker {self.name} was lost: {reason.rstrip('.')}."
        for waiting in self._answers.values():
            waiting.put_nowait(None)
        for task in self._tasks:
            task.cancel()
        self._on_loss()
