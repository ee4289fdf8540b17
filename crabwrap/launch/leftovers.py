"""Settles the attempts that the last run left, before the next one truncates its event log."""

from __future__ import annotations

import os
import time

from crabwrap.attempt.context import Context
from crabwrap.attempt.settle import settle
from crabwrap.condor.dagman import latest_dagman
from crabwrap.condor.events import begins_before, jobs_by_node
from crabwrap.hooks import trouble
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.left import Left, save_left
from crabwrap.store.node import all_nodes, load_node
from crabwrap.store.run import DagRun, load_run


def settle_leftovers(folder: Folder) -> None:
    """Only while no DAGMan runs. What cannot be settled yet is left to the node's next PRE."""
    started = {node.name: node.pending for node in all_nodes(folder) if node.pending}
    if not started:
        return
    run, (policy, _) = load_run(folder), policy_in_force(folder)
    names = {name: pending.dag_node or name for name, pending in started.items()}
    log, logged = run.log if _has_its_log(run) else None, {}
    if log:
        logged = {name: its[-1] for name, its in jobs_by_node(log, {*names.values()}).items()}
    context = Context.of(folder, policy, run.replace(log=log, cluster=None), "")
    unsettled = {}
    for name, dag_node in names.items():
        trouble.clear(folder, name)
        with folder.lock_node(name):
            its_own = context.replace(node=name, dag_node=dag_node, logged=logged)
            node = load_node(folder, name)
            if node.pending and settle(its_own, node).pending and dag_node in logged:
                unsettled[dag_node] = logged[dag_node]
    # Most were never submitted. One file says so, where each node's own would take an fsync.
    left = Left(jobs=unsettled, complete=True, queued=list(unsettled), time=time.time())
    for dagman in {p.dagman for p in started.values() if log and p.run == run.number and p.dagman}:
        save_left(folder, dagman, left)


def _has_its_log(run: DagRun) -> bool:
    """A later DAGMan that ran no hook of ours may have truncated it."""
    if not run.log or not os.path.exists(run.log):
        return False
    latest = latest_dagman(run.dag) if run.dag else None
    return latest is None or latest.cluster == run.cluster or begins_before(run.log, latest.cluster)
