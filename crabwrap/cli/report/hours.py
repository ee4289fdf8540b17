"""The tables of where the hours went, and the words on what they count."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from crabwrap.analysis.cost import Cost, core_unit, show_cost
from crabwrap.analysis.report import Report
from crabwrap.analysis.report.hours import Failing
from crabwrap.analysis.report.savings import kept_out
from crabwrap.core.text import counted, some

OPEN_ROWS = 5  # the others are behind a click
MOST_ROWS = 1000


@dataclass
class Row:
    name: str
    about: str
    cost: Cost
    is_failing: bool = False


@dataclass
class Table:
    noun: str
    rows: list[Row]
    size: int  # how many it has of that noun: past MOST_ROWS, they share one row

    @property
    def longest(self) -> float:
        """What a whole bar stands for."""
        return max(row.cost.spent for row in self.rows) or 1


def tables(report: Report) -> list[Table]:
    """Those that have something to tell."""
    hours, barred = report.hours, kept_out(report)

    def runs(_: str, cost: Cost) -> str:
        return counted(cost.runs, "run")

    def failures(name: str, cost: Cost) -> str:
        said = runs(name, cost)
        said = f"failed {cost.failures:,} of {said}" if cost.failures and name else said
        return ", ".join(filter(None, (said, barred.get(name))))

    def on_host(name: str, cost: Cost) -> str:
        return ", ".join(filter(None, (hours.site_of.get(name), failures(name, cost))))

    sources = {subject.label: subject.cost for subject in report.subjects}
    found = [
        _table("cause", hours.causes, runs),
        _table("kind", hours.kinds, runs),
        _table("host", hours.hosts.costs, on_host, hours.hosts.failing()),
        _table("site", hours.sites.costs, failures, hours.failing_sites()),
        _table("source", sources if len(sources) > 1 and hours.total.runs else {}, runs),
    ]
    return [table for table in found if table]


def _table(
    noun: str,
    costs: Mapping[str, Cost],
    about: Callable[[str, Cost], str],
    failing: Sequence[Failing] = (),
) -> Table | None:
    """A failing place comes first, though it often fails too quickly to waste much."""
    if not any(costs):
        return None
    first = {place.name for place in failing}
    names = sorted(costs, key=lambda n: (n not in first, -costs[n].wasted, -costs[n].spent, n))
    rows = [
        Row(name or "not recorded", about(name, costs[name]), costs[name], name in first)
        for name in names[:MOST_ROWS]
    ]
    if rest := names[MOST_ROWS:]:
        others = Cost()
        for name in rest:
            others.take(costs[name])
        rows.append(Row(counted(len(rest), f"other {noun}"), about("", others), others))
    return Table(noun, rows, len(names))


def in_unit_of(total: float) -> Callable[[float], str]:
    """Words core-seconds as a bare figure, in the one unit that all the tables have."""
    _, length = core_unit(total)
    digits = int(length > 1 and total < 10_000 * length)
    least = 10**-digits

    def figure(seconds: float) -> str:
        amount = seconds / length
        if 0 < amount <= least / 2:
            return f"<{least}"
        return f"{amount:,.{digits}f}" if amount else "0"

    return figure


def what_is_counted(report: Report) -> Iterator[str]:
    hours, dags = report.hours, [subject for subject in report.subjects if subject.status]
    if hours.repeated:
        attempts = counted(hours.repeated, "attempt")
        yield f"The sources overlap in {attempts}. Those count twice: name only one of them."
    if hours.running_jobs:
        jobs = counted(hours.running_jobs, "job")
        yield f"Not counted yet: {show_cost(hours.running)} so far, of {jobs} still running."
    if hours.unmeasured:
        attempts = counted(hours.unmeasured, "attempt")
        yield f"No length is recorded for {attempts}, as when a job never started."
    if again := [subject.label for subject in dags if subject.is_log_partial]:
        yield (
            f"The event log of a run of {some(again)} is gone. Of that run, a node of"
            " several jobs counts as one job, and a node with no hooks, such as FINAL, is left out."
        )
    if plain := [subject.label for subject in dags if subject.has_plain_past]:
        yield f"Not counted: what {some(plain)} ran before, without crabwrap."
    if plain := [s.label for s in dags if s.status and s.status.is_plain]:
        yield f"Of the runs of {some(plain)} without crabwrap, only the newest is on record."
    unread = [
        name
        for subject in dags
        for status in (subject.status.with_inner() if subject.status else ())
        for name, (role, *_) in status.graph.plain.items()
        if role == "SUBDAG" and name not in status.graph.subdags
    ]
    if unread:
        yield f"Not counted: the jobs inside {some(unread)}, which crabwrap has not wrapped."
