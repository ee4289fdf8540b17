"""The waste that something other than a request could have spared. advice.py has the requests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from crabwrap.analysis.report import Report
from crabwrap.core.causes import OUT_OF
from crabwrap.core.text import counted, some

_MOST_PLACES = 3
_LEAST_SHARE = 0.01  # of all the hours


@dataclass
class Saving:
    core_seconds: float
    text: str


def savings(report: Report) -> list[Saving]:
    """The largest first. They can overlap: a retry may have run on a failing host."""
    least = _LEAST_SHARE * report.hours.total.spent
    found = [*_places(report), *(one for one in _habits(report) if one.core_seconds > least)]
    return sorted(found, key=lambda saving: -saving.core_seconds)


def kept_out(report: Report) -> dict[str, str]:
    """The hosts and sites that a DAG keeps its jobs off now, and how."""
    return {
        name: "in quarantine" if bar.until else "banned"
        for subject in report.subjects
        for status in (subject.status.with_inner() if subject.status else ())
        for bars in status.knowledge.barred.values()
        for name, bar in bars.items()
    }


def _places(report: Report) -> Iterator[Saving]:
    """These are told even where they cost little: a host that fails at once spends retries."""
    hours, barred = report.hours, kept_out(report)
    sizes = Counter(hours.site_of.values())
    # Of a site with one host, that host is told.
    sites = [site for site in hours.failing_sites() if sizes[site.name] != 1]
    whole = {site.name for site in sites}
    hosts = [host for host in hours.hosts.failing() if hours.site_of.get(host.name) not in whole]
    failing = [*sites, *hosts]
    for name, cost, elsewhere in failing[:_MOST_PLACES]:
        cure = f"It is {barred[name]} now." if name in barred else "crabwrap hosts can ban it."
        yield Saving(
            cost.wasted,
            f"Keep off {name}. It failed {cost.failures:,} of {counted(cost.runs, 'run')},"
            f" and the same kinds fail {elsewhere:.0%} elsewhere. {cure}",
        )
    if rest := failing[_MOST_PLACES:]:
        names, wasted = some(one.name for one in rest), sum(one.cost.wasted for one in rest)
        yield Saving(wasted, f"Keep off {names}, where most runs failed.")


def _habits(report: Report) -> Iterator[Saving]:
    causes = report.hours.causes
    for resource in filter(causes.__contains__, OUT_OF):
        cost = causes[resource]
        yield Saving(
            cost.wasted,
            f"Ask for enough {resource} from the start: {counted(cost.runs, 'run')} ran out of it.",
        )
    if "evicted" in causes:
        cost = causes["evicted"]
        yield Saving(
            cost.wasted,
            f"Write checkpoints: {counted(cost.runs, 'run')} lost all work to an eviction.",
        )
    every = (trouble for troubles in report.troubles.values() for trouble in troubles)
    in_vain = [trouble for trouble in every if trouble.state == "failed" and trouble.retried]
    yield Saving(
        sum(trouble.retried for trouble in in_vain),
        f"Retry less, or mend the cause: {counted(len(in_vain), 'node')} failed on every retry."
        " crabwrap tune says which retries paid.",
    )
