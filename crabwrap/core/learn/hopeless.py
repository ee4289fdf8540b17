"""Gives fewer retries to a failure that used up several nodes' retries and never recovered."""

from __future__ import annotations

from crabwrap.core.learn.knowledge import touch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.knowledge import Knowledge, Row, Sighting
    from crabwrap.core.policy import Policy

MOST_FAILURES = 500
_SECOND_CHANCE = 20  # every so many nodes, one keeps its retries: the fault may have been mended


def is_hopeless(failure: Row, policy: Policy) -> bool:
    return bool(failure["exhausted"] >= policy.hopeless["nodes"] and not failure["recovered"])


def verdict(knowledge: Knowledge, policy: Policy, seen: Sighting) -> dict[str, Any]:
    failure = knowledge.failures.get(f"{seen.rule} {seen.signature}")
    if not failure or not is_hopeless(failure, policy):
        return {}
    node = seen.node
    if not _repeats(seen) and failure["cut"] % _SECOND_CHANCE == _SECOND_CHANCE - 1:
        failure["cut"] += 1
        failure["spared"] = node
    if failure.get("spared") == node:
        return {}
    failure["cut"] += 1
    return {"hopeless": failure["exhausted"]}


def _repeats(seen: Sighting) -> int:
    return len([1 for signature, *_ in seen.earlier if signature == seen.signature])


def note_decision(knowledge: Knowledge, policy: Policy, seen: Sighting, decision: Decision) -> bool:
    """Returns whether this retry is a scout.

    Retries queue behind every new node, so the DAG would learn only at its end whether they pay.
    The first few nodes to meet a failure therefore go ahead.
    """
    if not (policy.hopeless["enabled"] and seen.blameable) or decision.free:
        return False
    blank: Row = {"text": seen.text, "exhausted": 0, "recovered": 0, "cut": 0, "scouts": []}
    failure = touch(knowledge.failures, f"{seen.rule} {seen.signature}", blank, MOST_FAILURES)
    if failure["recovered"] or is_hopeless(failure, policy):
        return False
    if decision.exhausted and _repeats(seen):
        failure["exhausted"] += 1
    if seen.node not in failure["scouts"] and len(failure["scouts"]) <= policy.hopeless["nodes"]:
        failure["scouts"].append(seen.node)
    return seen.node in failure["scouts"] and decision.action == "retry"


def note_recovery(knowledge: Knowledge, seen: Sighting) -> None:
    for signature, rule, host, *_ in seen.earlier:
        failure = knowledge.failures.get(f"{rule} {signature}")
        if failure and host not in knowledge.barred["host"]:
            failure["recovered"] += 1


def forget(knowledge: Knowledge) -> None:
    for failure in knowledge.failures.values():
        failure.update(exhausted=0, cut=0, scouts=[])
