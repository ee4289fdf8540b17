"""Turns jobs, as HTCondor recorded them, into the attempts of nodes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from crabwrap.analysis.sources.entry import Entry
from crabwrap.core.causes import cause_of
from crabwrap.core.outcome import Outcome, Resubmit

PEOPLES_HOLDS = (1, 15, 16)  # no failures: a person's, and spooling


def speaks_for_node(siblings: Sequence[Outcome]) -> Outcome:
    """Of a node's jobs in the order of their ends: the first real failure, else the last."""
    failed = [
        job
        for job in siblings
        if job.exit_code != 0 or job.hold_code is not None or job.remove_reason is not None
    ]
    real = [job for job in failed if not (job.remove_reason or "").startswith("Node Error:")]
    return (real or failed or siblings[-1:])[0]


def with_resubmits(attempts: Iterable[tuple[str, object, Outcome]]) -> Iterator[Entry]:
    """Takes the DAG, its DAGMan if that is known, and the outcome.

    HTCondor records no resubmit. It shows as a node that runs under a new DAGMan, or after success.
    """
    last: dict[tuple[str, str], tuple[object, bool]] = {}
    for dag, dagman, outcome in attempts:
        if last.get((dag, outcome.node), (dagman, False)) != (dagman, False):
            yield dag, Resubmit(node=outcome.node), None
        last[dag, outcome.node] = dagman, cause_of(outcome) is None
        yield dag, outcome, None
