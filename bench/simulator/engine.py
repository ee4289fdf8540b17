"""DAGMan, the schedd and the negotiator. What happens between a node's jobs is up to a `Way`."""

from __future__ import annotations

import heapq
import random
from bisect import insort
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from bench.simulator.world import FOREVER, Ending, Hosts, Scenario, Task

GIVE_UP_S = 365 * 86400


@dataclass(eq=False)
class Host:
    number: int
    site_number: int
    kind: Hosts
    name: str
    retires: float

    def __post_init__(self) -> None:
        self.site = f"site{self.site_number}"
        self.slots, self.memory_mb = self.kind.slots, self.kind.memory_mb  # that are free


@dataclass(eq=False)
class Job:
    task: Task
    memory_mb: float
    priority: int = 0
    avoids: Callable[[Host], bool] | None = None
    avoids_until: float = FOREVER
    is_trial: bool = False
    submitted: float = 0
    started: float = 0
    host: Host | None = None
    ending: Ending | None = None
    remove_reason: str | None = None
    past: list[str] = field(default_factory=list)  # the hosts of its runs


@dataclass
class Claim:
    memory_mb: float
    since: float


@dataclass
class Tally:
    finished: int = 0
    seconds: float = 0  # until the last thing happened; held and unmatchable jobs are then left
    last_finish: float = 0
    never_ends: bool = False  # DAGMan is left waiting for such a job
    wasted_runs: int = 0  # that did not finish their node
    wasted_hours: float = 0  # of those runs
    gb_hours: float = 0  # asked for, by every run
    hosts: int = 0  # sound ones
    wronged: int = 0  # of those, how many were ever in quarantine
    waited_out: bool = False  # a whole kind was paused


class Way:
    """Plain DAGMan with RETRY. A held job stays held."""

    def __init__(self, retries: int) -> None:
        self.retries, self.tries = retries, {}

    def attach(self, pool: Simulation) -> None:
        self.pool = pool

    def ready(self, task: Task) -> None:
        self.pool.ready.append(Job(task, task.program.request_mb))

    def submitting(self, job: Job) -> None:
        pass

    def is_closed(self, job: Job, host: Host) -> bool:
        return False

    def periodic(self) -> None:
        pass

    def stays_in_queue(self, job: Job, ending: Ending) -> bool:
        """Whether HTCondor runs the same job again."""
        return ending.how == "evicted"

    def ended(self, job: Job) -> None:
        """DAGMan has read of the job's end."""
        task, tries = job.task, self.tries.get(job.task.name, 0)
        if job.ending.how == "done":
            self.pool.finish(task)
        elif job.ending.how == "memory":
            self.pool.in_queue += 1  # it stays there, and counts against -maxjobs
        elif tries < self.retries:
            self.tries[task.name] = tries + 1
            self.ready(task)


class Simulation:
    def __init__(self, world: Scenario, way: Way, seed: int) -> None:
        self.world, self.way, self.tally = world, way, Tally()
        self.chance, self.order, self.now = random.Random(seed), count(), 0.0
        self.events: list = []
        self.timers: set[str] = set()
        self.ready: deque[Job] = deque()  # a retry goes behind the nodes that are ready already
        self.idle: list[tuple[int, int, Job]] = []  # by priority, then age
        self.unread: list[Job] = []
        self.started: deque[Job] = deque(maxlen=600)  # about as many as the log's tail shows
        self.in_queue = 0
        self.hosts: list[Host] = []
        self.every_host: list[Host] = []
        for kind in world.pool:
            for _ in range(kind.count):
                number = len(self.hosts)
                self.hosts.append(self._new_host(number, kind, self.chance.uniform(0.3, 1)))
        self.children: dict[str, list[Task]] = {}
        self.parents_left: dict[str, int] = {}
        tasks = {
            p.name: [Task(f"{p.name}_{n}", p, n, seed) for n in range(p.nodes)]
            for p in world.programs
        }
        way.attach(self)
        for program in world.programs:
            for task in tasks[program.name]:
                one = tasks.get(program.after, ())
                parents = [one[task.number % len(one)]] if one else tasks.get(program.after_all, ())
                self.parents_left[task.name] = len(parents)
                for parent in parents:
                    self.children.setdefault(parent.name, []).append(task)
                if not parents:
                    way.ready(task)
        self.wake()

    def _new_host(self, number: int, kind: Hosts, share_left: float = 1) -> Host:
        name = f"wn{len(self.every_host)}.example.org"
        host = Host(number, number % kind.sites, kind, name, self.now + kind.lifetime * share_left)
        self.every_host.append(host)
        return host

    def at(self, when: float, action: Callable, *arguments: object) -> None:
        heapq.heappush(self.events, (when, next(self.order), action, arguments))

    def _each(self, interval: float, action: Callable, phase: float = 0) -> None:
        if action.__name__ not in self.timers:
            self.timers.add(action.__name__)
            self.at(((self.now - phase) // interval + 1) * interval + phase + 1e-6, action)

    def wake(self) -> None:
        self._each(self.world.scan, self._scan)

    def run(self) -> Tally:
        while self.events and self.now < GIVE_UP_S:
            self.now, _, action, arguments = heapq.heappop(self.events)
            self.timers.discard(action.__name__)
            action(*arguments)
        self.tally.never_ends = self.in_queue > 0
        return self.tally

    def progress(self) -> None:
        self.tally.seconds = self.now

    def finish(self, task: Task) -> None:
        self.tally.finished += 1
        self.tally.last_finish = self.now
        for child in self.children.get(task.name, ()):
            self.parents_left[child.name] -= 1
            if not self.parents_left[child.name]:
                self.way.ready(child)

    # DAGMan

    def _scan(self) -> None:
        """It submits first, and then reads its log."""
        for _ in range(100):
            is_full = self.in_queue >= self.world.max_jobs or len(self.idle) >= self.world.max_idle
            if is_full or not self.ready:
                break
            job = self.ready.popleft()
            job.submitted = self.now
            self.in_queue += 1
            self.way.submitting(job)
            self._make_idle(job)
        else:
            self.wake()
        unread, self.unread = self.unread, []
        for job in unread:
            self.in_queue -= 1
            self.progress()
            self.way.ended(job)
            self.wake()

    # The schedd and the negotiator

    def _make_idle(self, job: Job) -> None:
        insort(self.idle, (-job.priority, next(self.order), job))
        self.want_matches()

    def want_matches(self) -> None:
        self._each(self.world.cycle, self._negotiate, self.world.scan * 1.5)

    def remove(self, jobs: list[Job]) -> None:
        self.idle = [entry for entry in self.idle if entry[2] not in jobs]
        self.unread += jobs
        self.wake()

    def could_match(self, task: Task, host: Host) -> bool:
        return task.program.hosts is None or host.number in task.program.hosts

    def _matches(self, job: Job, host: Host) -> bool:
        if not self.could_match(job.task, host):
            return False
        if job.avoids and self.now < job.avoids_until and job.avoids(host):
            return False
        return not self.way.is_closed(job, host)

    def _negotiate(self) -> None:
        self.way.periodic()
        for n, host in enumerate(self.hosts):
            if host.retires <= self.now:
                self.hosts[n] = self._new_host(n, host.kind)
        free = [host for host in self.hosts if host.slots]
        self.chance.shuffle(free)  # it fills one host before the next
        left, refused = [], set()
        for n, entry in enumerate(self.idle):
            if not free:
                left += self.idle[n:]
                break
            job = entry[2]
            alike = (job.task.program.name, job.memory_mb, job.avoids, job.is_trial)
            host = None if alike in refused else self._first_fit(job, free)
            if host:
                host.slots -= 1
                host.memory_mb -= job.memory_mb
                self._start(job, host, Claim(job.memory_mb, self.now))
                free = [host for host in free if host.slots]
            else:
                refused.add(alike)
                left.append(entry)
        self.idle = left
        if any(self._may_ever_run(job) for _, _, job in left):
            self.want_matches()
        if self.ready:
            self.wake()

    def _first_fit(self, job: Job, free: list[Host]) -> Host | None:
        fits = (host for host in free if host.memory_mb >= job.memory_mb)
        return next((host for host in fits if self._matches(job, host)), None)

    def _may_ever_run(self, job: Job) -> bool:
        return any(
            host.kind.memory_mb >= job.memory_mb
            and self.could_match(job.task, host)
            and not (job.avoids and job.avoids_until == FOREVER and job.avoids(host))
            for host in self.hosts
        )

    def _start(self, job: Job, host: Host, claim: Claim) -> None:
        job.host, job.started, job.ending = host, self.now + self.world.start_up, None
        job.past.append(host.name)
        ending = job.task.run(self.world, job.started, host.number, host.site_number, job.memory_mb)
        if job in self.started:
            self.started.remove(job)
        self.started.append(job)
        self.at(job.started + ending.seconds, self._end, job, ending, claim)

    def _end(self, job: Job, ending: Ending, claim: Claim) -> None:
        host, job.ending = job.host, ending
        self.progress()
        self.tally.gb_hours += job.memory_mb / 1024 * ending.seconds / 3600
        if ending.how != "done":
            self.tally.wasted_runs += 1
            self.tally.wasted_hours += ending.seconds / 3600
        # The claim is reused at once, if a job that fits it is idle.
        is_kept = ending.how in ("done", "error") and host.retires > self.now
        is_kept = is_kept and self.now < claim.since + self.world.claim_life
        for n, (_, _, other) in enumerate(self.idle if is_kept else ()):
            if other.memory_mb <= claim.memory_mb and self._matches(other, host):
                del self.idle[n]
                self._start(other, host, claim)
                break
        else:
            host.slots += 1
            host.memory_mb += claim.memory_mb
        if self.way.stays_in_queue(job, ending):
            self._make_idle(job)
        elif ending.how == "memory":  # a periodic expression has to notice the hold
            self.at(self.now + self.chance.uniform(0, self.world.cycle), self._leave, job)
        else:
            self.unread.append(job)
        self.wake()

    def _leave(self, job: Job) -> None:
        self.unread.append(job)
        self.wake()
