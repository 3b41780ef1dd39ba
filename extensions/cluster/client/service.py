"""The `Cluster` service. `omk.api.services.cluster` says what each call does."""

import asyncio
import contextlib
import importlib
import time
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Annotated

from msgspec import Meta, Struct

from omk.api import (
    Amend,
    Context,
    Extension,
    OmkError,
    Panel,
    Remote,
    Row,
    SessionShutdown,
    Span,
    ToolCheck,
    UsageError,
    and_more,
    in_thread,
    listed,
    short_path,
)
from omk.api.services.agents import Agents
from omk.api.services.cluster import Cluster, ClusterUnavailable
from omk.api.services.copies import Copies
from omk.api.services.permissions import Permissions
from omk.api.services.snapshots import Snapshots

from ..addresses import Address, parse_cluster, require_extra
from ..certificates import Certificates, certificate_folder, read_certificates
from .copies import RemoteCopies
from .copy import CopyEnvironment
from .launch import describe_project
from .pool import WorkerPool
from .requests import RemoteRequests
from .tools import keep_in_copy
from .transfer import SnapshotTransfer
from .withholding import SecretFilter

_MAX_ROWS = 6
_AFTER_WORK = {"PostToolUse", "SubagentStop"}
"""The hooks that usually look at an agent's files, as a formatter does."""
_RETRY_SECONDS = 5
"""For this long after a failure, the work that was waiting fails too, and does not try itself."""


class ClusterSettings(Struct, rename="camel", forbid_unknown_fields=True):
    """The `cluster` setting."""

    lease_seconds: Annotated[float, Meta(ge=2, le=3600)] = 20
    """How long a worker and its client go on without hearing from each other."""


def provide_cluster(omk: Extension, text: str, folder: str) -> None:
    """Raises UsageError, so that omk does not start and run everything here instead."""
    target = parse_cluster(text)
    require_extra()
    has_tls = isinstance(target, Address) and target.tls
    if folder and not has_tls:
        raise UsageError("--cluster-certs has no effect unless the address starts with tls://.")
    try:
        certificates = read_certificates(certificate_folder(folder)) if has_tls else None
        settings = omk.settings("cluster", ClusterSettings)
    except OmkError as error:
        raise UsageError(str(error)) from None
    service = ClusterService(omk, target, certificates, settings.lease_seconds)
    omk.provide(Cluster, service)
    omk.on("session_shutdown")(service.shut_down)
    omk.on("tool_check")(service.redirect_call)


class ClusterService(Cluster):
    """Connects when it is first needed, and again after the cluster has been lost."""

    def __init__(
        self, omk: Extension, target: Address | int, certificates: Certificates | None, lease: float
    ) -> None:
        self._omk = omk
        self._target = target
        self._certificates = certificates
        self._lease = lease
        self._connected: tuple[WorkerPool, CopyEnvironment] | None = None
        self._failure: tuple[float, str] | None = None
        self._was_wanted = False
        self._connecting = asyncio.Lock()
        self._connection = contextlib.AsyncExitStack()

    @cached_property
    def copies(self) -> RemoteCopies:
        snapshots, copies, _ = self._services()
        return RemoteCopies(copies, snapshots, self._connect)

    async def connect(self, ctx: Context) -> int:
        self._failure = None
        pool, _ = await self._connect(ctx)
        return pool.slots

    @contextlib.asynccontextmanager
    async def slot(self, ctx: Context) -> AsyncIterator[Remote]:
        pool, _ = await self._connect(ctx)
        slot = await pool.acquire()
        requests = RemoteRequests(slot.link)
        try:
            yield requests
        finally:
            requests.close()
            slot.release()

    def redirect_call(self, event: ToolCheck, ctx: Context) -> Amend | None:
        copy = self.copies.containing(ctx.cwd) if ctx.agent else None
        return keep_in_copy(event, copy) if copy and copy.remote else None

    async def shut_down(self, event: SessionShutdown, ctx: Context) -> None:
        if event.reason in ("quit", "reload"):
            try:
                if self._connected and (kept := await self.copies.close_all()):
                    patches = listed(sorted({short_path(x.path) for x in kept}), _MAX_ROWS)
                    ctx.ui.notify(f"The workers' unfinished work is kept in {patches}")
            finally:
                await self._disconnect()
        if event.reason == "quit" and ctx.one_shot and not self._was_wanted:
            ctx.ui.notify(
                "--cluster had no effect: only workflows, attempts and evaluations use it.",
                "warning",
            )

    async def _connect(self, ctx: Context) -> tuple[WorkerPool, CopyEnvironment]:
        self._was_wanted = True
        async with self._connecting:
            if self._connected and (reason := self._connected[0].failure):
                self._failure = time.monotonic(), reason
                await self._disconnect()
            if self._failure and time.monotonic() - self._failure[0] < _RETRY_SECONDS:
                raise ClusterUnavailable(self._failure[1])
            try:
                self._connected = self._connected or await self._open(ctx)
            except BaseException as error:
                if isinstance(error, ClusterUnavailable):
                    self._failure = time.monotonic(), str(error)
                await self._disconnect()
                raise
            self._show()
            return self._connected

    async def _open(self, ctx: Context) -> tuple[WorkerPool, CopyEnvironment]:
        snapshots, copies, agents = self._services()
        root = await snapshots.root()
        launch = describe_project(root, self._omk, ctx)
        ctx.ui.set_status("cluster", "connecting to the cluster")
        try:
            await in_thread(importlib.import_module, "distributed")  # it takes a second
            from .connection import connect, start_local

            if isinstance(self._target, Address):
                connection = connect(self._target, self._certificates)
            else:
                connection = start_local(self._target)
            scheduler = await self._connection.enter_async_context(connection)
            pool = WorkerPool(
                scheduler, launch, self._lease, lambda x: ctx.ui.notify(x, "warning"), self._show
            )
            self._connection.push_async_callback(pool.close)
            await pool.ready()
        finally:
            ctx.ui.set_status("cluster", None)
        self._warn_of_hooks(ctx)
        transfer = SnapshotTransfer(snapshots, SecretFilter(snapshots, ctx))
        permissions = self._omk.service(Permissions)
        return pool, CopyEnvironment(root, launch.below, transfer, copies, agents, permissions)

    def _warn_of_hooks(self, ctx: Context) -> None:
        sections = [x.value for x in self._omk.settings_sections("hooks")]
        events = {event for hooks in sections if isinstance(hooks, dict) for event in hooks}
        if names := " and ".join(sorted(events & _AFTER_WORK)):
            ctx.ui.notify(f"{names} hooks run here, and see no file of a worker's copy.", "warning")

    async def _disconnect(self) -> None:
        self._connected = None
        self._omk.set_panel("cluster", None)
        await self._connection.aclose()

    def _services(self) -> tuple[Snapshots, Copies, Agents]:
        snapshots = self._omk.service(Snapshots)
        copies = self._omk.service(Copies)
        agents = self._omk.service(Agents)
        if not (snapshots and copies and agents):
            raise ClusterUnavailable(
                "A cluster needs the extensions checkpoints, copies and agents."
            )
        return snapshots, copies, agents

    def _show(self) -> None:
        if self._connected is None:
            return
        pool = self._connected[0]
        rows = [
            Row([Span(link.name)], [Span(f"{link.busy} of {link.info.slots}", "dim")])
            for link in pool.links[:_MAX_ROWS]
        ]
        if (more := len(pool.links) - _MAX_ROWS) > 0:
            rows.append(Row.note(and_more(more)))
        busy = sum(link.busy for link in pool.links)
        summary = Span(f"{busy} of {pool.slots} slots", "accent" if busy else "dim")
        if not pool.links:
            summary = Span("no worker", "warning")
        panel = Panel("Cluster", [summary], rows=rows, state="live" if busy else "quiet")
        self._omk.set_panel("cluster", panel)
