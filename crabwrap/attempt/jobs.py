"""Finds an attempt's jobs, for whoever settles it: in the event log, or else from the schedd."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack

from crabwrap.condor.events import cluster_in, find_cluster, find_node, is_json
from crabwrap.condor.job import Job
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.node import Pending
from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.core.node import Node
    from crabwrap.store.left import Left

# DAGMan's $RETURN where the job gave no code.
SUBMIT_FAILED, REMOVED, PRE_FAILED = -1001, -1002, -1004

_SMALL_LOG_BYTES = 4 * 1024**2  # up to which reading it all is as quick as an index
_FRESH_S = 3  # for which an answer that showed jobs in the queue stands
_DAY = 86400


class Told(Record):
    """What DAGMan tells POST: $JOBID and $RETURN."""

    cluster: int
    proc: int
    returned: int


def find_jobs(context: Context, node: Node, told: Told | None) -> Sequence[Job] | None:
    """None while one of them may be in the queue, and no jobs if DAGMan never submitted any.

    A job that is returned and is not over has left the queue with no record of its end.
    """
    pending = node.pending or Pending()
    logged = _in_log(context, node, told)
    if told:
        return logged or [Job(cluster=told.cluster, proc=told.proc)]
    if logged is not None and all(job.is_over for job in logged):
        return logged
    if not pending.dagman or (logged and context.logged is not None):
        return None  # there is no schedd to ask, or a command leaves that to the next PRE
    left = _left_by(context, pending.dagman, pending.time)
    if left is None or context.dag_node in left.queued:
        return None
    jobs = _own(node, left.jobs.get(context.dag_node, ()))
    if jobs or (left.complete and not logged):
        return jobs
    return [Job(cluster=logged[0].cluster if logged else 0, proc=0)]


def _in_log(context: Context, node: Node, told: Told | None) -> Sequence[Job] | None:
    """None if the log that would have them is gone. Each run of the DAG empties it."""
    pending, log = node.pending or Pending(), context.run.log
    is_this_run = pending.run == context.run.number
    if not log or not (told or is_this_run):
        return None if pending.dagman else []
    if not os.path.exists(log):
        return None if pending.offset else []
    floor = pending.offset if is_this_run else 0
    if told:
        return _cluster(context, log, told.cluster, floor) if told.cluster > 0 else []
    if context.logged is not None:
        return _own(node, context.logged.get(context.dag_node, ()))
    return _own(node, find_node(log, context.dag_node, floor))


def _cluster(context: Context, log: str, cluster: int, floor: int) -> Sequence[Job]:
    if os.stat(log).st_size <= _SMALL_LOG_BYTES or is_json(log):
        return find_cluster(log, cluster, floor)
    from crabwrap.store.log_index import stretches_with

    return cluster_in(stretches_with(context.folder, log, cluster, floor), cluster)


def _own(node: Node, jobs: Sequence[Job]) -> Sequence[Job]:
    """The node's newest jobs, unless they are an earlier attempt's."""
    pending = node.pending or Pending()
    if not jobs or jobs[0].notes.get("token", pending.token) != pending.token:
        return []
    return [] if node.decision_on(pending.run, jobs[0].cluster) else jobs


def _left_by(context: Context, dagman: int, since: float) -> Left | None:
    """What an earlier DAGMan left unsettled. The schedd is asked once, however many nodes ask.

    None while another hook is asking. A schedd can hang, and hooks that waited behind that one
    would fill DAGMan's few slots for scripts.
    """
    from crabwrap.store.left import save_left

    if left := _still_true(context, dagman):
        return left
    with ExitStack() as held:
        try:
            held.enter_context(context.folder.lock("left", wait=False))
        except BlockingIOError:
            return None
        left = _still_true(context, dagman)  # another may have got its answer just now
        return left or save_left(context.folder, dagman, _ask_schedd(context, dagman, since))


def _still_true(context: Context, dagman: int) -> Left | None:
    from crabwrap.store.left import load_left

    left = load_left(context.folder, dagman)
    is_final = left and not left.queued and dagman != context.run.cluster
    return left if left and (is_final or time.time() < left.time + _FRESH_S) else None


def _ask_schedd(context: Context, dagman: int, since: float) -> Left:
    from crabwrap.condor.commands import query
    from crabwrap.condor.jobads import Ad, job_in
    from crabwrap.store.left import Left

    def ask(program: str, constraint: str, *flags: str) -> list[Job]:
        ads = query(program, constraint, *flags, patient=False)
        return [job_in(Ad.from_json(ad), context.policy) for ad in ads]

    its_jobs = f"DAGManJobId =?= {dagman}"
    queue = ask("condor_q", its_jobs)  # first: a job that leaves meanwhile is then in the history
    older = ("-since", f"EnteredCurrentStatus < {int(since) - _DAY}")
    try:
        past = ask("condor_history", f"{its_jobs} || ClusterId == {dagman}", *older)
    except CrabwrapError as error:
        if "timed out" in str(error):
            raise
        past = []  # this schedd keeps no history
    newest: dict[str, list[Job]] = {}
    for job in sorted([*past, *queue], key=lambda job: (-job.cluster, job.time or 0)):
        kept = newest.setdefault(job.node or "", [])
        if all(other.cluster == job.cluster and other.proc != job.proc for other in kept):
            kept.append(job)
    return Left(
        jobs={name: jobs for name, jobs in newest.items() if _is_started(context, name)},
        complete=any(job.cluster == dagman for job in past),
        queued=[job.node or "" for job in queue if not job.is_over],
        time=time.time(),
    )


def _is_started(context: Context, dag_node: str) -> bool:
    from crabwrap.store.node import peek_node

    node = peek_node(context.folder, context.folder.node_file(context.run.own_name(dag_node)))
    return bool(node and node.pending)
