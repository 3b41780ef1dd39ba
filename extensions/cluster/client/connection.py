"""The connection to Dask's scheduler, and the cluster that `local:N` starts. It imports Dask."""

import asyncio
import contextlib
import json
import logging
import ssl
import sys
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

from distributed import Client
from distributed.versions import VersionMismatchWarning

from omk.api import UsageError, one_line, run_process
from omk.api.services.cluster import ClusterUnavailable
from omk.api.worker import installation

from .. import servers
from ..addresses import Address, parse_address
from ..certificates import Certificates, make_certificates

LOCAL_SLOTS = 4
_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 2


class WorkerInfo(NamedTuple):
    """A worker, as its scheduler lists it."""

    address: str
    name: str
    slots: int


class Scheduler:
    """The few things that omk asks of Dask. Everything goes by way of the scheduler."""

    def __init__(self, client: Client, address: Address) -> None:
        self._client: Any = client
        self.address = address

    async def workers(self) -> list[WorkerInfo]:
        listed = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        found = [
            WorkerInfo(at, one_line(str(x["name"])), x["nthreads"]) for at, x in listed.items()
        ]
        return sorted(found, key=lambda worker: worker.name)

    async def objection(self, worker: WorkerInfo, own: dict[str, Any]) -> str | None:
        """Why a worker cannot serve an omk whose `installation()` is `own`."""
        try:
            parse_address(worker.address)
            theirs = await self.run(worker, installation)
        except UsageError:
            return "it listens beyond loopback without TLS"
        except Exception as error:
            if type(error) is not Exception:  # Dask's way to say that a function is not there
                raise
            return f"it does not have omk {own['version']}"
        if (theirs["version"], theirs["digest"]) != (own["version"], own["digest"]):
            return "it has omk {version} ({digest}), not ".format(**theirs) + describe(own)
        return None if theirs["git"] else "it does not have git"

    async def run(self, worker: WorkerInfo, function: Callable[..., Any], *args: Any) -> Any:
        """Outside the worker's slots."""
        return (await self._client.run(function, *args, workers=[worker.address]))[worker.address]

    async def tell(self, worker: WorkerInfo, handler: str, **arguments: Any) -> Any:
        """Call one of the handlers that `open_pipe` has given a worker."""
        message = {"op": handler, **arguments}
        return await self._client.scheduler.proxy(msg=message, worker=worker.address)

    def submit(self, worker: WorkerInfo, function: Callable[..., Any], *args: Any) -> Any:
        """Dask's future. The task is never merged with another, retried or moved."""
        return self._client.submit(function, *args, workers=[worker.address], pure=False, retries=0)


def describe(omk: dict[str, Any]) -> str:
    return f"{omk['version']} ({omk['digest']})"


@contextlib.asynccontextmanager
async def connect(address: Address, certificates: Certificates | None) -> AsyncIterator[Scheduler]:
    """Raises ClusterUnavailable."""
    # Dask's own lines would land in the middle of the screen.
    for name in ("distributed", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", category=VersionMismatchWarning)
    client: Any = Client(
        str(address),
        security=servers.security(certificates),
        timeout=_CONNECT_SECONDS,
        asynchronous=True,
        set_as_default=False,
    )
    try:
        try:
            await client
        except (OSError, ImportError) as error:
            raise ClusterUnavailable(_why_unreachable(address, error)) from None
        yield Scheduler(client, address)
    finally:
        with contextlib.suppress(OSError):  # which includes the timeout
            await asyncio.wait_for(client.close(), _CLOSE_SECONDS)


@contextlib.asynccontextmanager
async def start_local(workers: int) -> AsyncIterator[Scheduler]:
    """It has certificates of its own, or any user of this machine could run code on it."""
    certificates = make_certificates()
    options = {"role": "local", "host": "127.0.0.1", "port": 0, "certificates": certificates}
    options |= {"workers": workers, "slots": LOCAL_SLOTS, "failure": "Dask failed", "advice": ""}
    output = asyncio.StreamReader()
    running = asyncio.create_task(
        run_process(
            [sys.executable, "-P", servers.__file__],
            stdin=json.dumps(options).encode(),
            on_output=output.feed_data,
            timeout=None,
        )
    )
    running.add_done_callback(lambda _: output.feed_eof())
    try:
        if not (line := await output.readline()):
            said = (await running).stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ClusterUnavailable(f"The local cluster did not start. {said}")
        async with connect(parse_address(line.decode()), certificates) as scheduler:
            yield scheduler
    finally:
        running.cancel()
        await asyncio.wait([running])


def _why_unreachable(address: Address, error: BaseException) -> str:
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    if any(isinstance(x, ssl.SSLError) for x in causes):
        return (
            f"TLS with the scheduler at {address} failed. Give this machine the same certificates "
            "as that one, and check that they have not expired."
        )
    scheme = "" if address.tls else " If it has certificates, its address starts with tls://."
    return (
        f"No scheduler answers at {address}. Start one with `omk cluster scheduler`, or use "
        f"--cluster local:N.{scheme}"
    )
