"""Where the core-hours went. Every run that has ended is counted once in each table."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from crabwrap.analysis.cost import Cost, Run, earlier_runs, last_run
from crabwrap.core.causes import cause_of
from crabwrap.core.learn.observation import can_blame_host
from crabwrap.core.outcome import Outcome

if TYPE_CHECKING:
    from crabwrap.core.causes import Cause


class Failing(NamedTuple):
    """A place that fails most of its runs, and over twice as many as its kinds fail elsewhere."""

    name: str
    cost: Cost
    rate_elsewhere: float


class Places:
    """The hosts, or the sites. Runs that name none are under "", so that they sum to the total."""

    def __init__(self) -> None:
        self.costs: dict[str, Cost] = defaultdict(Cost)
        self._kinds: dict[str, dict[int, Cost]] = defaultdict(dict)  # that ran at each

    def add(self, name: str, run: Run, kind: Cost) -> None:
        """`kind` is the cost of the run's kind, at all places."""
        self.costs[name].add(run)
        self._kinds[name][id(kind)] = kind

    def failing(self) -> list[Failing]:
        """The costliest first. One kind's failures say nothing of another kind's places."""
        found = []
        for name, cost in self.costs.items():
            if name and _least_rate(cost) > 0.5:
                kinds = self._kinds[name].values()
                runs = sum(kind.telling_runs for kind in kinds) - cost.telling_runs
                failures = sum(kind.failures for kind in kinds) - cost.failures
                if runs and 2 * failures / runs < cost.failures / cost.telling_runs:
                    found.append(Failing(name, cost, failures / runs))
        return sorted(found, key=lambda place: (-place.cost.wasted, place.name))


class Hours:
    def __init__(self) -> None:
        self.total = Cost()
        self.causes: dict[str, Cost] = defaultdict(Cost)
        self.hosts, self.sites = Places(), Places()
        self.kinds: dict[str, Cost] = defaultdict(Cost)
        self.site_of: dict[str, str] = {}  # by host
        self.unmeasured = 0  # attempts with no recorded length
        self.running_jobs = 0
        self.running = 0.0  # their core-seconds so far, which are in no table

    def add(self, run: Run, kind: Cost, subject: Cost) -> None:
        host, site = str(run.host or ""), str(run.site or "")
        for cost in (self.total, kind, subject):
            cost.add(run)
        self.hosts.add(host, run, kind)
        self.sites.add(site, run, kind)
        if run.cause:
            self.causes[run.cause].add(run)
        if host and site:
            self.site_of[host] = site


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
