"""The two ways to run a DAG other than plain: with well-tuned HTCondor settings, and wrapped."""

from __future__ import annotations

import math

from bench.simulator.engine import Host, Job, Simulation, Way
from bench.simulator.world import FOREVER, Ending, Task
from crabwrap import Outcome, load_policy
from crabwrap.core.causes import NO_MACHINE, NO_MACHINE_S, SET_ASIDE
from crabwrap.core.decision import DEFER
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.core.learn.observation import Peer, Surroundings, wants_matches
from crabwrap.core.lowering import is_retried, still_lowerable
from crabwrap.core.node import Node, Pending
from crabwrap.core.placement import to_avoid
from crabwrap.core.pool import Machine, Matches

DEFAULT = load_policy("default")
EPOCH = 1_800_000_000


class Tuned(Way):
    """`max_retries`, off the last two hosts, and `periodic_release` with twice the memory used."""

    def stays_in_queue(self, job: Job, ending: Ending) -> bool:
        key = job.task.name, ending.how
        tries = self.tries[key] = self.tries.get(key, 0) + 1
        if ending.how == "memory":
            job.memory_mb = 2 * ending.used_mb
        elif ending.how in ("error", "killed"):
            job.avoids = lambda host: host.name in job.past[-2:]
        return tries <= {"done": 0, "memory": 4, "evicted": FOREVER}.get(ending.how, self.retries)

    def ended(self, job: Job) -> None:
        if job.ending.how == "done":
            self.pool.finish(job.task)


class Wrapped(Way):
    """PRE and POST, by the same calls to the core as the hooks make."""

    def __init__(self, retries: int | None, policy=DEFAULT) -> None:
        self.own_retries, self.policy, self.known = retries, policy, Knowledge.blank()
        self.nodes: dict[str, Node] = {}
        self.steps: dict[str, int] = {}
        self.cpu_free = 0.0
        self.ever_barred: set[str] = set()

    def attach(self, pool: Simulation) -> None:
        self.pool = pool
        self.poll = self.policy.poll_for(sum(program.nodes for program in pool.world.programs))

    @property
    def now(self) -> float:
        return EPOCH + self.pool.now

    def _hook(self, action, *arguments) -> None:
        self.cpu_free = max(self.cpu_free, self.pool.now) + self.pool.world.hook / 2
        self.pool.at(self.cpu_free + self.pool.world.hook / 2, action, *arguments)

    def ready(self, task: Task) -> None:
        self._hook(self._pre, task)

    def _pre(self, task: Task) -> None:
        node, now = self.nodes.get(task.name) or Node(name=task.name), self.now
        node = node.caught_up(self.policy, 0, 0, now)
        answer, turn = node.before_job(self.policy, 0, now, False), "go"
        until = node.held_until(door.waits(self.known)) if node.entries and not answer else None
        if until is not None:
            turn = (
                "wait"
                if now < until
                else door.turn(self.known, self.policy, node, now, self._around())
            )
        if turn == "trial" and self._grant_trial(task):
            turn = "wait"
        if turn == "wait" or (answer and answer.exit_code == DEFER):
            self.pool.at(self.pool.now + self.poll, self._pre, task)
        elif turn == "fail":
            self.nodes[task.name] = node.given_up()
            self.pool.progress()
        elif not answer:
            self._prepare(task, node, turn == "trial")

    def _prepare(self, task: Task, node: Node, is_trial: bool) -> None:
        history = node.history
        job = Job(task, history.requests.get("memory", task.program.request_mb), int(node.is_scout))
        job.is_trial, changes = is_trial, history.changes
        if changes.avoid_hosts or changes.avoid_sites:
            barred = {
                n
                for bars in self.known.barred.values()
                for n, bar in bars.items()
                if bar.keeps_out(task.program.name)
            }
            avoid = to_avoid(history, self._matches(task), barred, door.pool_seen(self.known))
            job.avoids = (lambda host: avoid.covers(host.name, host.site)) if avoid else None
            self.steps[task.name] = avoid.step_s(self.policy.pool.patience)
        pending = Pending(time=self.now, asked={"memory": task.program.request_mb})
        if is_retried(self.policy, task.name, self.own_retries):
            pending.lowerable = still_lowerable(self.policy, history, pending.asked)
        self.nodes[task.name] = node.prepared(pending)
        self.pool.ready.append(job)
        self.pool.wake()

    def _grant_trial(self, task: Task) -> bool:
        """To a job that is idle, if there is one."""
        pause = self.known.pauses[task.program.name]
        idle = [
            j for _, _, j in self.pool.idle if j.task.program is task.program and not j.is_trial
        ]
        if idle and door.holds_all(pause):
            self.pool.chance.choice(idle).is_trial = True
            return True
        return False

    def _size(self, job: Job) -> None:
        program, node = job.task.program, self.nodes[job.task.name]
        is_lowerable = bool(node.pending.lowerable)
        job.memory_mb = door.request_of(
            self.known, node.history, program.name, program.request_mb, None, is_lowerable
        )

    def submitting(self, job: Job) -> None:
        self._size(job)
        if self.nodes[job.task.name].has_unproven_request:
            self.pool.at(self.pool.now + NO_MACHINE_S, self._if_still_idle, job)
        step = self.steps.get(job.task.name, 1)
        job.avoids_until = math.ceil((self.pool.now + self.policy.pool.patience) / step) * step

    def _if_still_idle(self, job: Job) -> None:
        if not job.past and any(job is other for _, _, other in self.pool.idle):
            job.remove_reason = NO_MACHINE
            self.pool.remove([job])

    def is_closed(self, job: Job, host: Host) -> bool:
        work = job.task.program.name
        return door.is_closed(
            self.known, self.policy, work, host.name, host.site, self.now, job.is_trial
        )

    def periodic(self) -> None:
        long_ago = self.now - door.set_aside_after(self.policy)
        works = [
            w for w, p in self.known.pauses.items() if door.holds_all(p) and p.since < long_ago
        ]
        jobs = (
            [
                j
                for _, _, j in self.pool.idle
                if j.task.program.name in works and not (j.is_trial or j.past)
            ]
            if works
            else []
        )
        for job in jobs:
            job.remove_reason = SET_ASIDE
        if jobs:
            self.pool.remove(jobs)

    def ended(self, job: Job) -> None:
        self._hook(self._post, job)

    def _post(self, job: Job) -> None:
        task, known, outcome = job.task, self.known, self._outcome(job)
        node, sizes = self.nodes[task.name], repr(known.sizes)
        node.pending.complete(outcome)
        if job in self.pool.started:
            self.pool.started.remove(job)
        around = (
            self._around()
            if door.wants_peers(known, self.policy, node, outcome)
            else Surroundings()
        )
        if wants_matches(self.policy, outcome):
            around.matches, around.has_asked = self._matches(task), True
        node = self.nodes[task.name] = door.settle(
            known, self.policy, node, outcome, self.now, around=around
        )
        if repr(known.sizes) != sizes:
            for _, _, other in self.pool.idle:
                self._size(other)
        self._take_stock()
        self.pool.progress()
        if node.state == "succeeded":
            self.pool.finish(task)
        elif node.state != "failed":
            self.ready(task)

    def _outcome(self, job: Job) -> Outcome:
        ending, host = job.ending, job.host
        outcome = Outcome(node=job.task.name, work=job.task.program.name, memory_mb=job.memory_mb)
        outcome.own_retries, outcome.time = self.own_retries, int(self.now)
        if job.remove_reason:
            return outcome.replace(remove_reason=job.remove_reason)
        began, ended = int(EPOCH + job.started), int(EPOCH + job.started + ending.seconds)
        outcome.host, outcome.site, outcome.memory_used_mb = host.name, host.site, ending.used_mb
        outcome.time, outcome.wall_s = ended, ended - began
        if ending.how == "killed":  # between two samples of its use
            return outcome.replace(signal=9, memory_used_mb=job.memory_mb / 2)
        if ending.how == "memory":
            return outcome.replace(
                hold_code=34, hold_subcode=102, hold_reason="Over its memory limit"
            )
        return outcome.replace(exit_code=int(ending.how == "error"), log=ending.error or None)

    def _around(self) -> Surroundings:
        now, started = self.pool.now, self.pool.started
        peers = [
            Peer(
                host=job.host.name,
                site=job.host.site,
                work=job.task.program.name,
                started=int(EPOCH + job.started),
                wall_s=int(job.ending.seconds if job.ending else now - job.started),
                failed=job.ending and job.ending.how != "done",
            )
            for job in started
            if job.host
            and job.started <= now
            and not (job.ending and job.ending.how in ("memory", "evicted"))
        ]
        is_cut = len(started) == started.maxlen
        return Surroundings(peers=peers, since=EPOCH + started[0].started if is_cut else 0)

    def _matches(self, task: Task) -> Matches | None:
        machines = [
            Machine(host=host.name, site=host.site, memory_mb=host.kind.memory_mb, disk_mb=1e6)
            for host in self.pool.hosts
            if self.pool.could_match(task, host)
        ]
        return (
            Matches(machines=machines, count=len(machines))
            if self.pool.world.collector_knows
            else None
        )

    def _take_stock(self) -> None:
        for bars in self.known.barred.values():
            self.ever_barred.update(bars)
        self.pool.tally.waited_out |= any(not p.is_local for p in self.known.pauses.values())


def simulate(world, way: Way, seed: int):
    pool = Simulation(world, way, seed)
    tally = pool.run()
    local = [fault for fault in world.faults if fault.hosts or fault.site is not None]
    sound = [
        host
        for host in pool.every_host
        if not any(host.number in (f.hosts or ()) or host.site_number == f.site for f in local)
    ]
    barred = getattr(way, "ever_barred", ())
    tally.hosts, tally.wronged = (
        len(sound),
        sum(h.name in barred or h.site in barred for h in sound),
    )
    return tally
