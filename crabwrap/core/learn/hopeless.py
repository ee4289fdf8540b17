"""Gives fewer retries to a failure that used up several nodes' retries and never recovered."""

from __future__ import annotations

from crabwrap.core.learn.knowledge import (
    Prospects,
    touch,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.learn.observation import Observation
    from crabwrap.core.outcome import Facts
    from crabwrap.core.policy import Policy

MOST_FAILURES = 500
_SECOND_CHANCE = 20  # every so many nodes, one keeps its retries: the fault may have been mended


def is_hopeless(failure: Prospects, policy: Policy) -> bool:
    return failure.exhausted >= policy.hopeless.nodes and not failure.recovered


def verdict(knowledge: Knowledge, policy: Policy, seen: Observation) -> Facts:
    failure = knowledge.failures.get(f"{seen.rule} {seen.signature}")
    if not failure or not is_hopeless(failure, policy):
        return {}
    node = seen.node
    if not _repeats(seen) and failure.cut % _SECOND_CHANCE == _SECOND_CHANCE - 1:
        failure.cut += 1
        failure.spared = node
    if failure.spared == node:
        return {}
    failure.cut += 1
    return {"hopeless": failure.exhausted}


def _repeats(seen: Observation) -> int:
    return [failure.signature for failure in seen.earlier].count(seen.signature)


def note_decision(
    knowledge: Knowledge, policy: Policy, seen: Observation, decision: Decision
) -> bool:
    """Returns whether this retry is a scout.

    Retries queue behind every new node, so the DAG would learn only at its end whether they pay.
    The first few nodes to meet a failure therefore go ahead.
    """
    if not (policy.hopeless.enabled and seen.blameable) or decision.free:
        return False
    blank = Prospects(text=seen.text)
    failure = touch(knowledge.failures, f"{seen.rule} {seen.signature}", blank, MOST_FAILURES)
    if failure.recovered or is_hopeless(failure, policy):
        return False
    if decision.exhausted and _repeats(seen):
        failure.exhausted += 1
    if seen.node not in failure.scouts and len(failure.scouts) <= policy.hopeless.nodes:
        failure.scouts.append(seen.node)
    return seen.node in failure.scouts and decision.action == "retry"


def note_recovery(knowledge: Knowledge, seen: Observation) -> None:
    for earlier in seen.earlier:
        failure = knowledge.failures.get(f"{earlier.rule} {earlier.signature}")
        if failure and earlier.host not in knowledge.barred["host"]:
            failure.recovered += 1


def forget(knowledge: Knowledge) -> None:
    for failure in knowledge.failures.values():
        failure.exhausted, failure.cut, failure.scouts = 0, 0, []
