"""What the runner's share of PRE and POST is told about an attempt."""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.condor.submit import Description
    from crabwrap.core.policy import Policy


class RunnerJob(Record):
    policy: Policy
    description: Description
    state_dir: str
    key: str  # the node's name, safe as a file name
    token: str  # unique to this attempt
    directory: str  # the node's directory
    enforce: Sequence[str] = ()  # the resources that this DAG has had a hold for
    is_renumbered: bool = False  # its only job's $(Cluster) and $(Process) are not its real ids
