"""POST: settle the attempt once, and give the same answer however often DAGMan asks."""

from __future__ import annotations

import os
import re
import time

from crabwrap.attempt.gather import PRE_FAILED, SUBMIT_FAILED
from crabwrap.attempt.settle import settle_jobs, settle_unsubmitted
from crabwrap.condor.dagman import said_last
from crabwrap.condor.events import Job, find_cluster
from crabwrap.core.decision import ABORT, DEFER, FAIL, GO_ON, RETRY
from crabwrap.core.outcome import Resubmit
from crabwrap.store.node import load_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.attempt.context import Context
    from crabwrap.core.decision import Decision
    from crabwrap.store.node import NodeState

# A plain success needs its older events only for the name of its host.
_MOST_BYTES_FOR_SUCCESS = 16 * 1024**2


def post(context: Context, cluster: int, proc: int, returned: int) -> tuple[int, Decision | None]:
    """The exit code, and the decision where this attempt has one."""
    with context.folder.lock_node(context.node):
        state = load_node(context.folder, context.node, context.run.renewals)
        if returned == PRE_FAILED or (cluster <= 0 and state.history and not state.pending):
            return _standing_verdict(state, returned), None
        decision = state.settled(context.run.number, cluster) if returned != SUBMIT_FAILED else None
        if decision is None:
            reopen(context, state)
            if returned == SUBMIT_FAILED:
                decision = settle_unsubmitted(context, state, _submit_error(context))
            else:
                jobs = _jobs(context, state, cluster, returned) or [Job(cluster=cluster, proc=proc)]
                decision = settle_jobs(context, state, jobs, returned)
        return (decision.exit_code if decision else DEFER), decision


def reopen(context: Context, state: NodeState) -> None:
    """A job has run though the node had stopped, so someone started it again without PRE."""
    if state.folded().stopped:
        state.add_resubmit(Resubmit(node=context.node, time=time.time()), context.run.number)


def _standing_verdict(state: NodeState, returned: int) -> int:
    """With -AlwaysRunPost, POST follows a PRE that failed, and must not undo its word."""
    last = state.last_attempt()
    if last and last["decision"]["action"] == "abort":
        return ABORT
    if state.state == "succeeded" and returned != PRE_FAILED:
        return GO_ON
    return RETRY if state.state in ("waiting", "parked") else FAIL


def _jobs(context: Context, state: NodeState, cluster: int, returned: int) -> list[Job]:
    pending, log = state.pending or {}, context.run.log
    if not log or cluster <= 0 or "outcome" in pending or not os.path.exists(log):
        return []
    floor = pending.get("offset", 0) if pending.get("run") == context.run.number else 0
    if returned == 0 and not (
        context.policy.report["path"] or context.spec.post or pending.get("runner")
    ):
        floor = max(floor, os.stat(log).st_size - _MOST_BYTES_FOR_SUCCESS)
    return find_cluster(log, cluster, floor)


def _submit_error(context: Context) -> str:
    said = said_last(context.run.out, f" Node {context.dag_node} job(s)...", 256 * 1024)
    _, _, told = said.partition("Job submit failed")[0].partition("ERROR")
    # Its line numbers are those of our copy.
    told = re.sub(r"\d+/\d+/\d+ [\d:]+|on Line \d+ of submit file:|Submit:-?\d+:", " ", told)
    return " ".join(told.split()).lstrip(": ")[:500] or f"{context.run.out} says why"
