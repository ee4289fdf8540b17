"""The DAG's current run: one event log, and the DAGMan that writes it."""

from __future__ import annotations

import os
import time

from crabwrap.core.record import Record
from crabwrap.store.files import remove, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.store.folder import Folder


class DagRun(Record):
    number: int = 0
    cluster: int | None = None  # DAGMan's
    first_cluster: int | None = None  # of the DAGMan that began what this run goes on with
    identity: str | None = None
    dag: str | None = None
    log: str | None = None
    out: str | None = None
    started: float = 0
    renewals: int = 0  # how often a person has started all the failed nodes again
    chosen: bool = False  # `resubmit` has named the nodes that the next run starts again
    top_cluster: int | None = None  # in a sub-DAG, the top DAG's DAGMan
    top: str | None = None  # and the user's file of that DAG
    numbered: bool = False  # with several DAG files, node A is called 0.A
    always_post: bool = False
    schedd_releases: bool = False
    default_requests: Mapping[str, str] = {}  # the pool's expressions, by job attribute
    thresholds: Mapping[str, Sequence[float]] = {}  # on those, in the schedd's submit requirements
    stale: str | None = None  # why no node of this run may start
    home: str | None = None  # where the state folder was when this was stored

    @property
    def has_ad(self) -> bool:
        """Whether its DAGMan is a job in a queue, and no program that only sets its variables."""
        return self.identity not in (None, str(self.cluster))

    def own_name(self, dag_node: str) -> str:
        """A node's name in its own DAG file, from DAGMan's name for it."""
        return dag_node.partition(".")[2] if self.numbered else dag_node


def load_run(folder: Folder, mend: bool = True) -> DagRun:
    values = folder.read(folder.run_file, mend) or {}
    counts = (values.get("number", 0), values.get("renewals", 0))
    run = DagRun.restore(values if all(type(count) is int for count in counts) else {})
    run.home = run.home or _home_beside(run, folder)
    if folder.has_left(run.home):
        run.dag, run.log, run.out = (
            path and folder.moved(path, run.home) for path in (run.dag, run.log, run.out)
        )
    return run


def _home_beside(run: DagRun, folder: Folder) -> str | None:
    """Release 1.0 stored no `home`, but `wrap` puts the state folder beside the wrapped DAG."""
    return folder.beside(run.dag) if run.dag and not run.numbered else None


def save_run(folder: Folder, run: DagRun) -> None:
    write_json(folder.run_file, run.replace(home=folder.home).to_json())


def start_afresh(folder: Folder) -> None:
    """Move the nodes' state into `old-<time>`. A kill half-way is mended by doing it again."""
    if os.path.isdir(folder.nodes) and os.listdir(folder.nodes):
        old = folder.file(f"old-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
        os.mkdir(old)
        for path in (
            folder.work,
            folder.damaged,
            folder.learned_file,
            folder.bans_file,
            folder.tables,
            folder.old_journal_file,
            folder.nodes,
        ):
            if os.path.exists(path):
                os.rename(path, f"{old}/{os.path.basename(path)}")
        remove(folder.old_learned_include)
        remove(folder.learned_include)
        remove(folder.pushed_file)
    folder.create()
