"""What a rule changes for the next attempt: its requests, its place and its start.

An effect has its keys in `Effects`, a field in `Decision`, and a function in `_EFFECTS` that sets
the field and says so. condor/additions.py turns the field into submit lines.
"""

from __future__ import annotations

from crabwrap.core.causes import OUT_OF, RESOURCES
from crabwrap.core.record import Record
from crabwrap.core.text import digest
from crabwrap.core.units import show_amount, show_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Literal

    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Decision
    from crabwrap.core.growth import Growth
    from crabwrap.core.history import History
    from crabwrap.core.outcome import Outcome
    from crabwrap.core.policy import Policy

MOST_AVOIDED = 100


class Effects(Record):
    """The keys of a rule that shape its retries."""

    delay: float | None = None
    backoff: float = 1
    jitter: float = 0
    memory_factor: float | Literal["auto"] = 1
    disk_factor: float | Literal["auto"] = 1
    runtime_factor: float = 1
    change_host: bool = False
    change_site: bool = False

    def factor(self, resource: str) -> float:
        """`auto` doubles, where siblings suggest no step."""
        factor = getattr(self, f"{resource}_factor")
        return 2 if factor == "auto" else float(factor)


class Retry(Record):
    """A retry that a rule asks for: all that an effect may go by."""

    policy: Policy
    rule: Effects
    history: History
    outcome: Outcome
    number: int = 1  # among the rule's retries of this node, from 1
    seed: int
    is_unraised: bool = False  # it ran out of something that cannot be raised


def carry_over(policy: Policy, history: History, outcome: Outcome, decision: Decision) -> None:
    """Earlier changes last, also through a retry that no rule shapes."""
    decision.avoid_hosts = list(history.changes.avoid_hosts)
    decision.avoid_sites = list(history.changes.avoid_sites)
    for resource, field, _ in RESOURCES:
        asked, raised = getattr(outcome, field), history.requests.get(resource, 0)
        setattr(decision, field, raised if raised > (asked or 0) else asked)
    decision.ladder = outcome.ladder or history.changes.ladder
    if decision.cause == "runtime" and not decision.ladder:
        from crabwrap.core.growth import ladder_to_climb

        decision.ladder = ladder_to_climb(policy, outcome)


def apply_effects(retry: Retry, decision: Decision) -> list[str]:
    """Returns a few words for each change."""
    return [words for effect in _EFFECTS for words in effect(retry, decision)]


def no_raise(retry: Retry, decision: Decision) -> Growth | None:
    """Why the rule cannot raise what the job ran out of, if it is meant to and cannot."""
    if decision.cause not in OUT_OF:
        return None
    growth = _growth(retry, decision, decision.cause)
    return None if growth and growth.amount else growth


def _growth(retry: Retry, decision: Decision, resource: Cause) -> Growth | None:
    policy, rule, outcome = retry.policy, retry.rule, retry.outcome
    if rule.factor(resource) <= 1:
        return None
    from crabwrap.core.growth import growth_of

    step = outcome.learned.get("step", 0) * (getattr(rule, f"{resource}_factor") == "auto")
    return growth_of(
        policy, retry.history, outcome, decision, resource, rule.factor(resource), step
    )


def _grow(retry: Retry, decision: Decision) -> Iterator[str]:
    for resource, field, _ in RESOURCES:
        growth = _growth(retry, decision, resource)
        if growth and growth.amount:
            setattr(decision, field, growth.amount)
            decision.grown = [*decision.grown, resource]
            yield f"with {show_amount(resource, growth.amount)} of {resource}"
            yield from filter(None, [growth.words])


def _move(retry: Retry, decision: Decision) -> Iterator[str]:
    rule, outcome = retry.rule, retry.outcome
    hosts = outcome.guilty_hosts or ([outcome.host] if outcome.host else [])
    hosts = hosts if rule.change_host or retry.is_unraised else []
    # Two hosts of one site are more likely to share a fault than to have one each.
    is_twice = rule.change_host and any(
        charge.site == outcome.site and charge.host not in (None, outcome.host)
        for charge in retry.history.charges
        if charge.rule == decision.rule
    )
    sites = [outcome.site] if (rule.change_site or is_twice) and outcome.site else []
    if hosts or sites:
        decision.avoid_hosts = _appended(decision.avoid_hosts, hosts)
        decision.avoid_sites = _appended(decision.avoid_sites, sites)
        yield f"away from {' and '.join(hosts + sites)}"


def _appended(names: Sequence[str], new: list[str]) -> list[str]:
    """The newest come last, since the oldest are dropped first."""
    return [*(name for name in names if name not in new), *new][-MOST_AVOIDED:]


def _wait(retry: Retry, decision: Decision) -> Iterator[str]:
    decision.delay_s = _delay_of(retry)
    if decision.delay_s:
        yield f"after {show_time(decision.delay_s)}"


def _delay_of(retry: Retry) -> float:
    """Jitter only adds, because a delay is a minimum."""
    policy, rule = retry.policy, retry.rule
    delay = policy.delay if rule.delay is None else rule.delay
    if not delay:
        return 0
    try:
        delay *= float(rule.backoff) ** (retry.number - 1)
    except OverflowError:
        return policy.limits.delay
    if rule.jitter:
        # A checksum alone is linear: similar names would get similar delays.
        name = f"{retry.seed} {retry.history.attempts} {retry.outcome.node}"
        mixed = int(digest(name, 16), 16) * 0x9E3779B97F4A7C15 % 2**64
        delay *= 1 + rule.jitter * mixed / 2**64
    delay = min(round(delay, 3), policy.limits.delay)
    return int(delay) if delay == int(delay) else delay


_EFFECTS = (_grow, _move, _wait)
