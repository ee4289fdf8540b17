"""Starts a kind's nodes with a larger request, once many have run out and that one has worked.

The size comes back down when few of the nodes that get it use it.
"""

from __future__ import annotations

from crabwrap.core.learn.knowledge import MOST_KINDS, Fit, Size, median, touch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.learn.observation import Observation
    from crabwrap.core.policy import Policy

_NODES_KEPT = 30
_WORKED_KEPT = 9
_PROOFS = 3  # successes with a raised request, so that one outlier does not set the size
_MARGIN = 1.1  # HTCondor only samples a job's use


def note_shortage(
    knowledge: Knowledge, policy: Policy, seen: Observation, decision: Decision
) -> bool:
    """Returns whether the retry should go ahead of new nodes: they wait on what it shows."""
    resource, kind = seen.cause or "", knowledge.kind(seen.work)
    if seen.held and resource in ("memory", "disk") and resource not in knowledge.held_for:
        knowledge.held_for = [*knowledge.held_for, resource]
    request = seen.requests.get(resource)
    if not (policy.sizing.enabled and seen.work and request and resource in decision.grown):
        return False
    if not seen.ran_short_of(resource):  # one node is one sibling, however often it runs short
        fitted = [0.0] * min(kind.successes, _NODES_KEPT)
        fit = kind.fits.setdefault(resource, Fit(asked=request, needs=fitted))
        fit.shortages += 1
        _add_need(fit, request * _MARGIN)
    known = kind.fits.get(resource)
    return bool(
        known and len(known.worked) < _PROOFS and known.shortages <= 2 * policy.sizing.nodes
    )


def _add_need(fit: Fit, amount: float) -> None:
    fit.needs = [*fit.needs, amount][-_NODES_KEPT:]


def note_success(knowledge: Knowledge, seen: Observation) -> None:
    for resource, fit in knowledge.kind(seen.work).fits.items():
        request = seen.requests.get(resource, 0)
        if seen.ran_short_of(resource):
            fit.worked = [*fit.worked, request][-_WORKED_KEPT:] if request else fit.worked
        elif request <= fit.asked:
            _add_need(fit, 0)
        else:
            _add_need(fit, min(seen.uses.get(resource, request) * _MARGIN, request))


def review(knowledge: Knowledge, policy: Policy, work: str) -> None:
    for resource, fit in knowledge.kind(work).fits.items():
        old = knowledge.sizes.get(work, {}).get(resource)
        amount = _best(policy, fit, old.amount if old else fit.asked)
        if old and old.amount == amount > fit.asked == old.asked:
            continue
        if amount > fit.asked:
            sizes = touch(knowledge.sizes, work, {}, MOST_KINDS)
            sizes[resource] = Size(amount=amount, asked=fit.asked)
        elif old and old.amount > fit.asked:
            del knowledge.sizes[work][resource]
            if not knowledge.sizes[work]:
                del knowledge.sizes[work]


def _best(policy: Policy, fit: Fit, present: float) -> float:
    def short_at(amount: float) -> int:
        return sum(need > amount for need in fit.needs)

    many = policy.sizing.share * len(fit.needs)
    larger = [amount for amount in fit.worked if amount > present]
    enough = min(policy.sizing.nodes, _NODES_KEPT)
    if short_at(present) >= max(many, enough) and len(larger) >= min(enough, _PROOFS):
        return median(larger)
    # Well under the share that raised it, so that it does not go to and fro.
    smaller = [n for n in (fit.asked, *fit.worked) if n < present and short_at(n) <= many / 2]
    return min(smaller, default=present)


def was_sized(knowledge: Knowledge, seen: Observation) -> bool:
    sizes = knowledge.sizes.get(seen.work, {})
    return not seen.has_run_short and any(
        seen.requests.get(r) == size.amount for r, size in sizes.items()
    )
