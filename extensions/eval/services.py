"""The services of other extensions that evaluations are built on."""

from dataclasses import dataclass

from omk.api import Extension, OmkError
from omk.api.services.agents import Agents
from omk.api.services.cluster import Cluster, copies_of
from omk.api.services.copies import Copies
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Verify


@dataclass(frozen=True)
class Services:
    """The services, all of which have loaded. With a cluster, `copies` are on its workers."""

    agents: Agents
    copies: Copies
    snapshots: Snapshots
    verify: Verify
    cluster: Cluster | None


def require_services(omk: Extension) -> Services:
    agents = omk.service(Agents)
    copies = copies_of(omk)
    snapshots = omk.service(Snapshots)
    verify = omk.service(Verify)
    if not (agents and copies and snapshots and verify):
        raise OmkError(
            "omk eval needs the agents, copies, checkpoints and verify extensions, and one of them "
            "did not load. omk doctor shows which."
        )
    return Services(agents, copies, snapshots, verify, omk.service(Cluster))
