"""Keeps a record of what each tool call does to files, from just before it runs to just after.

What changes between two calls, while the model thinks, is therefore known to be someone else's.
The heavy part of a snapshot is done in that time too, and no request waits for one.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from omk.api import (
    Context,
    Effects,
    Event,
    Extension,
    OmkError,
    ToolRunEnd,
    ToolRunStart,
    in_thread,
)
from omk.api.services.snapshots import SnapshotsUnavailable

from ..session_store import SessionStore
from ..settings import MB
from ..wording import brief
from .history import CALLS, RUN, prompt_of

if TYPE_CHECKING:
    from ..store.store import FullSnapshot, Store
    from .claims import Claim
    from .recording import Recording

_WARM_UP_DELAY_SECONDS = 0.25
"""A scan beside a request waits this long, so that it does not slow the request down."""
_REUSE_SNAPSHOT_SECONDS = 0.1
"""A command that follows another this closely starts on the snapshot that ended the other."""
_STATUS_DELAY_SECONDS = 0.5
_UPKEEP_BYTES = MB
"""Until a run has stored this much, the store is tidied only at its end."""


class _RunStart(NamedTuple):
    """Where the session stood when the current run began."""

    leaf_id: str | None
    entry_count: int
    time: float


class _TimedSnapshot(NamedTuple):
    """A snapshot, with the monotonic times at which taking it began and ended."""

    snapshot: "FullSnapshot"
    began: float
    ended: float


class Recorder:
    """Opens a record when a call may change files, and ends it when no such call is running.

    `on_change` is called whenever the recorded changes may have become different.
    """

    def __init__(self, omk: Extension, stores: SessionStore, on_change: Callable[[], None]) -> None:
        self.between_calls = asyncio.Event()
        self.between_calls.set()
        self._omk = omk
        self._stores = stores
        self._on_change = on_change
        self._one_at_a_time = asyncio.Lock()
        self._recording: Recording | None = None
        self._calls: dict[object, Claim | None] = {}
        """The running calls, sub-agents' included. The claim is None if one is not recorded."""
        self._latest: _TimedSnapshot | None = None
        """The snapshot after the last command."""
        self._timer: asyncio.TimerHandle | None = None
        self._upkeep: asyncio.Task[None] | None = None
        self._upkeep_due = False
        self._run = _RunStart(None, 0, time.time())
        self._run_has_snapshot = False
        self._run_has_scanned = False
        """After one scan, a run goes by the kernel's reports."""
        self._resumed = True
        self._sessionless_log = ""
        self._warned = {stores.unavailable_reason}

    def session_starts(self) -> None:
        self._resumed = True
        self._run_has_snapshot = False
        self._sessionless_log = f"{time.time_ns()}-{os.urandom(4).hex()}"

    def run_begins(self, _: Event, ctx: Context) -> None:
        self._run = _RunStart(ctx.session.leaf_id, len(ctx.session.entries), time.time())
        self._latest = None
        self._run_has_snapshot = False
        self._run_has_scanned = False
        self._start_timer()

    async def call_starts(self, event: ToolRunStart, ctx: Context) -> None:
        call_id = "" if ctx.agent else event.tool_call_id
        await self.begin((ctx.agent, event.tool_call_id), event.effects, ctx, call_id)

    async def call_ends(self, event: ToolRunEnd, ctx: Context) -> None:
        await self.end((ctx.agent, event.tool_call_id))

    async def run_ends(self, event: Event, ctx: Context) -> None:
        entries = ctx.session.entries[self._run.entry_count :]
        # A run with one user message is known to begin there. Any other needs a mark.
        if sum(prompt_of(entry) is not None for entry in entries) != 1:
            ctx.store(RUN, {"after": self._run.leaf_id})
        await self._stores.settle()
        self._stop_timer()
        self._start_upkeep()

    async def shutdown(self, _: Event, ctx: Context) -> None:
        for call in list(self._calls):
            await self.end(call)
        await self._stores.settle()
        self._stop_timer()
        self._start_upkeep()
        if self._upkeep:
            await asyncio.wait([self._upkeep])
        self._stores.rest()

    async def begin(
        self, call: object, effects: Effects | None, ctx: Context, call_id: str = ""
    ) -> None:
        """Save what a call may change. A failure is reported once, and never stops the run."""
        if not self._stores.settings.enabled or (
            effects and not (effects.writes or effects.commands)
        ):
            return
        from .claims import claim_of

        asked = time.monotonic()
        store = await self._stores.open()
        claim = await in_thread(claim_of, effects, ctx.cwd, store.scope, ctx.agent is not None)
        if claim is None:
            return
        claim.call_id = call_id
        if effects and effects.commands:
            claim.command = brief(ctx.mask("; ".join(effects.commands)))
        with self._showing_status():
            async with self._one_at_a_time:
                self._calls[call] = None
                self.between_calls.clear()
                with self._reporting_failure():
                    recording = self._recording or await self._open(store)
                    if claim.scans and not recording.scanning:
                        recording.scan_from(await self._before(store, asked))
                    self._calls[call] = claim
                    self._latest = None
                    await recording.hold(claim)

    async def end(self, call: object) -> None:
        """Record what a call did. Only the files that it named are waited for, not a scan."""
        if call in self._calls:
            released = asyncio.Event()
            self._stores.start_write(self._end(call, released))
            await released.wait()

    def log_record(self, store: "Store", record: str) -> None:
        """Without a session file, only the store can tell a later omk what this one did."""
        if self._stores.ctx.session.path is None:
            store.log_sessionless(self._sessionless_log, "did", record)

    def files_restored(self) -> None:
        self._latest = None
        self._on_change()

    async def _open(self, store: "Store") -> "Recording":
        from .recording import Recording, read_closed

        if self._resumed:  # what a kill left open must end before anything else is changed
            self._resumed = False
            for data in self._stores.ctx.stored(CALLS)[-1:]:
                with contextlib.suppress(OmkError, KeyError, TypeError):
                    await read_closed(store, data["record"])
        try:
            self._recording = await Recording.open(store)
        except OSError:
            self._stores.ctx.store(CALLS, {"record": None})
            raise
        self._stores.ctx.store(CALLS, {"record": self._recording.id})
        self.log_record(store, self._recording.id)
        return self._recording

    async def _before(self, store: "Store", asked: float) -> "FullSnapshot | None":
        self._stop_timer()
        latest = self._latest
        if latest and asked < min(latest.began + _REUSE_SNAPSHOT_SECONDS, latest.ended):
            return latest.snapshot
        with self._reporting_failure():
            return await self._take_full(store)
        return None

    async def _take_full(self, store: "Store") -> "FullSnapshot | None":
        """None if there are no snapshots here."""
        if not self._stores.unavailable_reason:
            try:
                quick = self._run_has_scanned
                self._run_has_scanned = True
                return await store.take_full(quick=quick)
            except SnapshotsUnavailable as error:
                self._stores.unavailable_reason = str(error)
                self._on_change()
        self._warn_once(self._stores.unavailable_reason)
        return None

    async def _end(self, call: object, released: asyncio.Event) -> None:
        async with self._one_at_a_time:
            claim = self._calls.pop(call, None)
            recording = self._recording
            try:
                with self._reporting_failure():
                    if claim and recording:
                        await recording.release(claim)
            finally:
                released.set()
            if self._calls:
                self._on_change()
                return
            self._recording = None
            self.between_calls.set()
            if recording:
                with self._reporting_failure(), contextlib.closing(recording):
                    await self._close(recording, await self._stores.open())
                self._upkeep_due = True
                store = await self._stores.open()
                if store.objects.added > _UPKEEP_BYTES or not self._stores.ctx.running:
                    self._start_upkeep()

    async def _close(self, recording: "Recording", store: "Store") -> None:
        began = time.monotonic()
        after = await self._take_full(store) if recording.scanning else None
        await recording.finish(after)
        self._latest = _TimedSnapshot(after, began, time.monotonic()) if after else None
        if after and self._stores.ctx.running and store.tracker.scan_is_due:
            self._start_timer()
        if not recording.record.edits:
            return
        self._on_change()
        # Each run that changes files gets one snapshot, which shows what the user did before it.
        # Nobody asks for that of a run that ends with its process.
        ephemeral = self._stores.ctx.one_shot and self._stores.ctx.session.path is None
        if not (
            recording.record.first
            or self._run_has_snapshot
            or self._stores.unavailable_reason
            or ephemeral
        ):
            with contextlib.suppress(OmkError):
                await recording.add_first()
        self._run_has_snapshot |= recording.record.first is not None

    def _start_upkeep(self) -> None:
        if self._upkeep_due and (self._upkeep is None or self._upkeep.done()):
            self._upkeep = asyncio.create_task(self._maintain())

    async def _maintain(self) -> None:
        from ..store.upkeep import maintain

        while self._upkeep_due:
            self._upkeep_due = False
            with contextlib.suppress(OmkError, OSError):  # it only frees space
                if size := await maintain(await self._stores.open(), self._run.time):
                    self._stores.warn(
                        f"The snapshots of this run alone take {size / MB:,.0f} MB. Ignore large "
                        "files in .gitignore, or raise checkpoints.maxStoreMb."
                    )

    def _warm_up(self) -> None:
        async def take(_: Context) -> None:
            with contextlib.suppress(OmkError):  # it is reported if a command goes unrecorded
                store = await self._stores.open()
                self._run_has_scanned = True
                await store.take_full()

        self._omk.background(take)

    def _start_timer(self) -> None:
        """Scan while the model thinks, unless a command comes first."""
        self._stop_timer()
        if not self._stores.unavailable_reason:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_WARM_UP_DELAY_SECONDS, self._warm_up)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    @contextlib.contextmanager
    def _showing_status(self) -> Iterator[None]:
        ui = self._stores.ctx.ui
        loop = asyncio.get_running_loop()
        waiting = loop.call_later(
            _STATUS_DELAY_SECONDS, ui.set_status, "checkpoints", "saving a checkpoint"
        )
        try:
            yield
        finally:
            waiting.cancel()
            if waiting.when() <= loop.time():
                ui.set_status("checkpoints", None)

    @contextlib.contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OmkError, OSError) as error:
            self._warn_once(str(error))

    def _warn_once(self, problem: str | None) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            self._stores.warn(f"Not all changes to files are recorded for /undo: {problem}")
