"""`prepare` and `settle`: the hooks' work, for a program that has hooks of its own."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from crabwrap.attempt import prepare as pre
from crabwrap.attempt.context import Context
from crabwrap.attempt.jobs import Told
from crabwrap.attempt.post import post
from crabwrap.attempt.runs import current_run
from crabwrap.attempt.settle import conclude
from crabwrap.condor import dagman
from crabwrap.core.decision import Decision
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.lines import read_line
from crabwrap.core.outcome import Outcome
from crabwrap.hooks import trouble
from crabwrap.hooks.summon import summon_watcher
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
) -> pre.Preparation:
    """Call this in PRE. Exit with its `exit_code`; if that is 0, put its `lines` before `queue`.

    `submit` names the node's submit file, for the changes that need to read it.
    """
    with _as_a_hook(state, node, policy, "prepared") as context:
        answer = pre.prepare(context.replace(submit=submit and os.fspath(submit)))
    summon_watcher(context, answer)
    return answer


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
    try:
        json.dumps(line.to_json())
    except (TypeError, ValueError) as error:
        raise CrabwrapError(f"An outcome is stored as JSON, and this cannot be: {error}") from None
    cluster, _, proc = (line.job_id or "").partition(".")
    if gather and (
        line.exit_code is None or not re.fullmatch(r"-?\d+(\.-?\d+)?", line.job_id or "")
    ):
        raise CrabwrapError("gather needs $JOBID as job_id, and $RETURN as exit_code.")
    with _as_a_hook(state, line.node, policy, "settled") as context:
        if gather:
            told = Told(cluster=int(cluster), proc=int(proc or 0), returned=line.exit_code or 0)
            post(context, told)
        with context.folder.lock_node(context.node):
            node = load_node(context.folder, context.node, context.run.renewals)
            earlier = node.decision_on(context.run.number, cluster) if cluster else None
            if not (earlier or (gather and node.attempts)):  # with `gather`, no job may have run
                node = node.reopened(context.run.number, time.time())
                node = conclude(context, node, line.replace(node=context.node))
            decision = earlier or node.attempts[-1].decision
    summon_watcher(context)
    return decision


@contextmanager
def _as_a_hook(
    state: str | os.PathLike[str], node: str, given: PolicyLike | None, done: str
) -> Iterator[Context]:
    """Whatever goes wrong is a `CrabwrapError`, whose exit code defers for a bounded time."""
    folder, policy = Folder(state), None
    try:
        folder.create()
        policy, _ = policy_in_force(folder, *(() if given is None else as_origin(given)))
        yield Context.of(folder, policy, current_run(folder, policy, dagman.caller()), node)
    except Exception as error:
        ours = CrabwrapError(f"{node} was not {done}: {error}")
        ours.exit_code, _ = trouble.in_trouble(folder, node, policy, error)
        raise ours from error
    trouble.clear(folder, node)
