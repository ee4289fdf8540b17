"""The one door to learning: the hooks, `rebuild`, the tests and the benchmarks all come in here.

Each mechanism has a module, and only this one knows the order in which they hear of an attempt.
They change the `Knowledge` that they are given, and nothing else. What bears on a decision goes
into the outcome's `learned`, so that a replay needs no store.
"""

from __future__ import annotations

from crabwrap.core.decide import decide
from crabwrap.core.history import History
from crabwrap.core.learn import breaker, hopeless, quarantine, sizing
from crabwrap.core.learn.breaker import jobs_wait_until, take_trial
from crabwrap.core.learn.hopeless import is_hopeless
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.learn.observation import ALONE, observe
from crabwrap.core.learn.quarantine import MOST_BARRED, ban, lift
from crabwrap.core.node import Attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.observation import Observation, Surroundings
    from crabwrap.core.node import Node
    from crabwrap.core.outcome import Facts, Outcome
    from crabwrap.core.policy import Policy

__all__ = [
    "MOST_BARRED", "ban", "first_wave_is_full", "is_hopeless", "jobs_wait_until", "lift", "relearn",
    "resubmitted", "settle", "succeeded", "take_trial", "tidy",
]  # fmt: skip


def settle(
    knowledge: Knowledge | None,
    policy: Policy,
    node: Node,
    outcome: Outcome,
    now: float,
    run: int = 0,
    around: Surroundings = ALONE,
) -> Node:
    """Learn from an attempt, decide it, and return the node with that attempt as its last.

    With no knowledge, the node's own rules decide alone.
    """
    seen, history = observe(policy, node.entries, outcome, now), node.history
    outcome, is_scout = outcome.replace(), False

    def decide_with(facts: Facts) -> Decision:
        outcome.learned = facts or outcome.learned
        return decide(policy, history, outcome)

    if knowledge:
        decision, is_scout = _take(knowledge, policy, seen, history, around, decide_with)
    else:
        decision = decide_with({})
    attempt = Attempt(
        outcome=outcome,
        decision=decision.in_full(),
        decided=now,
        run=run,
        signature=seen.signature or None,
    )
    return node.settled(attempt, is_scout)


def relearn(policy: Policy, nodes: Iterable[Node], now: float) -> Knowledge:
    """From the attempts as they were decided. What ran beside each is no longer known."""
    past = [
        (
            entry.decided,
            observe(policy, node.entries[:n], entry.outcome, entry.decided, entry.decision),
            entry.decision,
        )
        for node in nodes
        for n, entry in enumerate(node.entries)
        if isinstance(entry, Attempt)
    ]
    knowledge = Knowledge.blank()
    for _, seen, decision in sorted(past, key=lambda attempt: attempt[0]):
        _take(knowledge, policy, seen, History(), ALONE, lambda _: decision)  # noqa: B023
    tidy(knowledge, policy, now)
    return knowledge


def _take(
    knowledge: Knowledge,
    policy: Policy,
    seen: Observation,
    history: History,
    around: Surroundings,
    decide_with: Callable[[Facts], Decision],
) -> tuple[Decision, bool]:
    """The decision, and whether its retry should go ahead of new nodes."""
    if seen.cause is None:
        succeeded(knowledge, seen)
        return decide_with({}), False
    tidy(knowledge, policy, seen.time)
    quarantine.note(knowledge, seen)
    if policy.quarantine.enabled and not knowledge.pause:
        quarantine.review(knowledge, policy, seen, around)
    trips = policy.breaker.enabled and breaker.trips(knowledge, policy, seen, around)
    if trips:
        quarantine.pardon(knowledge, seen.signature, breaker.trip(knowledge, policy, seen))
        hopeless.forget(knowledge)
    facts = _facts(knowledge, policy, seen, history)
    if trips and policy.breaker.action == "abort":
        facts["breaker"] = "abort"

    decision = decide_with(facts)
    sizing.note_shortage(knowledge, policy, seen, decision, around)
    is_scout = hopeless.note_decision(knowledge, policy, seen, decision)
    if decision.action == "fail":
        # In a pause, this node will not be there to ask for a trial, and perhaps none will.
        take_trial(knowledge, policy, seen.time, around)
    return decision, is_scout


def _facts(knowledge: Knowledge, policy: Policy, seen: Observation, history: History) -> Facts:
    """What explains this failure, or the node's earlier ones."""
    charges = history.charges
    facts = breaker.outage_among(knowledge, [seen.time, *(charge.time for charge in charges)])
    hosts = knowledge.barred["host"].keys() & {seen.host, *(charge.host for charge in charges)}
    sites = knowledge.barred["site"].keys() & {seen.site, *(charge.site for charge in charges)}
    if hosts:
        facts["bad_hosts"] = sorted(hosts)
    if sites:
        facts["bad_sites"] = sorted(sites)
    if seen.blameable and (knowledge.is_barred(seen.host, seen.site) or knowledge.pause):
        facts["excused"] = True
    elif policy.hopeless.enabled and not breaker.outage_may_be_starting(knowledge, policy):
        facts.update(hopeless.verdict(knowledge, policy, seen))
    if sizing.was_sized(knowledge, seen):
        facts["sized"] = True
    return facts


def succeeded(knowledge: Knowledge, seen: Observation) -> None:
    """No decision depends on this, so the hooks keep successes in a journal and bring them late."""
    knowledge.last_success, knowledge.head_start = seen.time, None
    quarantine.note(knowledge, seen)
    sizing.note_success(knowledge, seen)
    hopeless.note_recovery(knowledge, seen)
    breaker.note_success(knowledge, seen)


def first_wave_is_full(knowledge: Knowledge, policy: Policy, run_started: float) -> None:
    """A black hole eats every job that it can get in the seconds before a POST hears of it."""
    if knowledge.last_success < int(run_started):
        knowledge.head_start = run_started + policy.quarantine.head_start


def tidy(knowledge: Knowledge, policy: Policy, now: float) -> None:
    """End what has run its time, and what the policy no longer turns on."""
    quarantine.expire(knowledge, policy, now)
    breaker.expire(knowledge, policy, now)
    if not policy.sizing.enabled:
        knowledge.sizes.clear()


def resubmitted(knowledge: Knowledge, now: float) -> None:
    """A person has looked, and probably mended something."""
    breaker.resume(knowledge, now)
    knowledge.breaker_spent = False
    hopeless.forget(knowledge)
