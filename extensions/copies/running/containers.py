"""Keeps Docker and Podman from mounting the user's files for a command in a mounted copy.

Their daemons see none of a copy's mounts, so to them the project's path means the user's folder.
Test code reaches them through libraries, which no reading of the command can find.
"""

import asyncio
import contextlib
import json
import os
import re
import tempfile
from functools import partial
from pathlib import Path

_SOCKETS = (
    *("/var/run/docker.sock", "/run/podman/podman.sock"),
    *("$XDG_RUNTIME_DIR/docker.sock", "$XDG_RUNTIME_DIR/podman/podman.sock"),
    *("$HOME/.docker/desktop/docker.sock", "$HOME/.colima/default/docker.sock"),
    "$HOME/.rd/docker.sock",
)
_CHUNK = 64 * 1024
_MAX_PATH = 8 * 1024
_REFUSAL = b'{"message":"omk: this path is the user\'s folder. Mount the copy, as with $PWD."}'
_REPLY = (
    b"HTTP/1.1 403 Forbidden\r\nContent-Type: application/json\r\nConnection: close\r\n"
    b"Content-Length: %d\r\n\r\n%b" % (len(_REFUSAL), _REFUSAL)
)


class ContainerRelay:
    """Stands in for the daemons' sockets. It passes on all but a request to mount the project."""

    def __init__(self, root: Path) -> None:
        self.refusals = 0
        self.mounts: list[str] = []
        """The arguments with which bubblewrap puts it in place of the sockets."""
        self._root = root
        self._open = contextlib.ExitStack()

    async def start(self) -> None:
        """Raises OSError."""
        if not (sockets := _daemon_sockets()):
            return
        # The path of a socket must be short.
        folder = self._open.enter_context(tempfile.TemporaryDirectory(prefix="omk-", dir="/tmp"))
        spellings = (json.dumps(str(self._root), ensure_ascii=x)[1:-1] for x in (True, False))
        root = b"(?:%b)" % b"|".join(re.escape(os.fsencode(x)) for x in spellings)
        mount = re.compile(rb'"(?i:source|device)": ?"%b["/]|"%b(?:/[^"]*)?:/' % (root, root))
        for number, socket in enumerate(sockets):
            own = f"{folder}/{number}"
            server = await asyncio.start_unix_server(partial(self._serve, socket, mount), own)
            self._open.callback(server.close)
            self.mounts += ["--bind", own, socket]

    def close(self) -> None:
        self.mounts = []
        self._open.close()

    async def _serve(
        self,
        socket: str,
        mount: re.Pattern[bytes],
        requests: asyncio.StreamReader,
        client: asyncio.StreamWriter,
    ) -> None:
        with contextlib.closing(client), contextlib.suppress(OSError):
            replies, daemon = await asyncio.open_unix_connection(socket)
            with contextlib.closing(daemon):
                sending = asyncio.create_task(self._send(mount, requests, daemon, client))
                try:
                    while data := await replies.read(_CHUNK):
                        client.write(data)
                        await client.drain()
                finally:
                    sending.cancel()

    async def _send(
        self,
        mount: re.Pattern[bytes],
        requests: asyncio.StreamReader,
        daemon: asyncio.StreamWriter,
        client: asyncio.StreamWriter,
    ) -> None:
        recent = b""
        with contextlib.suppress(OSError):
            while data := await requests.read(_CHUNK):
                if mount.search(recent := recent[-_MAX_PATH:] + data):
                    self.refusals += 1
                    client.write(_REPLY)
                    break
                daemon.write(data)
                await daemon.drain()
            else:
                daemon.write_eof()  # `docker run -i` ends its input, and goes on reading
                return
        daemon.close()


def _daemon_sockets() -> list[str]:
    named = (
        os.environ.get(x, "").removeprefix("unix://") for x in ("DOCKER_HOST", "CONTAINER_HOST")
    )
    paths = (os.path.expandvars(x) for x in (*named, *_SOCKETS))
    real = {os.path.realpath(x) for x in paths if x.startswith("/")}
    return sorted(x for x in real if os.access(x, os.W_OK) and Path(x).is_socket())
