"""Where the core-hours went. Every run that has ended is counted once in each table."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from crabwrap.analysis.cost import Cost, Run, earlier_runs, last_run
from crabwrap.core.causes import cause_of
from crabwrap.core.learn.observation import can_blame_host
from crabwrap.core.outcome import Outcome

if TYPE_CHECKING:
    from crabwrap.core.causes import Cause


class Hours:
    """A place that the record does not name is under "", so that each table sums to the total."""

    def __init__(self) -> None:
        self.total = Cost()
        self.causes: dict[str, Cost] = defaultdict(Cost)
        self.hosts: dict[str, Cost] = defaultdict(Cost)
        self.sites: dict[str, Cost] = defaultdict(Cost)
        self.kinds: dict[str, Cost] = defaultdict(Cost)
        self.site_of: dict[str, str] = {}  # by host
        self.unmeasured = 0  # attempts with no recorded length
        self.running_jobs = 0
        self.running = 0.0  # their core-seconds so far, which are in no table

    def add(self, run: Run, *also: Cost) -> None:
        host, site = str(run.host or ""), str(run.site or "")
        for cost in (self.total, self.hosts[host], self.sites[site], *also):
            cost.add(run)
        if run.cause:
            self.causes[run.cause].add(run)
        if host and site:
            self.site_of[host] = site

    def failing_hosts(self) -> list[str]:
        """Those that fail most runs, at over twice the rate of the others. The costliest first."""
        found = [
            name
            for name, cost in self.hosts.items()
            if name
            and _least_rate(cost) > 0.5
            and cost.failures / cost.telling_runs > 2 * self.rate_apart_from(cost)
        ]
        return sorted(found, key=lambda name: (-self.hosts[name].wasted, name))

    def rate_apart_from(self, place: Cost) -> float:
        """Of failures. It is 1 where nothing ran elsewhere, since that clears no other place."""
        runs = self.total.telling_runs - place.telling_runs
        return (self.total.failures - place.failures) / runs if runs else 1


def runs_of(outcome: Outcome, cause: Cause | None, jobs: Sequence[Outcome] = ()) -> Iterator[Run]:
    """Of one attempt. `jobs` are all of its jobs, where it had several."""
    for job in jobs or [outcome]:
        yield from earlier_runs(job)
        run = last_run(job)
        if not jobs or (cause and job.job_id == outcome.job_id):
            if cause:
                tells = can_blame_host(outcome, cause)
                run = Run(*run[:3], _with_code(outcome, cause), not outcome.checkpointed, tells)
        elif cause and (cause_of(job) or not outcome.finished_jobs.get("done")):
            # It is lost with its sibling, through no fault of its own host.
            run = Run(*run[:3], _with_code(outcome, cause), is_wasted=True, tells_of_host=False)
        elif job.is_held and (own := cause_of(job)):  # and released, to succeed with the others
            run = Run(*run[:3], own, is_wasted=True, tells_of_host=can_blame_host(job, own))
        yield run


def _with_code(outcome: Outcome, cause: Cause) -> str:
    code = {"exit": outcome.code, "signal": outcome.signal}.get(cause)
    return f"{cause} {code}" if code else cause


def _least_rate(cost: Cost) -> float:
    """Wilson's lower bound, so that one failure in one run is not a failing host."""
    if not cost.failures:
        return 0
    n, rate = cost.telling_runs, cost.failures / cost.telling_runs
    return (rate + 2 / n - 2 * math.sqrt(rate * (1 - rate) / n + 1 / n**2)) / (1 + 4 / n)
