"""Where the core-hours went. Every run that has ended is counted once in each table."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from crabwrap.analysis.cost import Cost, Run, earlier_runs, last_run
from crabwrap.core.causes import cause_of
from crabwrap.core.learn.observation import can_blame_host
from crabwrap.core.outcome import Outcome

if TYPE_CHECKING:
    from crabwrap.core.causes import Cause


_NEARLY_ALL = 0.95


class Failing(NamedTuple):
    """A place that fails most of its runs, and over twice as many as its kinds fail elsewhere."""

    name: str
    cost: Cost
    rate_elsewhere: float


class Places:
    """The hosts, or the sites. Runs that name none are under "", so that they sum to the total."""

    def __init__(self) -> None:
        self.costs: dict[str, Cost] = defaultdict(Cost)
        self._by_kind: dict[str, dict[int, Cost]] = defaultdict(lambda: defaultdict(Cost))

    def add(self, name: str, run: Run, kind: Cost) -> None:
        """`kind` only tells the run's kind from the others."""
        self.costs[name].add(run)
        self._by_kind[name][id(kind)].add(run)

    def failing(self) -> list[Failing]:
        """The costliest first. One kind's failures say nothing of another kind's places."""
        suspects = {name for name, cost in self.costs.items() if name and _least_rate(cost) > 0.5}
        # Two black holes would each make the other look usual.
        holes = {name for name in suspects if _rate(self.costs[name]) >= _NEARLY_ALL}
        everywhere: dict[int, Cost] = defaultdict(Cost)
        for name in self.costs.keys() - holes - {""}:
            for kind, cost in self._by_kind[name].items():
                everywhere[kind].take(cost)
        found = []
        for name in suspects:
            compared, expected = Cost(), 0.0
            for kind, here in self._by_kind[name].items():
                own = Cost() if name in holes else here
                if runs := everywhere[kind].telling_runs - own.telling_runs:
                    compared.take(here)
                    expected += (
                        here.telling_runs * (everywhere[kind].failures - own.failures) / runs
                    )
            if _least_rate(compared) > 0.5 and 2 * expected < compared.failures:
                found.append(Failing(name, self.costs[name], expected / compared.telling_runs))
        return sorted(found, key=lambda place: (-place.cost.wasted, place.name))


class Hours:
    def __init__(self) -> None:
        self.total = Cost()
        self.causes: dict[str, Cost] = defaultdict(Cost)
        self.hosts, self.sites = Places(), Places()
        self.kinds: dict[str, Cost] = defaultdict(Cost)
        self.site_of: dict[str, str] = {}  # by host
        self.unmeasured = 0  # attempts with no recorded length
        self.repeated = 0  # attempts that an earlier source has too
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

    def failing_sites(self) -> list[Failing]:
        """Not a site that has one busy black hole among sound hosts."""
        votes: Counter[str] = Counter()
        for host, site in self.site_of.items():
            if (cost := self.hosts.costs[host]).telling_runs:
                votes[site] += 1 if _rate(cost) > 0.5 else -1
        return [site for site in self.sites.failing() if votes.get(site.name, 1) > 0]


def kept_jobs(several: Mapping[int, Sequence[Outcome]]) -> set[str | None]:
    """The ids of the jobs that the next attempt of their node did not have to run again."""
    kept: set[str | None] = set()
    last: dict[tuple[str, str], str | None] = {}
    for _, jobs in sorted(several.items()):
        for job in jobs:
            place = job.node, (job.job_id or "").partition(".")[2]
            if _was_skipped(job) and place in last:
                kept.add(last[place])
            last[place] = job.job_id
    return kept


def _was_skipped(job: Outcome) -> bool:
    return job.exit_code == 0 and not (job.host or job.wall_s)


def runs_of(
    outcome: Outcome, cause: Cause | None, jobs: Sequence[Outcome], kept: Container[str | None]
) -> Iterator[Run]:
    """Of one attempt. `jobs` are all of its jobs, where it had several."""
    is_kept = outcome.finished_jobs.get("done")
    for job in [job for job in jobs if not _was_skipped(job)] or [outcome]:
        yield from earlier_runs(job)
        run = last_run(job)
        if not jobs or (cause and job.job_id == outcome.job_id):
            if cause:
                tells = can_blame_host(outcome, cause)
                run = Run(*run[:3], with_code(outcome, cause), not outcome.checkpointed, tells)
        elif cause and (cause_of(job) or not (is_kept or job.job_id in kept)):
            # It is lost with its sibling, through no fault of its own host.
            run = Run(*run[:3], with_code(outcome, cause), is_wasted=True, tells_of_host=False)
        elif job.is_held and (own := cause_of(job)):  # and released, to succeed with the others
            run = Run(*run[:3], own, is_wasted=True, tells_of_host=can_blame_host(job, own))
        yield run


def with_code(outcome: Outcome, cause: Cause) -> str:
    code = {"exit": outcome.code, "signal": outcome.signal}.get(cause)
    return f"{cause} {code}" if code else cause


def _rate(cost: Cost) -> float:
    return cost.failures / cost.telling_runs


def _least_rate(cost: Cost) -> float:
    """Wilson's lower bound, so that one failure in one run is not a failing host."""
    if not cost.failures:
        return 0
    n, rate = cost.telling_runs, _rate(cost)
    return (rate + 2 / n - 2 * math.sqrt(rate * (1 - rate) / n + 1 / n**2)) / (1 + 4 / n)
