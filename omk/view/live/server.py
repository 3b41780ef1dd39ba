"""Listens on a session's socket, checks who calls, and reads each one's request."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Awaitable, Callable

import msgspec
from msgspec import Struct

from omk.errors import OmkError
from omk.live import protocol
from omk.live.peers import peer_of, refuse_commands
from omk.live.protocol import Answer, Preview, Refused, Reply, Request, Send, Wait
from omk.live.records import file_of

_REQUEST_SECONDS = 10
_MAX_CALLS = 64
_requests = msgspec.json.Decoder[Request](Request)


Socket = socket.socket
"""Inside `Call`, Python 3.14 takes `socket` to mean the field."""


class Call(Struct):
    """One connection, and the descriptors that came with its request."""

    socket: Socket
    descriptors: list[int] = []
    is_kept: bool = False
    """Someone else now owns the socket."""

    async def reply(self, reply: Reply) -> None:
        await asyncio.get_running_loop().sock_sendall(self.socket, protocol.encode(reply))

    def has_hung_up(self) -> bool:
        try:
            return not self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False

    async def readable(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.socket, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self.socket)


class SocketServer:
    """The listener. `handle` answers a request, or raises OmkError to refuse it."""

    def __init__(self, id: str, handle: Callable[[Request, Call], Awaitable[None]]) -> None:
        """Raises OSError. The caller holds the session's lock."""
        self._path = file_of(id, "sock")
        self._handle = handle
        self._calls: set[asyncio.Task[None]] = set()
        self._path.unlink(missing_ok=True)
        self._socket = protocol.new_socket()
        with protocol.address_of(id) as address:
            self._socket.bind(address)
        self._path.chmod(0o600)
        self._socket.listen(_MAX_CALLS)
        self._socket.setblocking(False)
        asyncio.get_running_loop().add_reader(self._socket, self._accept)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()
        with contextlib.suppress(OSError):
            self._path.unlink()
        for call in self._calls:
            call.cancel()

    def _accept(self) -> None:
        try:
            connection, _ = self._socket.accept()
        except OSError:
            return
        connection.setblocking(False)
        task = asyncio.create_task(self._serve(Call(connection)))
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)

    async def _serve(self, call: Call) -> None:
        try:
            with contextlib.suppress(OSError):  # the caller has gone, or was too slow
                try:
                    await self._handle(await self._admit(call), call)
                except OmkError as error:
                    await call.reply(Refused(str(error)))
        finally:
            for descriptor in call.descriptors:
                os.close(descriptor)
            if not call.is_kept:
                call.socket.close()

    async def _admit(self, call: Call) -> Request:
        peer = peer_of(call.socket)
        if peer.uid != os.geteuid():
            raise OmkError("This session belongs to another user.")
        if len(self._calls) > _MAX_CALLS:
            raise OmkError(f"This session is answering {_MAX_CALLS} callers already.")
        async with asyncio.timeout(_REQUEST_SECONDS):
            line = await _read_line(call)
        try:
            request = _requests.decode(line)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise OmkError(
                f"This version of omk does not understand the request: {error}"
            ) from None
        if not isinstance(request, Wait | Preview):  # these only read what the session file holds
            refuse_commands(peer.pid)
        if isinstance(request, Send | Answer) and call.has_hung_up():
            # This session was suspended, and the caller has reported that nothing was delivered.
            raise ConnectionError
        return request


async def _read_line(call: Call) -> bytes:
    line = bytearray()
    while True:
        await call.readable()
        data, descriptors, _, _ = socket.recv_fds(call.socket, 1 << 16, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        call.descriptors += descriptors
        if not data or len(call.descriptors) > 1:
            raise ConnectionError
        line += data.partition(b"\n")[0]
        if len(line) > protocol.MAX_REQUEST_BYTES:
            raise OmkError(f"A request may be at most {protocol.MAX_REQUEST_BYTES >> 20} MB.")
        if b"\n" in data:
            return bytes(line)
