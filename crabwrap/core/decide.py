"""The one function that decides, for the hooks and for replay alike.

A failure becomes a success only by a `succeed` rule. A retry needs room under two budgets, the
policy's and its rule's, or else is free, for a reason that has a bound of its own.
"""

from __future__ import annotations

from crabwrap.core.causes import OUT_OF_PATIENCE, RESOURCES, cause_of, is_blameless
from crabwrap.core.decision import Decision
from crabwrap.core.policy import BACKSTOP, Rule
from crabwrap.core.text import counted, digest
from crabwrap.core.units import round_up, show_amount, show_time
from crabwrap.core.wording import what_happened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.core.history import History
    from crabwrap.core.outcome import Outcome
    from crabwrap.core.policy import Policy

MOST_BLAMELESS = 20  # free attempts that were lost, or removed with the DAG
MOST_AVOIDED = 100
_OWN_RETRY = Rule(name="RETRY")  # stands in where the policy has no catch-all
_EXCUSES = {"host": "the host is at fault", "outage": "the whole DAG is failing"}


def decide(policy: Policy, history: History, outcome: Outcome, seed: int = 0) -> Decision:
    cause = cause_of(outcome, policy.report["required"])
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
        decision.reason = " ".join(filter(None, said))
    return decision


def _unchanged(policy: Policy, history: History, outcome: Outcome, cause: str | None) -> Decision:
    decision = Decision(
        node=outcome.node,
        action="succeed",
        cause=cause,
        code=outcome.code,
        retries=history.retries,
        resubmits=history.resubmits,
        memory_mb=outcome.memory_mb,
        disk_mb=outcome.disk_mb,
        runtime_s=outcome.runtime_s,
        avoid_hosts=list(history.avoid_hosts),
        avoid_sites=list(history.avoid_sites),
        policy=policy.hash,
    )
    if history.requests:
        for resource, field, _ in RESOURCES:
            if history.requests.get(resource, 0) > (getattr(outcome, field) or 0):
                setattr(decision, field, history.requests[resource])
    return decision


def _own_value(outcome: Outcome) -> int | None:
    """The value that DAGMan would have compared with UNLESS-EXIT and ABORT-DAG-ON."""
    if outcome.post_code is not None:
        return outcome.post_code
    if outcome.pre_code or (outcome.pre_code == 0 and outcome.job_id is None):
        return outcome.pre_code
    return -outcome.signal if outcome.signal else outcome.exit_code


def _judge(
    policy: Policy, history: History, outcome: Outcome, cause: str, decision: Decision, seed: int
) -> tuple[Rule | None, str]:
    """Fill in the decision for a failure. Returns its rule, and the verdict in words."""
    decision.action = "fail"
    if cause == "submit":
        return None, "DAGMan cannot retry that."
    rule = None
    if is_blameless(outcome, cause) and history.blameless < MOST_BLAMELESS:
        decision.action, decision.free = "retry", "blameless"
        if outcome.remove_reason == OUT_OF_PATIENCE:
            decision.avoid_hosts = decision.avoid_sites = []
        verdict = "It runs again, and spends no budget."
    elif (
        cause == "runtime"
        and outcome.checkpointed
        and history.continuations < policy.checkpoints["max_continuations"]
    ):
        decision.action, decision.free = "retry", "checkpoint"
        verdict = "It goes on from its new checkpoint, and spends no budget."
    else:
        rule = policy.match(outcome, cause) or (_OWN_RETRY if outcome.own_retries else None)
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
    found = outcome.findings.get("code")
    if type(found) is int and found:
        decision.code = found
    if rule:
        decision.rule = rule.name
        if rule.set_code is not None:
            decision.code = rule.set_code
        if rule.action != "retry":
            decision.action = rule.action
            return f"Rule {rule.name} says to {rule.action}."
    if outcome.unless_exit is not None and outcome.unless_exit == _own_value(outcome):
        return f"The node's own UNLESS-EXIT {outcome.unless_exit} forbids a retry."

    charges, refunded = history.charges, ""
    if outcome.learned:
        refunded = _refund(policy, history, outcome, decision)
        charges = [charge for charge in charges if charge[0] not in decision.refunded]
        if decision.free:
            decision.action = "retry"
            return f"It runs again, and spends no budget: {_EXCUSES[decision.free]}.{refunded}"
    if rule is None:
        return "No rule matches, so the node fails."

    at_limit = _at_limit(policy, rule, decision)
    if at_limit:
        return at_limit
    spent = len([charge for charge in charges if charge[1] == rule.name])
    budget, whose = _rule_budget(policy, rule, outcome)
    overall = max(policy.max_retries, outcome.own_retries or 0)
    left = min(budget - spent, overall - decision.retries)
    if left <= 0:
        decision.action, decision.exhausted = policy.when_exhausted, True
        decision.retries_left = 0
        if spent < budget:
            budget, whose = overall, "The policy"
        used = f"{counted(budget, 'retry', 'retries')}, all used" if budget else "no retry"
        return f"{whose} allows {used}.{refunded}"

    decision.action, decision.retries_left = "retry", left - 1
    decision.retries += 1
    changes = _grow(policy, rule, outcome, decision) + _move(rule, outcome, decision)
    decision.delay_s = delay_for(policy, rule, spent + 1, outcome.node, history.attempts, seed)
    if decision.delay_s:
        changes.append(f"after {show_time(decision.delay_s)}")
    retry = f"Retry {spent + 1} of {budget} by rule {rule.name}"
    return f"{', '.join([retry, *changes])}.{refunded}"


def _refund(policy: Policy, history: History, outcome: Outcome, decision: Decision) -> str:
    """Give back the budget for failures, this one included, that the DAG has explained."""
    learned = outcome.learned

    def excuse(host: str | None, site: str | None, time: float | None) -> str | None:
        if host in learned.get("bad_hosts", ()) or site in learned.get("bad_sites", ()):
            return "host"
        began, ended = (learned.get(key, float("inf")) for key in ("outage_from", "outage_until"))
        return "outage" if time is not None and began <= time <= ended else None

    room = policy.max_refunds - history.refunds
    if room > 0 and learned.get("excused"):
        decision.free = excuse(outcome.host, outcome.site, outcome.time)
        room -= bool(decision.free)
    explained = [number for number, _, *where in history.charges if excuse(*where)]  # type: ignore[arg-type]
    decision.refunded = explained[: max(room, 0)]
    decision.retries -= len(decision.refunded)
    if not decision.refunded:
        return ""
    return f" {counted(len(decision.refunded), 'earlier retry', 'earlier retries')} given back."


def _rule_budget(policy: Policy, rule: Rule, outcome: Outcome) -> tuple[int, str]:
    own = outcome.own_retries
    if own is not None and rule.is_catch_all:
        return own, "The node's own RETRY"
    budget = max(policy.max_retries, own or 0) if rule.max_retries is None else rule.max_retries
    fewer = max(policy.hopeless["max_retries"], own or 0)
    if outcome.learned.get("hopeless") and policy.hopeless["enabled"] and fewer < budget:
        return fewer, "Other nodes never recovered from this hopeless failure, so the DAG"
    return budget, f"Rule {rule.name}"


def _at_limit(policy: Policy, rule: Rule, decision: Decision) -> str | None:
    for resource, field, _ in RESOURCES:
        if decision.cause == resource and getattr(rule, f"{resource}_factor") > 1:
            limit = policy.limits[resource]
            if (getattr(decision, field) or 0) >= limit:
                return f"It cannot get more: limits.{resource} is {show_amount(resource, limit)}."
    return None


def _grow(policy: Policy, rule: Rule, outcome: Outcome, decision: Decision) -> list[str]:
    changes: list[str] = []
    if rule.memory_factor == rule.disk_factor == rule.runtime_factor == 1:
        return changes
    for resource, field, use in RESOURCES:
        factor, requested = getattr(rule, f"{resource}_factor"), getattr(decision, field) or 0
        # A job that sets no runtime has none to raise.
        if factor > 1 and (requested or resource != "runtime"):
            wanted = round_up(factor * max(requested, getattr(outcome, use) or 0))
            amount = min(wanted, policy.limits[resource])
            if amount > requested:
                setattr(decision, field, amount)
                decision.grown = [*decision.grown, resource]
                changes.append(f"with {show_amount(resource, amount)} of {resource}")
    return changes


def _move(rule: Rule, outcome: Outcome, decision: Decision) -> list[str]:
    hosts = [outcome.host] if rule.change_host and outcome.host else []
    guilty = outcome.findings.get("guilty_hosts")
    if rule.change_host and guilty and isinstance(guilty, list):
        hosts = [str(host) for host in guilty]
    sites = [outcome.site] if rule.change_site and outcome.site else []
    if hosts:
        decision.avoid_hosts = _appended(decision.avoid_hosts, hosts)
    if sites:
        decision.avoid_sites = _appended(decision.avoid_sites, sites)
    return [f"away from {' and '.join(hosts + sites)}"] if hosts or sites else []


def _appended(names: Sequence[str], new: list[str]) -> list[str]:
    """The newest come last, since the oldest are dropped first."""
    return [*(name for name in names if name not in new), *new][-MOST_AVOIDED:]


def delay_for(policy: Policy, rule: Rule, nth: int, node: str, attempt: int, seed: int) -> float:
    """The rule's n-th delay. Jitter only adds, because a delay is a minimum."""
    delay, cap = policy.delay if rule.delay is None else rule.delay, policy.limits["delay"]
    if not delay:
        return 0
    try:
        delay *= float(rule.backoff) ** (nth - 1)
    except OverflowError:
        return cap
    if rule.jitter:
        # A checksum alone is linear: similar names would get similar delays.
        mixed = int(digest(f"{seed} {attempt} {node}", 16), 16) * 0x9E3779B97F4A7C15 % 2**64
        delay *= 1 + rule.jitter * mixed / 2**64
    delay = min(round(delay, 3), cap)
    return int(delay) if delay == int(delay) else delay
