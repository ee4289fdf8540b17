"""Settles an attempt by the same steps, whoever does it: POST, the next PRE, or a command.

Call these under the node's lock. The attempt counts from the one write at the end.
"""

from __future__ import annotations

import time

from crabwrap.attempt import learning
from crabwrap.attempt.gather import gather
from crabwrap.attempt.jobs import REMOVED, SUBMIT_FAILED, find_jobs
from crabwrap.attempt.own_scripts import name_of, post_macros, run_script
from crabwrap.condor.outcomes import outcome_of
from crabwrap.core.causes import cause_of, is_blameless
from crabwrap.core.evidence import Evidence
from crabwrap.core.node import Pending
from crabwrap.core.outcome import Outcome
from crabwrap.store.node import save_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from crabwrap.attempt.context import Context
    from crabwrap.attempt.jobs import Told
    from crabwrap.core.causes import Cause
    from crabwrap.core.node import Node
    from crabwrap.core.policy import Policy


def settle(context: Context, node: Node, told: Told | None = None) -> Node:
    """Only POST is `told` of the job. The others settle a started node whose POST never finished.

    The node stays started while its job is in the queue, or its own POST defers.
    """
    pending = node.pending or Pending()
    if told:
        node = node.reopened(context.run.number, time.time())
    else:
        context = context.as_of(pending)
    if told and told.returned == SUBMIT_FAILED:
        from crabwrap.condor.dagman import submit_error

        return settle_unsubmitted(context, node, submit_error(context.run.out, context.dag_node))
    if pending.outcome and pending.evidence:
        return after_own_post(context, node, pending.outcome, pending.evidence, pending.known)
    jobs = find_jobs(context, node, told)
    if not jobs:
        # This is not stored: a whole DAG's nodes can be so, and the next PRE finds it out again.
        return node if jobs is None else node.withdrawn()
    if not told and not all(job.is_over for job in jobs):
        job_id = outcome_of(node.name, jobs[0], context.policy).job_id
        lost = Outcome(node=node.name, job_id=job_id, time=time.time(), cause="lost")
        return conclude(context, node, lost)

    outcome, evidence = gather(context, pending, jobs, told.returned if told else None)
    pending.complete(outcome)
    if not context.spec.post or not _ended_by_itself(outcome):
        return conclude(context, node, outcome, evidence)
    own = -outcome.signal if outcome.signal else outcome.exit_code
    returned = REMOVED if own is None else own
    # DAGMan tells of the first job to fail, which may be one that we took off hold.
    if told and not (pending.several and told.returned == REMOVED):
        returned = told.returned
    known = post_macros(jobs, returned)
    node = save_node(context.folder, node.gathered(outcome, evidence.replace(report={}), known))
    return after_own_post(context, node, outcome, evidence, known)


def _ended_by_itself(outcome: Outcome) -> bool:
    """As it would have without us. Our removal from hold leaves no remove reason."""
    held = outcome.hold_code is not None and outcome.remove_reason is None
    cause = cause_of(outcome)
    if cause and outcome.lowered:
        from crabwrap.core.lowering import suspects

        if suspects(outcome, cause, None):
            return False
    return not (held or outcome.cause or is_blameless(outcome, cause))


def settle_unsubmitted(context: Context, node: Node, why: str) -> Node:
    outcome = Outcome(node=node.name, time=time.time(), cause="submit", message=why)
    return after_own_post(context, node, outcome, None, post_macros((), SUBMIT_FAILED))


def after_own_post(
    context: Context,
    node: Node,
    outcome: Outcome,
    evidence: Evidence | None,
    known: Mapping[str, str],
) -> Node:
    script = context.spec.post
    if script:
        macros = {name: value for name, value in context.macros.items() if name != "$RETURN"}
        is_several = node.pending and node.pending.several  # then `known` has the better $RETURN
        code = run_script(context.replace(macros=macros) if is_several else context, script, known)
        if script.defers(code):
            return save_node(context.folder, node.deferred(time.time() + script.interval))
        outcome = outcome.replace(post_code=code)
        if code == 0:
            outcome.cause = outcome.pre_code = None
    return conclude(context, node, outcome, evidence)


def conclude(
    context: Context, node: Node, outcome: Outcome, evidence: Evidence | None = None
) -> Node:
    """The last steps, once the outcome is known: diagnose, decide, learn and store."""
    policy, spec, pending = context.policy, context.spec, node.pending or Pending()
    if context.plan:
        outcome.own_retries, outcome.unless_exit = spec.retries, spec.unless_exit
        outcome.abort_on, outcome.abort_return = spec.abort_on, spec.abort_return
    pending.complete(outcome)
    run = context.run.number if pending.run is None else pending.run
    cause = cause_of(outcome, policy.report.required)
    if cause is None:
        outcome.log = outcome.log_note = None
        node = learning.store_success(context, node, outcome, run)
    else:
        if script := spec.pre if outcome.pre_code else spec.post if outcome.post_code else None:
            outcome.findings = {**outcome.findings, "own_script": name_of(context, script)}
        _diagnose(policy, outcome, cause, evidence or Evidence(directory=context.directory))
        node = learning.store_failure(context, node, outcome, run)
    if pending.runner and node.state == "succeeded":
        from crabwrap.attempt.runner.returned import clear_checkpoints

        clear_checkpoints(context.runner_job(pending))
    return node


def _diagnose(policy: Policy, outcome: Outcome, cause: Cause, evidence: Evidence) -> None:
    """A rule's `when` may ask for findings, so its handler runs before that is tested."""
    done = set()
    for rule in policy.candidates(outcome, cause):
        if rule.handler and rule.handler not in done:
            from crabwrap.diagnose.handlers import findings_of

            done.add(rule.handler)
            found = findings_of(rule.handler, outcome.replace(cause=cause), evidence)
            outcome.findings = {**outcome.findings, **found}
        if rule.passes_when(outcome, cause):
            return
