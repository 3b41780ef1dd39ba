"""Keeps the results of checks in the session, and follows whether they are still fresh."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import msgspec

from omk.api import Context, CustomEntry, Extension, OmkError
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Check, Evidence

from ..options import EVIDENCE_ENTRY
from .panel import CheckStatus, evidence_panel

_MAX_STORED_OUTPUT = 16_000
_POLL_SECONDS = 2
# In a large project a look at the files is slow, so it waits this many times as long.
_IDLE_FACTOR = 50


class EvidenceLog:
    """The session's evidence, and the panel that shows it."""

    def __init__(self, omk: Extension, on_files_changed: Callable[[Context], None]) -> None:
        self._omk = omk
        self._on_files_changed = on_files_changed
        self.last_seen: str | None = None
        """The snapshot of the files when they were last looked at."""
        self.statuses: list[CheckStatus] = []
        self._evidence: list[Evidence] = []
        self._running: Check | None = None
        self._look_now = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        for event in ("turn_end", "session_tree", "agent_settled", "bash_execution_end"):
            omk.on(event)(lambda event, ctx: self._look_now.set())

    def load(self, ctx: Context) -> None:
        """Evidence is about files, not about a conversation, so that of every branch counts."""
        self._evidence = []
        self.statuses = []
        for entry in ctx.session.entries:
            if isinstance(entry, CustomEntry) and entry.custom_type == EVIDENCE_ENTRY:
                with contextlib.suppress(msgspec.ValidationError):
                    self._evidence.append(msgspec.convert(entry.data, Evidence))
        self._show()
        self._watch(ctx)

    @contextlib.contextmanager
    def running(self, check: Check, ctx: Context) -> Iterator[None]:
        """Show a check as running for as long as the body takes."""
        self._running = check
        self._show()
        ctx.ui.set_working_message(f"Checking {check.name}")
        try:
            yield
        finally:
            self._running = None
            ctx.ui.set_working_message(None)
            self._show()

    def add(self, evidence: Evidence, ctx: Context) -> None:
        kept = msgspec.structs.replace(evidence, output=evidence.output[-_MAX_STORED_OUTPUT:])
        ctx.store(EVIDENCE_ENTRY, kept)
        self._evidence.append(kept)
        self._watch(ctx)

    async def adopt(self, results: Sequence[Evidence], ctx: Context) -> None:
        """Keep the results from a copy whose files have become the user's."""
        known = {(x.command, x.snapshot) for x in self._evidence if x.passed}
        for evidence in results:
            if (evidence.command, evidence.snapshot) not in known:
                self.add(evidence, ctx)
        await self.refresh(ctx)

    def has_failed(self, command: str, snapshot: str) -> bool:
        """Whether this command was ever seen to fail on these files."""
        same = (x for x in self._evidence if (x.command, x.snapshot) == (command, snapshot))
        return any(not x.passed for x in same)

    async def refresh(self, ctx: Context) -> None:
        """Look at the files, and bring each check's status up to date."""
        snapshots = self._omk.service(Snapshots)
        now = None
        with contextlib.suppress(OmkError):
            now = await snapshots.current() if snapshots else None
        if now != self.last_seen:
            self.last_seen = now
            self._on_files_changed(ctx)
            await ctx.publish("verify:snapshot", now)
        statuses = []
        for command in dict.fromkeys(x.command for x in self._evidence):
            newest_first = [x for x in reversed(self._evidence) if x.command == command]
            best = next((x for x in newest_first if x.snapshot == now), newest_first[0])
            status = CheckStatus(best.name, best, "fresh")
            if not (snapshots and now and best.snapshot):
                status.state = "untied"
            elif best.snapshot != now:
                status.state = "stale"
                with contextlib.suppress(OmkError):  # an old snapshot has been pruned
                    status.changed_files = len(await snapshots.changes(best.snapshot, now))
            statuses.append(status)
        if statuses != self.statuses:
            self.statuses = statuses
            self._show()

    def _show(self) -> None:
        statuses = self.statuses
        if check := self._running:
            running = CheckStatus(check.name, None, "running")
            statuses = [running if x.name == check.name else x for x in statuses]
            if running not in statuses:
                statuses.append(running)
        self._omk.set_panel("evidence", evidence_panel(statuses))

    def _watch(self, ctx: Context) -> None:
        if self._evidence and not self._watcher and not ctx.one_shot:
            self._watcher = self._omk.background(self._poll)

    async def _poll(self, ctx: Context) -> None:
        """Anyone may edit a file at any time, so events alone would miss changes."""
        while True:
            self._look_now.clear()
            started = time.monotonic()
            if self._evidence:
                await self.refresh(ctx)
            pause = max(_POLL_SECONDS, _IDLE_FACTOR * (time.monotonic() - started))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._look_now.wait()
