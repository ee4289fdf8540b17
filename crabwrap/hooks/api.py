"""`prepare` and `settle`: the hooks' work, for a program that has hooks of its own."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from crabwrap.attempt.context import Context
from crabwrap.attempt.post import post, reopen
from crabwrap.attempt.prepare import Preparation, pre
from crabwrap.attempt.runs import current_run
from crabwrap.attempt.settle import conclude
from crabwrap.condor import dagman
from crabwrap.core.decision import Decision
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import Outcome, read_line
from crabwrap.loading.cache import policy_in_force
from crabwrap.loading.policy_file import PolicyLike, as_origin
from crabwrap.store.folder import Folder
from crabwrap.store.node import load_node


def prepare(
    state: str | os.PathLike[str],
    node: str,
    policy: PolicyLike | None = None,
    *,
    submit: str | os.PathLike[str] | None = None,
) -> Preparation:
    """Call this in PRE. Exit with its `exit_code`; if that is 0, put its `lines` before `queue`.

    `submit` names the node's submit file, for the changes that need to read it.
    """
    try:
        return pre(_context(state, node, policy).replace(submit=submit and os.fspath(submit)))
    except OSError as error:
        raise CrabwrapError(f"{node} was not prepared: {error}") from error


def settle(
    state: str | os.PathLike[str],
    outcome: Outcome | Mapping[str, Any],
    policy: PolicyLike | None = None,
    *,
    gather: bool = False,
) -> Decision:
    """Call this in POST, and exit with its `exit_code`. The same `job_id` counts once.

    With `gather`, the outcome needs only `node`, `job_id` and DAGMan's $RETURN as `exit_code`:
    the rest is read from the event log, the job report and the logs.
    """
    line = read_line(outcome)
    if not isinstance(line, Outcome):
        raise CrabwrapError("settle takes an outcome. Record a resubmit with: crabwrap resubmit")
    cluster, _, proc = (line.job_id or "").partition(".")
    try:
        context = _context(state, line.node, policy)
        if gather:
            if line.exit_code is None or not (cluster + proc).replace("-", "").isdigit():
                raise CrabwrapError("gather needs $JOBID as job_id, and $RETURN as exit_code.")
            post(context, int(cluster), int(proc or 0), line.exit_code)
        with context.folder.lock_node(context.node):
            found = load_node(context.folder, context.node, context.run.renewals)
            decision = found.settled(context.run.number, cluster) if cluster else None
            if decision is None and gather and found.attempts():
                decision = Decision.restore(found.attempts()[-1]["decision"])  # no job ran
            if decision is None:
                reopen(context, found)
                decision = conclude(context, found, line.replace(node=context.node))
            return decision
    except OSError as error:
        raise CrabwrapError(f"{line.node} was not settled: {error}") from error


def _context(state: str | os.PathLike[str], node: str, given: PolicyLike | None) -> Context:
    folder = Folder(state)
    folder.create()
    origin, settings = (None, ()) if given is None else as_origin(given)
    policy, _ = policy_in_force(folder, origin, settings)
    run = current_run(folder, policy, dagman.caller())
    name = node.partition(".")[2] if run.numbered else node
    return Context(
        folder=folder, policy=policy, run=run, node=name, dag_node=node, directory=os.getcwd()
    )
