"""Starts nodes with what their siblings needed, once those are too many to be outliers."""

from __future__ import annotations

from crabwrap.core.causes import RESOURCES
from crabwrap.core.learn.knowledge import doing_well, median, ran_short_before, touch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.knowledge import Knowledge, Row, Sighting, Surroundings
    from crabwrap.core.policy import Policy

MOST_WORKS = 1000
_NEEDS_KEPT = 9
_MEMORY = 1000  # siblings, after which the older ones count half


def _work(knowledge: Knowledge, seen: Sighting) -> Row:
    """For each resource: how many siblings fitted and ran short, and what the latter needed."""
    blank = {resource: {"fitted": 0, "short": 0, "needs": []} for resource, _, _ in RESOURCES}
    return touch(knowledge.works, seen.work, blank, MOST_WORKS)


def note_success(knowledge: Knowledge, seen: Sighting) -> None:
    if seen.work and not ran_short_before(seen):
        for tally in _work(knowledge, seen).values():
            tally["fitted"] += 1
            if tally["fitted"] + tally["short"] > _MEMORY:
                tally["fitted"] //= 2
                tally["short"] //= 2


def note_shortage(
    knowledge: Knowledge, policy: Policy, seen: Sighting, decision: Decision, around: Surroundings
) -> None:
    resource = seen.cause or ""
    if seen.held and resource in ("memory", "disk") and resource not in knowledge.held_for:
        knowledge.held_for = [*knowledge.held_for, resource]
    if not (policy.sizing["enabled"] and seen.work and resource in decision.grown):
        return
    size = knowledge.sizes.get(seen.work, {}).get(resource, 0)
    if seen.requests.get(resource, 0) < size:
        return  # it started before the size was raised
    need = getattr(decision, next(field for name, field, _ in RESOURCES if name == resource))
    tally = _work(knowledge, seen)[resource]
    tally["needs"] = [*tally["needs"], need][-_NEEDS_KEPT:]
    if any(cause == resource for *_, cause in seen.earlier):
        return  # one node is one sibling, however often it runs short
    tally["short"] += 1

    def common(well: int) -> bool:
        siblings = tally["short"] + tally["fitted"] + well
        return bool(
            tally["short"] >= max(policy.sizing["nodes"], policy.sizing["share"] * siblings)
        )

    # Shortages come sooner than successes, so siblings that are still running have a say.
    if common(0) and common(
        len([p for p in around.peers() if p.work == seen.work and doing_well(p, seen.wall_s)])
    ):
        touch(knowledge.sizes, seen.work, {}, MOST_WORKS)[resource] = median(tally["needs"])
        tally.update(fitted=0, short=0, needs=[])


def was_sized(knowledge: Knowledge, seen: Sighting) -> bool:
    sizes = knowledge.sizes.get(seen.work, {})
    return not ran_short_before(seen) and any(seen.requests.get(r) == n for r, n in sizes.items())
