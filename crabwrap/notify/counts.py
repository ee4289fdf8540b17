"""The counts of nodes in DAGMan's own job ad, for condor_q and a site's monitoring."""

from __future__ import annotations

from crabwrap.analysis.standing import Status
from crabwrap.condor.commands import run_once

ATTRIBUTES = ("CrabwrapParked", "CrabwrapWaiting", "CrabwrapPaused")
Counts = tuple[int, ...]  # in that order


def counts_by_dagman(top: Status) -> dict[int, Counts]:
    """For each DAGMan that runs. Its counts take in its sub-DAGs' nodes."""
    found: dict[int, Counts] = {}
    for status in top.alive():
        if status.dagman.cluster:
            nodes = [node for each in status.alive() for node in each.nodes.values()]
            found[status.dagman.cluster] = (
                sum(node.state == "parked" for node in nodes),
                sum(node.state == "waiting" for node in nodes),
                sum(bool(node.pause and not node.pause.is_local) for node in nodes),
            )
    return found


def set_counts(dagman: int, counts: Counts) -> None:
    pairs = (word for name, count in zip(ATTRIBUTES, counts) for word in (name, str(count)))
    run_once(["condor_qedit", f"{dagman}.0", *pairs], timeout=20)
