"""POST: settle the attempt once, and give the same answer however often DAGMan asks."""

from __future__ import annotations

from crabwrap.attempt.jobs import PRE_FAILED, SUBMIT_FAILED
from crabwrap.attempt.settle import settle
from crabwrap.core.decision import DEFER
from crabwrap.store.node import load_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.attempt.context import Context
    from crabwrap.attempt.jobs import Told


def post(context: Context, told: Told) -> int:
    """The exit code for DAGMan."""
    with context.folder.lock_node(context.node):
        node = load_node(context.folder, context.node, context.run.renewals)
        pre_failed = told.returned == PRE_FAILED
        if pre_failed or (told.cluster <= 0 and node.entries and not node.pending):
            return node.without_job(pre_failed)
        earlier = node.decision_on(context.run.number, told.cluster)
        if earlier and told.returned != SUBMIT_FAILED:
            return earlier.exit_code
        node = settle(context, node, told)
        return DEFER if node.script_due else node.attempts[-1].decision.exit_code
