"""More machines, on Dask: `--cluster`, `omk cluster`, and what a worker does for its client.

Without the flag or the subcommand, nothing more is loaded.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from omk.api import Extension, UsageError
from omk.api.services.worker_host import WorkerHost

if TYPE_CHECKING:
    from omk.api.worker import WorkerRuntime


def activate(omk: Extension) -> None:
    omk.settings("cluster", object)  # checked when it is used
    address = omk.flag("cluster", "", "ADDRESS|local:N: run nodes, attempts and checks on workers")
    folder = omk.flag("cluster-certs", "", "The folder with the cluster's certificates")
    if omk.flag_given("cluster"):
        from .client.service import provide_cluster

        provide_cluster(omk, address, folder)
    elif folder:
        raise UsageError("--cluster-certs has no effect without --cluster. Leave it out.")
    omk.provide(WorkerHost, _LazyHost(omk))

    @omk.subcommand("cluster")
    async def cluster(argv: list[str]) -> int:
        """make certificates, start a scheduler or a worker, or check a cluster"""
        from .cli import main

        return await main(argv)


class _LazyHost(WorkerHost):
    """The `WorkerHost` service, which is loaded only on a worker."""

    def __init__(self, omk: Extension) -> None:
        self._omk = omk

    async def serve(
        self,
        runtime: "WorkerRuntime",
        receive: Callable[[], Awaitable[bytes]],
        send: Callable[[bytes], None],
    ) -> None:
        from .host.server import serve

        await serve(self._omk, runtime, receive, send)
