"""The service that omk runs on a cluster's worker."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from omk.api.worker import WorkerRuntime


class WorkerHost(Protocol):
    """Carries out what one client asks of a worker."""

    async def serve(
        self,
        runtime: "WorkerRuntime",
        receive: Callable[[], Awaitable[bytes]],
        send: Callable[[bytes], None],
    ) -> None:
        """Answer the client's lines, until `receive` gives an empty one."""
