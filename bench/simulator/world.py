"""A scenario's parts: a DAG's programs, a pool's hosts, and what goes wrong. Times are seconds."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

MINUTE, HOUR, FOREVER = 60, 3600, float("inf")


@dataclass
class Program:
    """Sibling nodes. A share is of the nodes, at random; a range names them by number."""

    name: str = "fit"
    nodes: int = 200
    seconds: float = HOUR
    spread: float = 0.3  # the sigma of a log-normal
    request_mb: int = 2000
    needs_mb: int = 1000
    needs_spread: float = 0  # the sigma of a log-normal, cut off at the request
    hungry: float | range = 0  # these need `hungry_mb`
    hungry_mb: int = 3000
    leaky: float | range = 0  # these grow by their request in each quarter of their time
    broken: float | range = 0
    bug: str = "IndexError: list index out of range"
    flaky: float = 0  # the chance that any run fails
    fails_once: float | range = 0
    flake: str = "Segmentation fault"
    fails_after: float | None = None  # seconds; or anywhere in the run
    hosts: Sequence[int] | None = None  # the only ones that it matches
    after: str | None = None  # each node waits for one of that program's
    after_all: str | None = None  # for every one


@dataclass
class Hosts:
    count: int = 10
    slots: int = 4
    memory_mb: int = 32768
    sites: int = 2
    lifetime: float = FOREVER  # a glidein then retires, and one with a new name comes


@dataclass
class Fault:
    """A black hole, a bad site, or with neither an outage."""

    start: float = 0
    end: float = FOREVER
    hosts: Sequence[int] | None = None
    site: int | None = None
    program: str | None = None
    error: str = "error while loading shared libraries: libfit.so"
    strikes: str = "start"  # of a run; or its "end"; or "always", which also kills running jobs
    takes: float = 2
    chance: float = 1


@dataclass
class Scenario:
    programs: Sequence[Program] = field(default_factory=lambda: [Program()])
    pool: Sequence[Hosts] = field(default_factory=lambda: [Hosts()])
    faults: Sequence[Fault] = ()
    evicted_after: float = FOREVER  # on average
    max_jobs: int = 10**9
    max_idle: int = 1000
    cycle: float = 60  # of the negotiator, which is also how often periodic expressions are tested
    scan: float = 5  # DAGMan looks at its log, and submits up to 100 jobs, this often
    hook: float = 0.06  # CPU seconds, on two cores
    start_up: float = 2  # from a match to the job's start
    claim_life: float = 1200  # CLAIM_WORKLIFE: an older claim takes no new job
    collector_knows: bool = True
    kills: bool = False  # a job that is over its memory, in place of holding it
    uneven: float = 0  # the sigma of a log-normal, by which hosts are slower or faster


@dataclass
class Ending:
    seconds: float
    how: str  # done, error, memory, killed or evicted
    error: str = ""
    used_mb: float = 0


@dataclass
class Task:
    """A node's work. Its n-th run has the same luck, however the DAG is run."""

    name: str
    program: Program
    number: int
    seed: int

    def __post_init__(self) -> None:
        luck, program = random.Random(f"{self.seed} {self.name}"), self.program
        self.seconds = program.seconds * luck.lognormvariate(0, program.spread)
        self.is_hungry, self.is_leaky, self.is_broken, self.fails_once = (
            self.number in which if isinstance(which, range) else luck.random() < which
            for which in (program.hungry, program.leaky, program.broken, program.fails_once)
        )
        self.bug_at = luck.random()
        self.needs_mb = program.needs_mb
        if program.needs_spread:
            factor = luck.lognormvariate(0, program.needs_spread)
            self.needs_mb = min(self.needs_mb * factor, program.request_mb)
        self.runs = 0
        self.has_failed = False

    def run(self, world: Scenario, now: float, host: int, site: int, memory_mb: float) -> Ending:
        self.runs += 1
        luck, program = random.Random(f"{self.seed} {self.name} {self.runs}"), self.program
        flake, flake_at, fault_luck = luck.random(), luck.random(), luck.random()
        needs = program.hungry_mb if self.is_hungry else self.needs_mb
        pace = _pace(self.seed, host, world.uneven)
        whole = self.seconds * pace

        def at(share: float) -> float:
            return whole * share if program.fails_after is None else program.fails_after * pace

        ends = [Ending(luck.expovariate(1) * world.evicted_after, "evicted")]
        if self.is_leaky:
            seconds = whole * memory_mb / program.request_mb / 4
            ends.append(Ending(seconds, "memory", used_mb=memory_mb * 1.02))
        else:
            ends.append(Ending(whole, "done", used_mb=needs))
            if needs > memory_mb:
                how = "killed" if world.kills else "memory"
                ends.append(Ending(min(at(0.3), whole * 0.99), how, used_mb=needs))
        if self.is_broken:
            ends.append(Ending(min(at(self.bug_at), whole * 0.999), "error", program.bug))
        flaked = Ending(min(at(flake_at), whole * 0.999), "error", program.flake)
        if flake < program.flaky or (self.fails_once and not self.has_failed):
            ends.append(flaked)
        for fault in world.faults:
            is_here = (fault.hosts is None or host in fault.hosts) and fault.site in (None, site)
            if is_here and fault.program in (None, program.name) and fault_luck < fault.chance:
                ends += _struck(fault, now, whole, pace)
        first = min(ends, key=lambda ending: ending.seconds)
        self.has_failed = self.has_failed or first is flaked
        return first


@cache
def _pace(seed: int, host: int, uneven: float) -> float:
    return random.Random(f"{seed} host {host}").lognormvariate(0, uneven)


def _struck(fault: Fault, now: float, whole: float, pace: float) -> list[Ending]:
    """`whole` is how long the run would take."""
    takes = whole * 0.999 if fault.strikes == "end" else fault.takes * pace
    if fault.start <= now + (takes if fault.strikes == "end" else 0) < fault.end:
        return [Ending(min(takes, whole * 0.999), "error", fault.error)]
    if fault.strikes == "always" and now < fault.start:
        return [Ending(fault.start - now, "error", fault.error)]
    return []
