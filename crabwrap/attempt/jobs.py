"""Settles an attempt whose POST never finished: from the event log, else from the schedd."""

from __future__ import annotations

import time

from crabwrap.attempt.settle import conclude, settle_jobs
from crabwrap.condor.events import Job, find_node
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import Outcome
from crabwrap.store.files import write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from crabwrap.attempt.context import Context
    from crabwrap.store.folder import Folder
    from crabwrap.store.node import NodeState

_FRESH_S = 3  # for which an answer that showed jobs in the queue stands
_DAY = 86400


def settle_orphan(context: Context, state: NodeState) -> bool:
    """Returns whether that is done. It is not while its job is in the queue, or its POST defers."""
    pending = state.pending or {}
    context = context.as_of(pending) if "directory" in pending else context
    if "outcome" in pending:
        return settle_jobs(context, state, (), None) is not None
    jobs: list[Job] | None = []
    if pending.get("run") == context.run.number and context.run.log:
        try:
            jobs = own_jobs(state, find_node(context.run.log, context.dag_node, pending["offset"]))
        except FileNotFoundError:
            jobs = None if pending["offset"] else []
    elif pending.get("dagman"):
        jobs = None
    if jobs is None or not all(job.is_over for job in jobs):
        if not pending.get("dagman"):
            return False  # there is only the log to go by
        left = _left_by(context, pending["dagman"], pending["time"])
        logged, found = jobs, map(Job.restore, left["jobs"].get(context.dag_node, ()))
        jobs = own_jobs(state, list(found))
        if context.dag_node in left["queued"]:
            return False
        if not jobs and (logged or not left["complete"]):
            job_id = f"{logged[0].cluster}.0" if logged else None
            conclude(
                context,
                state,
                Outcome(node=state.node, job_id=job_id, time=time.time(), cause="lost"),
            )
            return True
    if not jobs:
        state.pending = None  # DAGMan never submitted it, so it was no attempt
        return True
    return settle_jobs(context, state, jobs, None) is not None


def own_jobs(state: NodeState, jobs: Sequence[Job]) -> list[Job]:
    """The jobs, unless they are an earlier attempt's."""
    pending = state.pending or {}
    if not jobs or jobs[0].notes.get("token", pending["token"]) != pending["token"]:
        return []
    return [] if state.settled(pending["run"], jobs[0].cluster) else list(jobs)


def note_left(
    folder: Folder,
    dagman: int,
    jobs: Mapping[str, Sequence[Job]],
    complete: bool,
    queued: Sequence[str] = (),
) -> dict[str, Any]:
    """`complete` means that a node which is not among `jobs` had none submitted."""
    listed = {node: [job.to_json() for job in its_jobs] for node, its_jobs in jobs.items()}
    left = {"jobs": listed, "complete": complete, "queued": list(queued), "time": time.time()}
    write_json(folder.left_file(dagman), left, locked=False)
    return left


def _left_by(context: Context, dagman: int, since: float) -> dict[str, Any]:
    """What an earlier DAGMan left unsettled. The schedd is asked once, however many nodes ask."""
    from crabwrap.condor.commands import query
    from crabwrap.condor.jobads import job_in

    folder, site = context.folder, context.policy.pool["site_attribute"]
    with folder.lock("left"):
        left = folder.read(folder.left_file(dagman))
        is_final = left and not left["queued"] and dagman != context.run.cluster
        if left and (is_final or time.time() < left["time"] + _FRESH_S):
            return left
        its_jobs = f"DAGManJobId =?= {dagman}"
        # The queue first: a job that leaves it meanwhile is then in the history.
        queue = [job_in(ad, site) for ad in query("condor_q", its_jobs, patient=False)]
        older = ("-since", f"EnteredCurrentStatus < {int(since) - _DAY}")
        try:
            ads = query(
                "condor_history", f"{its_jobs} || ClusterId == {dagman}", *older, patient=False
            )
        except CrabwrapError as error:
            if "timed out" in str(error):
                raise
            ads = []  # this schedd keeps no history
        past = [job_in(ad, site) for ad in ads]
        jobs: dict[str, list[Job]] = {}
        for job in sorted([*past, *queue], key=lambda job: (-job.cluster, job.time or 0)):
            kept = jobs.setdefault(job.node or "", [])
            if all(other.cluster == job.cluster and other.proc != job.proc for other in kept):
                kept.append(job)
        unsettled = {node: found for node, found in jobs.items() if _is_pending(context, node)}
        complete = any(job.cluster == dagman for job in past)
        queued = [job.node or "" for job in queue if not job.is_over]
        return note_left(folder, dagman, unsettled, complete, queued)


def _is_pending(context: Context, dag_node: str) -> bool:
    node = dag_node.partition(".")[2] if context.run.numbered else dag_node
    return "pending" in (context.folder.read(context.folder.node_file(node), mend=False) or ())
