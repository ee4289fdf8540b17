"""The jobs that a DAGMan left unsettled, kept so that many nodes need to ask only once."""

from __future__ import annotations

from crabwrap.condor.job import Job
from crabwrap.core.record import Record
from crabwrap.store.files import write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.store.folder import Folder


class Left(Record):
    jobs: Mapping[str, Sequence[Job]]  # by DAGMan's name for their node
    complete: bool  # whether a node that is not among those had no job submitted
    queued: Sequence[str]  # the nodes that still have a job in the queue
    time: float


def load_left(folder: Folder, dagman: int) -> Left | None:
    values = folder.read(folder.left_file(dagman))
    if not values:
        return None
    jobs = {node: list(map(Job.restore, its)) for node, its in values["jobs"].items()}
    return Left.restore({**values, "jobs": jobs})


def save_left(folder: Folder, dagman: int, left: Left) -> Left:
    write_json(folder.left_file(dagman), left.to_json(), locked=False)
    return left
