"""What a node's past means for its next decision: a fold over its attempts and resubmits."""

from __future__ import annotations

from crabwrap.core.causes import OUT_OF, RESOURCES
from crabwrap.core.decision import Decision
from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Action
    from crabwrap.core.outcome import Outcome, Resubmit

_COUNTERS = {"blameless": "blameless", "checkpoint": "continuations", "lowered": "mistakes"}


class Charge(Record):
    """A failure that spent budget. Its place and time tell whether to give that back later."""

    attempt: int  # counted from 0
    rule: str | None
    host: str | None
    site: str | None
    time: float | None


class History(Record):
    # For the node's whole life.
    attempts: int = 0
    resubmits: int = 0
    requests: Mapping[Cause, float] = {}  # by resource: grown, or given at a resubmit
    fixed: Sequence[str] = ()  # the resources for which a person's value replaced the file's
    cpus: int | None = None
    priority: int | None = None
    allow_sites: Sequence[str] = ()
    deny_sites: Sequence[str] = ()
    # The newest decision on a failure: what it changed holds for the next attempt.
    changes: Decision = Decision(node="", action="retry")
    # Since the last resubmit.
    first_attempt: int = 0
    retries: int = 0
    charges: Sequence[Charge] = ()
    refunds: int = 0
    blameless: int = 0
    continuations: int = 0
    mistakes: int = 0  # failures on a request that we had lowered
    unraised: Sequence[Cause] = ()  # what it has run out of, and been retried with no more of
    raised_after: Mapping[Cause, Outcome] = {}  # the last shortage of each that got a raise
    stopped: Action | None = None  # the action that ended the retries

    def after(self, outcome: Outcome, decision: Decision) -> History:
        if decision.action == "unreached":
            return self
        new = self.replace(attempts=self.attempts + 1)
        if decision.action != "retry":
            new.stopped = decision.action
        if decision.cause is None:
            return new
        new.retries, new.changes = decision.retries, decision
        if decision.grown or outcome.reruns:
            new.requests = {**self.requests, **_raised(outcome, decision)}
        if decision.cause in decision.grown:
            new.raised_after = {**self.raised_after, decision.cause: outcome}
        elif decision.cause in OUT_OF and not decision.free:
            new.unraised = [*self.unraised, decision.cause]
        if decision.refunded:
            new.charges = self.charges_but(decision.refunded)
            new.refunds += len(decision.refunded)
        if decision.free is None:
            charge = Charge(
                attempt=self.attempts,
                rule=decision.rule,
                host=outcome.host,
                site=outcome.site,
                time=outcome.time,
            )
            new.charges = [*new.charges, charge]
        else:
            counter = _COUNTERS.get(decision.free, "refunds")
            setattr(new, counter, getattr(new, counter) + 1)
        return new

    def charges_but(self, refunded: Sequence[int]) -> list[Charge]:
        return [charge for charge in self.charges if charge.attempt not in refunded]

    def renewed(self, resubmit: Resubmit) -> History:
        """The budgets start again. What was learned about the node stays."""
        given = {r: getattr(resubmit, f) for r, f, _ in RESOURCES if getattr(resubmit, f)}
        allowed, denied = resubmit.allow_sites, resubmit.deny_sites
        avoided = [site for site in self.changes.avoid_sites if site not in allowed]
        return History(
            attempts=self.attempts,
            first_attempt=self.attempts,
            resubmits=self.resubmits + 1,
            requests={**self.requests, **given},
            fixed=sorted({*self.fixed, *given}),
            cpus=resubmit.cpus or self.cpus,
            priority=self.priority if resubmit.priority is None else resubmit.priority,
            allow_sites=[site for site in allowed or self.allow_sites if site not in denied],
            deny_sites=resubmit.denied_after(self.deny_sites),
            changes=self.changes.replace(avoid_sites=avoided),
        )


def _raised(outcome: Outcome, decision: Decision) -> dict[Cause, float]:
    """By the decision, or in the queue by the job's own settings. Either holds from now on."""
    short = [run.get("short_of") for run in outcome.reruns if isinstance(run, dict)]
    return {
        resource: getattr(decision, field)
        for resource, field, _ in RESOURCES
        if resource in (*decision.grown, *short) and getattr(decision, field)
    }
