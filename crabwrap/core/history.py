"""What a node's past means for its next decision: a fold over its attempts and resubmits."""

from __future__ import annotations

from crabwrap.core.causes import RESOURCES
from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.core.decision import Decision
    from crabwrap.core.outcome import Outcome, Resubmit

    # A failure that spent budget: its attempt's number, rule, host, site and time.
    Charge = tuple[int, str | None, str | None, str | None, float | None]


class History(Record):
    # For the node's whole life.
    attempts: int = 0
    resubmits: int = 0
    requests: Mapping[str, float] = {}  # by resource: grown, or given at a resubmit
    fixed: Sequence[str] = ()  # the resources for which a person's value replaced the file's
    cpus: int | None = None
    priority: int | None = None
    allow_sites: Sequence[str] = ()
    deny_sites: Sequence[str] = ()
    avoid_hosts: Sequence[str] = ()
    avoid_sites: Sequence[str] = ()
    # Since the last resubmit.
    first_attempt: int = 0
    retries: int = 0
    charges: Sequence[Charge] = ()
    refunds: int = 0
    blameless: int = 0
    continuations: int = 0
    stopped: str | None = None  # the action that ended the retries

    def after(self, outcome: Outcome, decision: Decision) -> History:
        if decision.action == "unreached":
            return self
        new = self.replace(attempts=self.attempts + 1)
        if decision.action != "retry":
            new.stopped = decision.action
        if decision.cause is None:
            return new
        new.retries = decision.retries
        new.avoid_hosts, new.avoid_sites = decision.avoid_hosts, decision.avoid_sites
        if decision.grown:
            grown = {
                r: getattr(decision, field) for r, field, _ in RESOURCES if r in decision.grown
            }
            new.requests = {**self.requests, **grown}
        if decision.refunded:
            new.charges = [charge for charge in self.charges if charge[0] not in decision.refunded]
            new.refunds += len(decision.refunded)
        if decision.free is None:
            charge = (self.attempts, decision.rule, outcome.host, outcome.site, outcome.time)
            new.charges = [*new.charges, charge]
        elif decision.free == "blameless":
            new.blameless += 1
        elif decision.free == "checkpoint":
            new.continuations += 1
        else:
            new.refunds += 1
        return new

    def renewed(self, resubmit: Resubmit) -> History:
        """The budgets start again. What was learned about the node stays."""
        given = {r: getattr(resubmit, f) for r, f, _ in RESOURCES if getattr(resubmit, f)}
        allowed, denied = resubmit.allow_sites, resubmit.deny_sites
        still_denied = [site for site in self.deny_sites if site not in (*allowed, *denied)]
        return History(
            attempts=self.attempts,
            first_attempt=self.attempts,
            resubmits=self.resubmits + 1,
            requests={**self.requests, **given},
            fixed=sorted({*self.fixed, *given}),
            cpus=resubmit.cpus or self.cpus,
            priority=self.priority if resubmit.priority is None else resubmit.priority,
            allow_sites=[site for site in allowed or self.allow_sites if site not in denied],
            deny_sites=[*still_denied, *denied],
            avoid_hosts=self.avoid_hosts,
            avoid_sites=[site for site in self.avoid_sites if site not in allowed],
        )
