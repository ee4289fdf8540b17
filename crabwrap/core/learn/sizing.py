"""Starts nodes with what their siblings needed, once those are too many to be outliers."""

from __future__ import annotations

from crabwrap.core.causes import OUT_OF, RESOURCES
from crabwrap.core.learn.knowledge import (
    Fit,
    median,
    touch,
)
from crabwrap.core.learn.observation import doing_well

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.learn.observation import Observation, Surroundings
    from crabwrap.core.policy import Policy

MOST_WORKS = 1000
_NEEDS_KEPT = 9
_MEMORY = 1000  # siblings, after which the older ones count half


def _fits(knowledge: Knowledge, seen: Observation) -> dict[str, Fit]:
    """Of the attempt's kind, by resource."""
    fits = touch(knowledge.works, seen.work, {}, MOST_WORKS)
    fits.update({resource: Fit() for resource in OUT_OF if resource not in fits})
    return fits


def note_success(knowledge: Knowledge, seen: Observation) -> None:
    if seen.work and not seen.ran_short_before:
        for fit in _fits(knowledge, seen).values():
            fit.fitted += 1
            if fit.fitted + fit.short > _MEMORY:
                fit.fitted //= 2
                fit.short //= 2


def note_shortage(
    knowledge: Knowledge,
    policy: Policy,
    seen: Observation,
    decision: Decision,
    around: Surroundings,
) -> None:
    resource = seen.cause or ""
    if seen.held and resource in ("memory", "disk") and resource not in knowledge.held_for:
        knowledge.held_for = [*knowledge.held_for, resource]
    if not (policy.sizing.enabled and seen.work and resource in decision.grown):
        return
    size = knowledge.sizes.get(seen.work, {}).get(resource, 0)
    if seen.requests.get(resource, 0) < size:
        return  # it started before the size was raised
    need = getattr(decision, next(field for name, field, _ in RESOURCES if name == resource))
    fit = _fits(knowledge, seen)[resource]
    fit.needs = [*fit.needs, need][-_NEEDS_KEPT:]
    if any(failure.cause == resource for failure in seen.earlier):
        return  # one node is one sibling, however often it runs short
    fit.short += 1

    def common(well: int) -> bool:
        siblings = fit.short + fit.fitted + well
        return bool(fit.short >= max(policy.sizing.nodes, policy.sizing.share * siblings))

    # Shortages come sooner than successes, so siblings that are still running have a say.
    if common(0) and common(
        len([p for p in around.peers() if p.work == seen.work and doing_well(p, seen.wall_s)])
    ):
        touch(knowledge.sizes, seen.work, {}, MOST_WORKS)[resource] = median(fit.needs)
        fit.fitted, fit.short, fit.needs = 0, 0, []


def was_sized(knowledge: Knowledge, seen: Observation) -> bool:
    sizes = knowledge.sizes.get(seen.work, {})
    return not seen.ran_short_before and any(seen.requests.get(r) == n for r, n in sizes.items())
