"""A copy that is on a worker: the one way to run a command or an agent on a snapshot elsewhere."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk.api import (
    Agent,
    AgentSettled,
    Context,
    Event,
    OmkError,
    ProviderError,
    ReplyPart,
    Request,
    ShellResult,
    Tool,
    open_private,
    run_to_end,
    short_path,
)
from omk.api.services.agents import Agents
from omk.api.services.cluster import WorkerLost
from omk.api.services.copies import Copies, CopyUnavailable, KeptCopy, copies_folder, current_seal
from omk.api.services.permissions import Permissions

from ..protocol import (
    CloseCopy,
    CommandOutcome,
    EndProcesses,
    OpenCopy,
    OpenedCopy,
    RunCommand,
    Settle,
    TakeSnapshot,
)
from .pool import Slot, WorkerPool
from .requests import RemoteRequests
from .tools import Places, RemoteTools
from .transfer import SnapshotTransfer


@dataclass(frozen=True)
class CopyEnvironment:
    """What all copies on workers share."""

    project: Path
    below: str
    """The session's folder, from the top of the project."""
    transfer: SnapshotTransfer
    copies: Copies
    agents: Agents
    permissions: Permissions | None


class RemoteCopy:
    """A `WorkingCopy` and its `Remote`. Call `open` first.

    It has a slot while something is at work in it. An agent that waits for its checks has none,
    or a cluster full of agents could never check any of them.
    """

    mounted_at = None

    def __init__(
        self, environment: CopyEnvironment, pool: WorkerPool, slot: Slot, base: str, ctx: Context
    ) -> None:
        self.id = f"remote-{os.urandom(6).hex()}"
        self.base = base
        self.original = environment.project
        self.path = copies_folder() / "remote" / self.id / self.original.name
        self.cwd = self.path / environment.below
        self.worker = slot.link.name
        self.environment: str | None = None
        self.kept: KeptCopy | None = None
        self._shared = environment
        self._pool = pool
        self._ctx = ctx
        self._link = slot.link
        self._slot: Slot | None = slot
        self._taking_slot = asyncio.Lock()
        self._requests = RemoteRequests(slot.link, self.id)
        self._agent: Agent | None = None
        self._name = ""
        self._latest = base
        self._has_changed = False
        self._taking_snapshot = asyncio.Lock()
        self._cleanup = contextlib.ExitStack()
        self._closing: asyncio.Task[None] | None = None
        self.is_open = True

    @property
    def remote(self) -> "RemoteCopy":
        return self

    async def open(self, name: str | None, *, ignored_files: bool) -> None:
        """`name` is that of an agent's copy. After a failure, call `discard`."""
        self._name = name or ""
        self._outgoing = await self._shared.transfer.send(self.base, self._link)
        self._both_have = [self._outgoing.sent]
        order = OpenCopy(self.id, self._outgoing.sent, name, ignored_files, current_seal())
        opened = await self._link.call(order, OpenedCopy)
        self.environment = opened.environment
        self._places = Places(self.path, self.original, opened.path, self._link.root)
        try:
            copies_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            self.cwd.mkdir(parents=True)
        except OSError as error:
            raise CopyUnavailable(
                f"Cannot make {short_path(self.cwd)}: {error.strerror}."
            ) from None
        self._cleanup.callback(shutil.rmtree, self.path.parent, ignore_errors=True)
        self._cleanup.callback(self._shared.copies.track(self))

    async def run(
        self,
        command: str,
        ctx: Context,
        *,
        timeout: float | None,
        folder: str | None = None,
        on_output: Callable[[str], Awaitable[None]] | None = None,
    ) -> ShellResult:
        async def take(call: int, text: Any) -> None:
            if on_output:
                await on_output(ctx.mask(self._places.inward(text)))

        if ctx.redactor.spans(command, shapes=False):
            raise CopyUnavailable(
                "That command holds a secret, so it is not sent to a worker. Have it read a "
                "variable, and set that on the workers."
            )
        await self._begin_work()
        order = RunCommand(self.id, command, timeout, folder, streams=on_output is not None)
        try:
            outcome = ctx.mask(await self._link.call(order, CommandOutcome, take))
        finally:
            self._has_changed = True
        result = replace(outcome.result, output=self._places.inward(outcome.result.output))
        if outcome.whole_output is not None:
            with contextlib.suppress(OSError):  # the excerpt is still there
                saved = ctx.outputs_dir() / f"{self.id}-{os.urandom(3).hex()}.log"
                with open_private(saved) as file:
                    file.write(outcome.whole_output)
                result.full_output_path = str(saved)
        return result

    async def snapshot(self) -> str:
        is_working = bool(self._agent and self._agent.running)
        if not is_working:
            self._rest()
        async with self._taking_snapshot:
            if self._has_changed:
                self._has_changed = is_working  # a call or a job may still be writing
                try:
                    await self._bring_files_home()
                except BaseException:
                    self._has_changed = True
                    raise
        return self._latest

    async def end_processes(self) -> None:
        if self.is_open:
            with contextlib.suppress(WorkerLost):  # its lease has ended them
                await self._link.call(EndProcesses(self.id), type(None))

    async def rebase(self, onto: str) -> list[str]:
        raise CopyUnavailable("A copy on a worker cannot be moved to other files.")

    async def close(self, merged: str | None = None) -> KeptCopy | None:
        """Its folder does not outlast the worker, so what is kept is a patch."""
        if self.is_open:
            self._closing = self._closing or asyncio.create_task(self._keep_work(merged))
        if self._closing:
            await run_to_end(self._closing)
        if merged == self._latest:
            self.kept = None
        return self.kept

    async def discard(self) -> None:
        self.kept = None
        if self.is_open:
            self.is_open = False
            self._link.post(CloseCopy(self.id))
            self._rest()
            self._cleanup.close()

    def tools(self, inherited: Sequence[Tool]) -> list[Tool]:
        permissions = self._shared.permissions
        proxies = RemoteTools(self._link, self.id, self._places, permissions, self._begin_work)
        return proxies.in_place_of(inherited)

    def serve(self, agent: Agent) -> None:
        self._agent = agent
        agent.subscribe(self._watch)

    async def stream(
        self, request: Request, on_part: Callable[[ReplyPart], Awaitable[None]]
    ) -> None:
        try:
            await self._take_slot()
        except OmkError as error:
            raise ProviderError("invalid", str(error)) from error
        await self._requests.stream(request, on_part)

    async def _watch(self, event: Event) -> None:
        if isinstance(event, AgentSettled) and self.is_open:
            if self._has_changed:
                with contextlib.suppress(WorkerLost):  # the next snapshot says so
                    await self._link.call(Settle(self.id), type(None))
            self._rest()

    async def _begin_work(self) -> None:
        if not self.is_open:
            raise OmkError(f"The copy on the worker {self.worker} has been closed.")
        await self._take_slot()
        self._has_changed = True

    async def _take_slot(self) -> None:
        async with self._taking_slot:
            self._slot = self._slot or await self._pool.acquire(self._link)

    def _rest(self) -> None:
        if self._slot:
            self._slot.release()
            self._slot = None

    async def _bring_files_home(self) -> None:
        result = await self._link.call(TakeSnapshot(self.id), str)
        if result != self._both_have[-1]:
            transfer = self._shared.transfer
            known = self._both_have
            self._latest = await transfer.receive(result, known, self._outgoing, self._link)
            known.append(result)

    async def _keep_work(self, merged: str | None) -> None:
        try:
            with contextlib.suppress(WorkerLost):  # what came home before is all there is
                await self.snapshot()
        finally:
            await self.discard()
        if self._latest not in (self.base, merged):
            patch = await self._shared.agents.save_patch(self.base, self._latest, self._ctx)
            self.kept = KeptCopy(
                self.id, self._name, patch, f"Its unmerged work is kept in {patch}"
            )
