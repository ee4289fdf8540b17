"""What the whole DAG learns from each attempt.

These functions change the `Knowledge` that they are given, and nothing else. What bears on a
decision goes into the outcome's `learned`, so that a replay needs no store.
"""

from __future__ import annotations

from crabwrap.core.learn import breaker, hopeless, quarantine, sizing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from crabwrap.core.decision import Decision
    from crabwrap.core.history import History
    from crabwrap.core.learn.knowledge import Knowledge, Sighting, Surroundings
    from crabwrap.core.policy import Policy


def succeeded(knowledge: Knowledge, seen: Sighting) -> None:
    knowledge.last_success, knowledge.head_start = seen.time, None
    quarantine.note(knowledge, seen)
    sizing.note_success(knowledge, seen)
    hopeless.note_recovery(knowledge, seen)
    breaker.note_success(knowledge, seen)


def failed(
    knowledge: Knowledge, policy: Policy, seen: Sighting, history: History, around: Surroundings
) -> dict[str, Any]:
    """Learn from a failure before it is decided. Returns the facts for its outcome."""
    facts: dict[str, Any] = {}
    tidy(knowledge, policy, seen.time)
    quarantine.note(knowledge, seen)
    if policy.quarantine["enabled"] and not knowledge.pause:
        quarantine.review(knowledge, policy, seen, around)
    if policy.breaker["enabled"] and breaker.trips(knowledge, policy, seen, around):
        began = breaker.trip(knowledge, policy, seen)
        quarantine.pardon(knowledge, seen.signature, began)
        hopeless.forget(knowledge)
        if policy.breaker["action"] == "abort":
            facts["breaker"] = "abort"

    hosts = {seen.host, *(charge[2] for charge in history.charges)}
    sites = {seen.site, *(charge[3] for charge in history.charges)}
    for fact, kind, names in (("bad_hosts", "host", hosts), ("bad_sites", "site", sites)):
        bad = sorted(name for name in names if name and name in knowledge.barred[kind])
        if bad:
            facts[fact] = bad
    times = [seen.time, *(charge[4] for charge in history.charges)]
    facts.update(breaker.outage_among(knowledge, times))
    if seen.blameable and (knowledge.is_barred(seen.host, seen.site) or knowledge.pause):
        facts["excused"] = True
    elif policy.hopeless["enabled"] and not breaker.looms(knowledge, policy):
        facts.update(hopeless.verdict(knowledge, policy, seen))
    if sizing.was_sized(knowledge, seen):
        facts["sized"] = True
    return facts


def decided(
    knowledge: Knowledge, policy: Policy, seen: Sighting, decision: Decision, around: Surroundings
) -> bool:
    """Learn from the decision. Returns whether its retry should go ahead of new nodes."""
    sizing.note_shortage(knowledge, policy, seen, decision, around)
    return hopeless.note_decision(knowledge, policy, seen, decision)


def first_wave_is_full(knowledge: Knowledge, policy: Policy, run_started: float) -> None:
    """A black hole eats every job that it can get in the seconds before a POST hears of it."""
    if knowledge.last_success < int(run_started):
        knowledge.head_start = run_started + policy.quarantine["head_start"]


def tidy(knowledge: Knowledge, policy: Policy, now: float) -> None:
    """End what has run its time, and what the policy no longer turns on."""
    quarantine.expire(knowledge, policy, now)
    breaker.expire(knowledge, policy, now)
    if not policy.sizing["enabled"]:
        knowledge.sizes.clear()


def resubmitted(knowledge: Knowledge, now: float) -> None:
    """A person has looked, and probably mended something."""
    breaker.resume(knowledge, now)
    knowledge.breaker_spent = False
    hopeless.forget(knowledge)
