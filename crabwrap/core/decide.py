"""The one function that decides, for the hooks and for replay alike.

A failure becomes a success only by a `succeed` rule. A retry needs room under two budgets, the
policy's and its rule's, or else is free, for a reason that has a bound of its own.
"""

from __future__ import annotations

from crabwrap.core.causes import (
    NO_MACHINE,
    OUT_OF_PATIENCE,
    cause_of,
    is_blameless,
    ran_at_bad_place,
)
from crabwrap.core.decision import Decision
from crabwrap.core.effects import Retry, apply_effects, carry_over, no_raise
from crabwrap.core.policy import BACKSTOP, Rule
from crabwrap.core.text import counted
from crabwrap.core.wording import what_happened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Excuse
    from crabwrap.core.history import History
    from crabwrap.core.outcome import Outcome
    from crabwrap.core.policy import Policy

MOST_BLAMELESS = 20  # free attempts that were lost, or removed with the DAG
_OWN_RETRY = Rule(name="RETRY")  # stands in where the policy has no catch-all
_EXCUSES = {"host": "the host is at fault", "outage": "its siblings are failing too"}


def decide(policy: Policy, history: History, outcome: Outcome, seed: int = 0) -> Decision:
    if outcome.hold_reason:
        from crabwrap.core.holds import with_end_in_words

        outcome = with_end_in_words(outcome)
    cause = cause_of(outcome, policy.report.required)
    decision = _unchanged(policy, history, outcome, cause)
    if history.stopped:
        decision.action = "unreached"
        decision.reason = f"This policy would already have stopped ({history.stopped})."
    elif outcome.abort_on is not None and outcome.abort_on == _own_value(outcome):
        decision.action = "abort"
        decision.reason = f"The node's own ABORT-DAG-ON {outcome.abort_on} applies."
    elif cause is None:
        decision.reason = "The job succeeded."
    else:
        rule, verdict = _judge(policy, history, outcome, cause, decision, seed)
        said = [what_happened(outcome, cause), rule.message if rule else None, verdict]
        if outcome.learned.get("sized"):
            said.append("Its request came from what its siblings needed.")
        if outcome.learned.get("doubted") and decision.action == "retry":
            said.append("No sibling has recovered from this, so it waits while a few try.")
        if outcome.finished_jobs:
            from crabwrap.core.finished import in_words

            said.append(in_words(outcome, decision.action))
        decision.reason = " ".join(filter(None, said))
    return decision


def _unchanged(policy: Policy, history: History, outcome: Outcome, cause: Cause | None) -> Decision:
    decision = Decision(
        node=outcome.node,
        action="succeed",
        cause=cause,
        code=outcome.code,
        retries=history.retries,
        resubmits=history.resubmits,
        policy=policy.hash,
    )
    carry_over(policy, history, outcome, decision)
    return decision


def _own_value(outcome: Outcome) -> int | None:
    """The value that DAGMan would have compared with UNLESS-EXIT and ABORT-DAG-ON."""
    if outcome.post_code is not None:
        return outcome.post_code
    if outcome.pre_code or (outcome.pre_code == 0 and outcome.job_id is None):
        return outcome.pre_code
    return -outcome.signal if outcome.signal else outcome.exit_code


def _judge(
    policy: Policy, history: History, outcome: Outcome, cause: Cause, decision: Decision, seed: int
) -> tuple[Rule | None, str]:
    """Fill in the decision for a failure. Returns its rule, and the verdict in words."""
    if cause == "submit":
        decision.action = "fail"
        ours = " We had lowered its request. If that is why, a resubmit will not."
        return None, "DAGMan cannot retry that." + ours * bool(outcome.lowered)
    if outcome.remove_reason == NO_MACHINE:
        decision.action = "fail"
        return None, "Resubmit it with a smaller request, or with other requirements."
    rule = None
    if is_blameless(outcome, cause) and history.blameless < MOST_BLAMELESS:
        decision.action, decision.free = "retry", "blameless"
        if outcome.remove_reason == OUT_OF_PATIENCE:
            decision.avoid_hosts, decision.avoid_sites = [], []
        verdict = "It runs again, and spends no budget."
    elif (
        cause == "runtime"
        and outcome.checkpointed
        and history.continuations < policy.checkpoints.max_continuations
    ):
        decision.action, decision.free = "retry", "checkpoint"
        verdict = "It goes on from its new checkpoint, and spends no budget."
    else:
        rule = policy.match(outcome, cause) or (_OWN_RETRY if outcome.own_retries else None)
        verdict = _make_amends(policy, history, outcome, rule, decision, seed)
        if verdict:
            return None, verdict
        verdict = _apply(policy, history, outcome, rule, decision, seed)

    if outcome.learned.get("breaker") == "abort" and decision.action != "succeed":
        decision.action, verdict = "abort", "Most recent nodes failed, so the breaker ends the DAG."
    if decision.action == "abort" and outcome.abort_return == 0:
        decision.action = "fail"
        verdict = "The node fails: its own ABORT-DAG-ON would make an abort look like a success."
    tried = history.attempts - history.first_attempt + 1
    if decision.action == "retry" and tried >= backstop(outcome.own_retries):
        decision.action, verdict = "fail", f"It stops after {tried} attempts."
    return rule, verdict


def _make_amends(
    policy: Policy,
    history: History,
    outcome: Outcome,
    rule: Rule | None,
    decision: Decision,
    seed: int,
) -> str:
    """For a failure that our lowering may have caused. Empty for any other."""
    if not (outcome.lowerable and decision.cause):
        return ""
    from crabwrap.core.lowering import MOST_MISTAKES, restore, suspects

    if history.mistakes >= MOST_MISTAKES or not suspects(outcome, decision.cause, rule):
        return ""
    decision.action, decision.free = "retry", "lowered"
    said = [restore(history, outcome, decision)]
    if rule and rule.action == "retry":  # the failure may still be what it seems
        others = rule.replace(memory_factor=1, disk_factor=1)
        retry = Retry(policy=policy, rule=others, history=history, outcome=outcome, seed=seed)
        said += apply_effects(retry, decision)
    return ", ".join(said) + "."


def backstop(own_retries: int | None) -> int:
    """DAGMan's RETRY for the node."""
    return max(BACKSTOP, (own_retries or 0) + 100)


def _apply(
    policy: Policy,
    history: History,
    outcome: Outcome,
    rule: Rule | None,
    decision: Decision,
    seed: int,
) -> str:
    decision.action, decision.code = "fail", _code(outcome, rule)
    decision.rule = rule.name if rule else None
    decision.cause = (rule and rule.set_cause) or decision.cause
    if rule and rule.action != "retry":
        decision.action = rule.action
        return f"Rule {rule.name} says to {rule.action}."
    if outcome.unless_exit is not None and outcome.unless_exit == _own_value(outcome):
        return f"The node's own UNLESS-EXIT {outcome.unless_exit} forbids a retry."
    refunded = _refund(policy, history, outcome, decision) if outcome.learned else ""
    if decision.free:
        decision.action = "retry"
        return f"It runs again, and spends no budget: {_EXCUSES[decision.free]}.{refunded}"
    if rule is None:
        return "No rule matches, so the node fails."
    retry = Retry(policy=policy, rule=rule, history=history, outcome=outcome, seed=seed)
    stuck = no_raise(retry, decision)
    if stuck and (stuck.is_final or decision.cause in history.unraised):
        return stuck.words
    retry.is_unraised = bool(stuck)
    return (f"{stuck.words} " if stuck else "") + _spend(retry, rule, decision) + refunded


def _code(outcome: Outcome, rule: Rule | None) -> int | None:
    """A rule's `set_code` beats a handler's finding, which beats the job's own."""
    if rule and rule.set_code is not None:
        return rule.set_code
    found = outcome.findings.get("code")
    return found if type(found) is int and found else outcome.code


def _spend(retry: Retry, rule: Rule, decision: Decision) -> str:
    """Grant a retry if both budgets have room."""
    policy, history, outcome = retry.policy, retry.history, retry.outcome
    spent = [charge.rule for charge in history.charges_but(decision.refunded)].count(rule.name)
    budget, whose = _rule_budget(policy, rule, outcome)
    overall = max(policy.max_retries, outcome.own_retries or 0)
    left = min(budget - spent, overall - decision.retries)
    if left <= 0:
        decision.action, decision.exhausted = policy.when_exhausted, True
        decision.retries_left = 0
        if spent < budget:
            budget, whose = overall, "The policy"
        used = f"{counted(budget, 'retry', 'retries')}, all used" if budget else "no retry"
        return f"{whose} allows {used}."

    decision.action, decision.retries_left = "retry", left - 1
    decision.retries += 1
    retry.number = spent + 1
    said = f"Retry {retry.number} of {budget} by rule {rule.name}"
    if retry.is_unraised:
        said, decision.retries_left = f"One more try by rule {rule.name}", 0
    return ", ".join([said, *apply_effects(retry, decision)]) + "."


def _refund(policy: Policy, history: History, outcome: Outcome, decision: Decision) -> str:
    """Give back the budget for failures, this one included, that the DAG has explained."""
    learned, never = outcome.learned, float("inf")
    began, ended = learned.get("outage_from", never), learned.get("outage_until", never)

    def excuse(host: str | None, site: str | None, time: float | None) -> Excuse | None:
        if ran_at_bad_place(outcome, host, site):
            return "host"
        return "outage" if time is not None and began <= time <= ended else None

    room = policy.max_refunds - history.refunds
    if room > 0 and learned.get("excused"):
        decision.free = excuse(outcome.host, outcome.site, outcome.time)
        room -= bool(decision.free)
    explained = [c.attempt for c in history.charges if excuse(c.host, c.site, c.time)]
    decision.refunded = explained[: max(room, 0)]
    decision.retries -= len(decision.refunded)
    if not decision.refunded:
        return ""
    return f" {counted(len(decision.refunded), 'earlier retry', 'earlier retries')} given back."


def _rule_budget(policy: Policy, rule: Rule, outcome: Outcome) -> tuple[int, str]:
    own = outcome.own_retries
    if own is not None and (rule.is_catch_all or rule.uses_own_retry):
        return own, "The node's own RETRY"
    budget = max(policy.max_retries, own or 0) if rule.max_retries is None else rule.max_retries
    fewer = max(policy.hopeless.max_retries, own or 0)
    if outcome.learned.get("hopeless") and policy.hopeless.enabled and fewer < budget:
        return fewer, "Other nodes never recovered from this hopeless failure, so the DAG"
    return budget, f"Rule {rule.name}"
