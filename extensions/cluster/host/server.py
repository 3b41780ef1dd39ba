"""Answers one client's calls, side by side, until the client is gone."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from omk.api import Extension, OmkError
from omk.api.services.copies import Copies
from omk.api.services.permissions import Permissions
from omk.api.services.snapshots import Snapshots
from omk.api.worker import WorkerRuntime

from .. import protocol
from ..protocol import Answer, Call, Failure, Operation, as_line
from .copies import HostedCopies
from .requests import RequestSender


async def serve(
    omk: Extension,
    runtime: WorkerRuntime,
    receive: Callable[[], Awaitable[bytes]],
    send: Callable[[bytes], None],
) -> None:
    snapshots = omk.service(Snapshots)
    copies = omk.service(Copies)
    permissions = omk.service(Permissions)
    if not (snapshots and copies and permissions):
        raise OmkError("A worker needs the extensions checkpoints, copies and permissions.")
    requests = RequestSender(runtime)
    hosted = HostedCopies(runtime, copies, permissions, requests.conversation)
    server = Server(runtime, snapshots, requests, hosted, send)
    try:
        while (line := await receive()).endswith(b"\n"):
            server.take(msgspec.convert(json.loads(line), Call))
    finally:
        await server.stop()
        await hosted.close_all()


class Server:
    """Gives each call a task, and sends back what comes of it."""

    def __init__(
        self,
        runtime: WorkerRuntime,
        snapshots: Snapshots,
        requests: RequestSender,
        copies: HostedCopies,
        send: Callable[[bytes], None],
    ) -> None:
        self._ctx = runtime.ctx
        self._snapshots = snapshots
        self._requests = requests
        self._copies = copies
        self._send = send
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def take(self, call: Call) -> None:
        if call.operation:
            task = self._tasks[call.id] = asyncio.create_task(self._answer(call.id, call.operation))
            task.add_done_callback(lambda _: self._tasks.pop(call.id))
        elif running := self._tasks.get(call.id):
            running.cancel()

    async def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _answer(self, id: int, operation: Operation) -> None:
        def part(value: Any) -> None:
            self._send(as_line(Answer(id, value, is_part=True)))

        try:
            line = as_line(Answer(id, await self._carry_out(id, operation, part)))
        except Exception as error:  # an error may quote this machine's key
            line = as_line(Answer(id, failure=self._ctx.mask(Failure.of(error))))
        self._send(line)

    async def _carry_out(self, id: int, operation: Operation, part: Callable[[Any], None]) -> Any:
        match operation:
            case protocol.Hello():
                return str(await self._snapshots.root())
            case protocol.Ask():
                return await self._requests.send(id, operation, part)
            case protocol.Payload():
                return self._requests.take_payload(operation)
            case protocol.Forget(agent):
                return self._requests.forget(agent)
            case protocol.OpenCopy():
                (await self._snapshots.exchange()).adopt(operation.snapshot)
                return await self._copies.open(operation)
            case protocol.RunCommand():
                return await self._copies.run(operation, part)
            case protocol.CallTool():
                return await self._copies.call_tool(operation, part)
            case protocol.Settle(copy):
                return await self._copies.settle(copy)
            case protocol.EndProcesses(copy):
                return await self._copies.end_processes(copy)
            case protocol.TakeSnapshot(copy):
                return await self._copies.snapshot(copy)
            case protocol.CloseCopy(copy):
                self._requests.forget(copy)
                return await self._copies.close(copy)
        return await self._exchange(operation)

    async def _exchange(
        self, operation: protocol.HasSnapshot | protocol.Lacking | protocol.Unpack | protocol.Fetch
    ) -> Any:
        store = await self._snapshots.exchange()
        match operation:
            case protocol.HasSnapshot(snapshot):
                return store.has(snapshot)
            case protocol.Lacking(objects):
                return await store.lacking(objects)
            case protocol.Unpack(pack):
                return await store.unpack(pack)
            case protocol.Fetch(snapshot, beyond):
                return await store.pack(await store.objects(snapshot, beyond))
