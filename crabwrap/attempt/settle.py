"""The steps that settle an attempt, whoever takes them: POST, the next PRE, or a command.

All of it happens under the node's lock, and the attempt counts from the one write at the end.
"""

from __future__ import annotations

import time

from crabwrap.attempt import learning
from crabwrap.attempt.gather import REMOVED, SUBMIT_FAILED, gather
from crabwrap.attempt.own_scripts import defers, post_macros, run_script
from crabwrap.core.causes import cause_of, is_blameless
from crabwrap.core.decide import decide
from crabwrap.core.evidence import Evidence
from crabwrap.core.outcome import Outcome
from crabwrap.store.node import save_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.condor.events import Job
    from crabwrap.core.decision import Decision
    from crabwrap.core.policy import Policy
    from crabwrap.store.node import NodeState


def settle_jobs(
    context: Context, state: NodeState, jobs: Sequence[Job], returned: int | None
) -> Decision | None:
    """None while the node's own POST defers. `returned` is DAGMan's $RETURN, where it is known."""
    pending = state.pending or {"token": "", "time": 0}
    if "outcome" in pending:
        outcome, evidence = (
            Outcome.restore(pending["outcome"]),
            Evidence.restore(pending["evidence"]),
        )
        known = pending["known"]
    else:
        outcome, evidence = gather(context, pending, jobs, returned)
        if not context.spec.post or not _ended_by_itself(outcome):
            return conclude(context, state, outcome, evidence)
        if returned is None:
            own = -outcome.signal if outcome.signal else outcome.exit_code
            returned = REMOVED if own is None else own
        known = post_macros(jobs, returned)
        # Its POST may move the logs away, and may be killed or defer: so keep what we saw.
        seen = {"outcome": outcome.to_json(), "evidence": evidence.replace(report=None).to_json()}
        state.pending = {**pending, **seen, "known": known}
        save_node(context.folder, state)
    return after_own_post(context, state, outcome, evidence, known)


def _ended_by_itself(outcome: Outcome) -> bool:
    """As it would have without us. Our removal from hold leaves no remove reason."""
    held = outcome.hold_code is not None and outcome.remove_reason is None
    return not (held or outcome.cause or is_blameless(outcome, cause_of(outcome)))


def after_own_post(
    context: Context,
    state: NodeState,
    outcome: Outcome,
    evidence: Evidence,
    known: Mapping[str, str],
) -> Decision | None:
    script = context.spec.post
    if script:
        code = run_script(context, script, known)
        if defers(script, code):
            state.script_due = time.time() + script["defer"][1]
            save_node(context.folder, state)
            return None
        outcome.post_code = code
        if code == 0:
            outcome.cause = outcome.pre_code = None
    return conclude(context, state, outcome, evidence)


def settle_unsubmitted(context: Context, state: NodeState, why: str | None) -> Decision | None:
    outcome = Outcome(node=context.node, time=time.time(), cause="submit", message=why)
    evidence = Evidence(directory=context.directory)
    return after_own_post(context, state, outcome, evidence, post_macros((), SUBMIT_FAILED))


def conclude(
    context: Context, state: NodeState, outcome: Outcome, evidence: Evidence | None = None
) -> Decision:
    policy, spec = context.policy, context.spec
    if context.plan:
        outcome.own_retries, outcome.unless_exit = spec.retries, spec.unless_exit
        outcome.abort_on, outcome.abort_return = spec.abort_on, spec.abort_return
    pending = state.pending or {}
    run = pending.get("run", context.run.number)

    def record(outcome: Outcome, **notes: object) -> Decision:
        decision = decide(policy, state.folded(), outcome)
        state.add_attempt(outcome, decision, run, time.time(), **notes)
        return decision

    cause = cause_of(outcome, policy.report["required"])
    if cause is None:
        outcome.log = outcome.log_note = None
        decision = record(outcome)
        save_node(context.folder, state)
        learning.note_success(context, state, outcome)
    else:
        _diagnose(policy, outcome, cause, evidence or Evidence(directory=context.directory))
        with learning.Lesson(context, state, outcome, cause) as lesson:
            decision = record(lesson.outcome, signature=lesson.signature)
            state.is_scout = lesson.take(decision)
            save_node(context.folder, state)
    if pending.get("runner") and state.state == "succeeded":
        from crabwrap.attempt.runner.returned import clear_checkpoints

        clear_checkpoints(context.runner_job(pending))
    return decision


def _diagnose(policy: Policy, outcome: Outcome, cause: str, evidence: Evidence) -> None:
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
