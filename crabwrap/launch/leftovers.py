"""Settles the attempts that the last run left, before the next one truncates its event log."""

from __future__ import annotations

import os

from crabwrap.attempt.context import Context
from crabwrap.attempt.jobs import note_left, own_jobs, settle_orphan
from crabwrap.attempt.settle import settle_jobs
from crabwrap.condor.dagman import latest_dagman
from crabwrap.condor.events import Job, begins_before, jobs_by_node
from crabwrap.hooks import trouble
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.node import all_nodes, load_node
from crabwrap.store.run import load_run


def settle_leftovers(folder: Folder) -> None:
    """Only while no DAGMan runs. What cannot be settled yet is left to the node's next PRE."""
    run = load_run(folder)
    states = [state for state in all_nodes(folder) if state.pending]
    names = {state.node: (state.pending or {}).get("dag_node", state.node) for state in states}
    if not names:
        return
    policy, _ = policy_in_force(folder)
    # A later DAGMan that ran no hook of ours may have truncated the log.
    dagmans = {
        (state.pending or {}).get("dagman")
        for state in states
        if (state.pending or {}).get("run") == run.number
    }
    logged = (
        jobs_by_node(run.log, set(names.values()))
        if run.log and _is_intact(run.log, run.dag, run.cluster)
        else None
    )
    unsettled: dict[str, list[Job]] = {}
    for node, dag_node in names.items():
        trouble.clear(folder, node)
        context = Context(
            folder=folder,
            policy=policy,
            run=run,
            node=node,
            dag_node=dag_node,
            directory=os.getcwd(),
        )
        with folder.lock_node(node):
            state = load_node(folder, node)
            pending = state.pending or {}
            if logged is None or pending.get("run") != run.number:
                # Without the log, the schedd is asked.
                settle_orphan(context.replace(run=run.replace(log=None, cluster=None)), state)
                continue
            jobs = own_jobs(state, logged.get(dag_node, [[]])[-1])
            if jobs and all(job.is_over for job in jobs):
                settle_jobs(context.as_of(pending), state, jobs, None)
            elif jobs:
                unsettled[dag_node] = jobs
    if logged is not None:
        # Most were never submitted. One file says so, where each node's own would take an fsync.
        for dagman in filter(None, dagmans):
            note_left(folder, dagman, unsettled, complete=True, queued=list(unsettled))


def _is_intact(log: str, dag: str | None, cluster: int | None) -> bool:
    if not os.path.exists(log):
        return False
    latest = latest_dagman(dag) if dag else None
    return latest is None or latest.cluster == cluster or begins_before(log, latest.cluster)
