"""Gathers what the report shows, in one pass over the sources."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crabwrap.analysis.cost import Run, core_seconds, earlier_runs
from crabwrap.analysis.sources.entry import Entry
from crabwrap.core.causes import cause_of
from crabwrap.core.decision import Decision
from crabwrap.core.learn.observation import can_blame_host
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.wording import failure_line

RESULTS = ("succeeded", "failed, then ran again", "failed, and was the last")
STATES = ("failed", "parked", "retrying", "recovered")  # of troubled nodes, the worst first
MOST_STEPS = 12  # of one node: the first two, and the latest
LOG_CHARS = 1500  # of one attempt
_LOG_BUDGET = 32 * 1024**2  # then an attempt keeps only its last line
_LATEST_TIME = 2**33  # in the year 2242
_STEPS_PER_DOUBLING = 8
_STATE_AFTER = {"retry": "retrying", "park": "parked", "succeed": "recovered"}

if TYPE_CHECKING:
    from crabwrap.core.causes import Cause


@dataclass
class Row:
    number: int  # of the attempt, from 1
    line: Outcome | Resubmit
    decision: Decision | None = None
    cause: Cause | None = None


@dataclass
class Trouble:
    """A node that failed at least once."""

    dag: str
    name: str
    attempts: int = 0
    wasted: float = 0
    state: str = "failed"
    cause: str = ""  # of its latest failure
    error: str = ""
    steps: list[Row] = field(default_factory=list)
    open_time: float | None = None  # the end of a failure that nothing has followed yet

    def add(self, step: Row) -> None:
        self.steps.append(step)
        if len(self.steps) > MOST_STEPS:
            del self.steps[2]


@dataclass
class Tally:
    attempts: int = 0
    failures: int = 0

    @property
    def least_rate(self) -> float:
        """Wilson's lower bound, so that one failure in one attempt does not top the list."""
        n, rate = self.attempts, self.failures / self.attempts
        return (rate + 2 / n - 2 * math.sqrt(rate * (1 - rate) / n + 1 / n**2)) / (1 + 4 / n)


class Summary:
    def __init__(self) -> None:
        self.nodes = self.attempts = self.failed = self.untimed = 0
        self.core_seconds = 0.0
        self.ends: dict[str, Counter[int]] = {result: Counter() for result in RESULTS}
        self.wasted: dict[str, float] = {}
        self.failures: Counter[str] = Counter()
        self.hosts: dict[str, Tally] = {}
        self.sites: dict[str, Tally] = {}
        # By whether memory ran out, and the request and the use as powers of two.
        self.memory: Counter[tuple[bool, float, float]] = Counter()
        self.troubles: list[Trouble] = []
        self._log_chars = 0

    def add(self, entries: Iterable[Entry]) -> None:
        """One source's, with each DAG under the label that the report shows."""
        clean: Counter[tuple[str, str]] = Counter()  # successes before any failure
        troubles: dict[tuple[str, str], Trouble] = {}
        for dag, line, decision in entries:
            node = dag, line.node
            trouble = troubles.get(node)
            if isinstance(line, Resubmit):
                if trouble:
                    trouble.state = "retrying"
                    trouble.add(Row(trouble.attempts, line))
                continue
            cause = decision.cause if decision else cause_of(line)
            self._count(line, cause)
            if cause and not trouble:
                trouble = troubles[node] = Trouble(*node, attempts=clean.pop(node, 0))
            if trouble:
                self._follow(trouble, line, decision, cause)
            else:
                clean[node] += 1
        for trouble in troubles.values():
            self._ended(RESULTS[2], trouble.open_time)
        self.nodes += len(clean) + len(troubles)
        self.troubles += troubles.values()

    def _count(self, outcome: Outcome, cause: Cause | None) -> None:
        cost = core_seconds(outcome)
        self.attempts += 1
        self.core_seconds += cost
        self.untimed += not outcome.time or outcome.time > _LATEST_TIME
        told = (run for run in outcome.reruns if isinstance(run, dict))
        for run, its in zip(earlier_runs(outcome), told):
            self._count_earlier(run)
            if not its.get("short_of"):
                self._tally(run.host, run.site, run.is_wasted)
            cost -= run.core_seconds
        if cause:
            self.failed += 1
            self.failures[cause] += 1
            self.wasted[cause] = self.wasted.get(cause, 0) + cost * _is_wasted(outcome)
        else:
            self._ended(RESULTS[0], outcome.time)
        if not cause or can_blame_host(outcome, cause):
            self._tally(outcome.host, outcome.site, bool(cause))
        if outcome.memory_mb and outcome.memory_used_mb:
            point = _power(outcome.memory_mb), _power(outcome.memory_used_mb)
            self.memory[(cause == "memory", *point)] += 1

    def _count_earlier(self, run: Run) -> None:
        if run.is_wasted:
            why = "requeued" if run.failed else "evicted"
            self.failures[why] += 1
            self.wasted[why] = self.wasted.get(why, 0) + run.core_seconds

    def _tally(self, host: str | None, site: str | None, failed: bool) -> None:
        for places, name in ((self.hosts, host), (self.sites, site)):
            if name:
                place = places.get(name) or places.setdefault(name, Tally())
                place.attempts += 1
                place.failures += failed

    def _ended(self, result: str, time: float | None) -> None:
        if time and time <= _LATEST_TIME:
            self.ends[result][int(time)] += 1

    def _follow(
        self, trouble: Trouble, outcome: Outcome, decision: Decision | None, cause: Cause | None
    ) -> None:
        self._ended(RESULTS[1], trouble.open_time)
        trouble.attempts += 1
        trouble.open_time = outcome.time if cause else None
        trouble.state = _STATE_AFTER.get(decision.action if decision else "", "failed")
        if cause:
            trouble.wasted += core_seconds(outcome) * _is_wasted(outcome)
            trouble.cause, trouble.error = cause, failure_line(outcome.replace(cause=cause))
        else:
            trouble.state = "recovered"
        if outcome.log:
            kept = LOG_CHARS if self._log_chars < _LOG_BUDGET else 200
            outcome = outcome.replace(log=outcome.log[-kept:])
            self._log_chars += len(outcome.log or "")
        trouble.add(Row(trouble.attempts, outcome, decision, cause))

    def worst_first(self) -> Iterator[Trouble]:
        """Each state and cause takes its turn, so that a rare one is not crowded out."""
        turns: Counter[tuple[str, str]] = Counter()
        ranked = []
        for trouble in sorted(self.troubles, key=lambda t: (-t.wasted, -t.attempts)):
            turn = turns[trouble.state, trouble.cause]
            turns[trouble.state, trouble.cause] += 1
            # Past the first few of each kind, nodes that need a person come first.
            ranked.append(((turn >= 20 and trouble.state == "recovered", turn), trouble))
        return (trouble for _, trouble in sorted(ranked, key=lambda pair: pair[0]))


def _is_wasted(outcome: Outcome) -> bool:
    return not outcome.checkpointed


def _power(megabytes: float) -> float:
    return round(math.log2(max(megabytes, 1)) * _STEPS_PER_DOUBLING) / _STEPS_PER_DOUBLING
