"""The services of other extensions that a run needs."""

from dataclasses import dataclass

from omk.api import Extension
from omk.api.services.agents import Agents
from omk.api.services.cluster import Cluster, copies_of
from omk.api.services.copies import Copies
from omk.api.services.pull_requests import PullRequests
from omk.api.services.screenshots import Screenshots
from omk.api.services.snapshots import Snapshots
from omk.api.services.verify import Verify

from .errors import RunFailed


@dataclass(frozen=True)
class Services:
    """Bundled extensions provide them, unless they failed to load."""

    agents: Agents
    verify: Verify
    snapshots: Snapshots
    copies: Copies
    """Those of the cluster, if there is one."""
    local_copies: Copies
    screenshots: Screenshots | None
    pull_requests: PullRequests | None
    cluster: Cluster | None

    @classmethod
    def require(cls, omk: Extension) -> "Services":
        agents = omk.service(Agents)
        verify = omk.service(Verify)
        snapshots = omk.service(Snapshots)
        copies = copies_of(omk)
        local = omk.service(Copies)
        if not (agents and verify and snapshots and copies and local):
            raise RunFailed(
                "load_failed",
                "Workflows need the extensions agents, verify, checkpoints and copies, and one of "
                "them did not load. `omk doctor` says why.",
            )
        screenshots = omk.service(Screenshots)
        pull_requests = omk.service(PullRequests)
        cluster = omk.service(Cluster)
        return cls(agents, verify, snapshots, copies, local, screenshots, pull_requests, cluster)
