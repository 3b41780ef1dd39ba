"""The cluster service: other machines for agents and commands. Only `--cluster` provides it.

Work moves to a worker by moving its copy. So a feature that runs agents and checks in copies
changes one line, and takes `copies_of(omk)` in place of `omk.service(Copies)`:

    copies = copies_of(omk)
    copy = await copies.create(name, snapshot, ctx)  # waits for a free slot
    worker = await agents.start(role, ctx, copy=copy)  # its requests and tools run there
    await worker.run(prompt)
    result = await copy.snapshot()  # now in the user's own store

`Verify.judge(…, snapshot=result)` runs its checks on the cluster without being told to.
"""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from omk.api.agents import Remote
from omk.api.context import Context
from omk.api.extension import Extension
from omk.api.services.copies import Copies, CopyUnavailable


class ClusterUnavailable(CopyUnavailable):
    """There is no worker to be had, so all other work would fail too. It says why."""


class WorkerLost(CopyUnavailable):
    """A worker died or fell silent, and its copies are gone. Another worker may succeed.

    omk repeats nothing by itself. A run that meets it raises `AgentFailed` as `worker_lost`.
    """


class Cluster(Protocol):
    """The workers of `--cluster`. It connects when first used, and raises ClusterUnavailable."""

    @property
    def copies(self) -> Copies:
        """Like the `Copies` service, but `create` and `prepare` make their copy on a worker.

        The `path` of such a copy is an empty folder that stands for it. Reach its files through
        `run`, `snapshot` and an agent. The methods of a copy also raise WorkerLost.
        """

    async def connect(self, ctx: Context) -> int:
        """How many agents and checks the workers take at a time. Call it before paying anything."""

    def slot(self, ctx: Context) -> AbstractAsyncContextManager[Remote]:
        """For `async with`: a worker for an agent that has no copy. Pass it to `Agents.start`.

        The worker sends its requests. Its tools run here, on the user's files.
        """


def copies_of(omk: Extension) -> Copies | None:
    """The cluster's copies if `--cluster` was given, or else those of this machine."""
    cluster = omk.service(Cluster)
    return cluster.copies if cluster else omk.service(Copies)
