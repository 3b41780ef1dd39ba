"""The workers that can be used, as they come and go, and their slots."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from omk.api import OmkError, in_thread
from omk.api.services.cluster import ClusterUnavailable, WorkerLost
from omk.api.worker import WorkerLaunch, installation

from .link import Link

if TYPE_CHECKING:
    from .connection import Scheduler, WorkerInfo

_LOOK_SECONDS = 2
_OPEN_SECONDS = 60


class Slot:
    """The right to keep one agent or one check at work on a worker."""

    def __init__(self, link: Link, release: Callable[[], None]) -> None:
        self.link = link
        self._release: Callable[[], None] | None = release

    def release(self) -> None:
        """A second call does nothing."""
        release, self._release = self._release, None
        if release:
            release()


class WorkerPool:
    """Keeps a link to every worker that has the same omk, and hands out slots in turn."""

    def __init__(
        self,
        scheduler: "Scheduler",
        launch: WorkerLaunch,
        lease: float,
        warn: Callable[[str], None],
        changed: Callable[[], None],
    ) -> None:
        self.links: list[Link] = []
        self.failure: str | None = None
        """Why it has given up: there has been no worker for the length of a lease."""
        self._scheduler = scheduler
        self._launch = launch
        self._lease = lease
        self._warn = warn
        self._changed = changed
        self._opening: dict[str, asyncio.Task[None]] = {}
        self._refused: dict[str, str] = {}
        self._waiting: deque[tuple[Link | None, asyncio.Future[Link]]] = deque()
        self._is_reachable = True
        self._closed = False
        self._settled = asyncio.Event()
        self._watching = asyncio.create_task(self._watch())

    @property
    def slots(self) -> int:
        return sum(link.info.slots for link in self.links)

    async def ready(self) -> None:
        """Wait for the workers that are there now. Raises ClusterUnavailable."""
        await self._settled.wait()
        if self.failure:
            raise ClusterUnavailable(self.failure)

    async def acquire(self, on: Link | None = None) -> Slot:
        """On the least busy worker, or on this one. Only then does it raise WorkerLost."""
        while True:
            try:
                return await self._hold(await self._turn(on))
            except WorkerLost:
                if on:
                    raise

    async def close(self) -> None:
        self._closed = True
        tasks = [self._watching, *self._opening.values()]
        for task in tasks:
            task.cancel()
        self._give_up("omk has closed the cluster.")
        await asyncio.gather(*tasks, *(x.close() for x in self.links), return_exceptions=True)

    async def _turn(self, on: Link | None) -> Link:
        turn: asyncio.Future[Link] = asyncio.get_running_loop().create_future()
        self._waiting.append((on, turn))
        self._hand_out()
        try:
            return await turn
        except asyncio.CancelledError:
            if turn.done() and not turn.cancelled() and not turn.exception():
                self._free(turn.result())
            raise

    async def _hold(self, link: Link) -> Slot:
        try:
            release_in_dask = await link.hold_slot()
        except BaseException:
            self._free(link)
            raise

        def release() -> None:
            release_in_dask()
            self._free(link)

        return Slot(link, release)

    def _free(self, link: Link) -> None:
        link.busy -= 1
        self._hand_out()

    def _hand_out(self) -> None:
        """Work that has begun on a worker goes before work that has not begun."""
        for on, turn in sorted(self._waiting, key=lambda waiter: waiter[0] is None):
            if turn.done():
                continue
            if on and on.loss:
                turn.set_exception(WorkerLost(on.loss))
            elif self.failure:
                turn.set_exception(ClusterUnavailable(self.failure))
            elif free := [x for x in ([on] if on else self.links) if x.busy < x.info.slots]:
                link = min(free, key=lambda x: x.busy / x.info.slots)
                link.busy += 1
                turn.set_result(link)
            elif on is None:
                break
        self._waiting = deque(x for x in self._waiting if not x[1].done())
        self._changed()

    async def _watch(self) -> None:
        self._own = await in_thread(installation)
        staffed_at = time.monotonic()
        while True:
            listed = await self._look()
            if self._opening and not self._settled.is_set():
                await asyncio.wait(self._opening.values(), timeout=self._lease)
            if self.links:
                staffed_at = time.monotonic()
                self._settled.set()
            elif listed and all(x.address in self._refused for x in listed):
                return self._give_up(f"No worker can be used. {self._refused[listed[0].address]}")
            elif time.monotonic() - staffed_at > (_OPEN_SECONDS if self._opening else self._lease):
                return self._give_up(self._why_empty())
            await asyncio.sleep(_LOOK_SECONDS)

    async def _look(self) -> list["WorkerInfo"]:
        """Begin to open a link to each worker that is new."""
        listed = None
        with contextlib.suppress(Exception):  # Dask raises many kinds, once its client has closed
            listed = await asyncio.wait_for(self._scheduler.workers(), self._lease)
        self._is_reachable = listed is not None
        known = {*self._opening, *self._refused, *(x.info.address for x in self.links)}
        for worker in listed or ():
            if worker.address not in known:
                self._opening[worker.address] = asyncio.create_task(self._open(worker))
        return listed or []

    async def _open(self, worker: "WorkerInfo") -> None:
        link = Link(self._scheduler, worker, self._lease, lambda: self._lost(link))
        try:
            async with asyncio.timeout(_OPEN_SECONDS):
                if objection := await self._scheduler.objection(worker, self._own):
                    raise OmkError(f"The worker {worker.name} is left out, since {objection}.")
                await link.open(self._launch)
            self.links = sorted([*self.links, link], key=lambda x: x.name)
            self._hand_out()
        except OmkError as error:
            self._refused[worker.address] = str(error)
            if self.links or len(self._opening) > 1:  # or else it is the error of the whole
                self._warn(str(error))
        except Exception:  # it cannot be reached now, and is tried again while it is listed
            pass
        finally:
            del self._opening[worker.address]
            if link not in self.links:
                await link.close()

    def _lost(self, link: Link) -> None:
        if link in self.links and not self._closed:
            self.links.remove(link)
            self._warn(str(link.loss))
            self._hand_out()

    def _why_empty(self) -> str:
        address = self._scheduler.address
        if not self._is_reachable:
            return f"The scheduler at {address} no longer answers."
        return f"No worker of {address} answers. Start one with: omk cluster worker {address}"

    def _give_up(self, reason: str) -> None:
        self.failure = self.failure or reason
        self._settled.set()
        self._hand_out()
