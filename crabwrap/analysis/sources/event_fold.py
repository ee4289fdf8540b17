"""Follows each job through an event log, and tells what became of each attempt.

A job that HTCondor ran again in the queue, after a hold or under `max_retries`, gives an outcome
for each failed run: those are the retries of people who have no crabwrap.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from crabwrap.analysis.sources.entry import Entry, Reading
from crabwrap.analysis.sources.jobs import (
    is_held_for_a_failure,
    recorded_outcome,
    with_resubmits,
)
from crabwrap.condor.events import Event
from crabwrap.condor.job import EXECUTE, IMAGE_SIZE, POST_ENDED, RELEASED, SUBMIT, TRANSFER, Job
from crabwrap.core.causes import cause_of, speaks_for_node
from crabwrap.core.outcome import Outcome

_NOOP = 0  # the cluster of every node that has no job


@dataclass
class _Followed:
    run: Job
    ends: list[tuple[int, Outcome]] = field(default_factory=list)  # with their events' numbers
    last_event: int = 0


@dataclass
class _Cluster:
    jobs: dict[int, _Followed] = field(default_factory=dict)
    post_code: int | None = None
    schedd: str = ""  # its address


class Fold:
    def __init__(self, reading: Reading) -> None:
        self._policy, self._others = reading.policy, reading.others
        self._open: dict[int, _Cluster] = {}
        self._done: list[tuple[int, Outcome]] = []
        self._count = 0

    def take(self, event: Event | None) -> None:
        if not event or event.cluster <= _NOOP or event.proc < 0:
            return
        self._count += 1
        cluster = self._open.setdefault(event.cluster, _Cluster())
        if event.kind == POST_ENDED:
            code, signal = event.termination
            cluster.post_code = -signal if signal else code
            self._close(event.cluster, event.node)
            return
        if event.kind == SUBMIT and event.proc in cluster.jobs:
            self._close(event.cluster)  # the log of another schedd, or of a new one, follows
            cluster = self._open[event.cluster] = _Cluster()
        if event.kind == SUBMIT:
            cluster.schedd = event.title.partition("<")[2]
        elif event.kind == EXECUTE and _is_at(cluster.schedd, event):
            self._others.in_schedd.add(event.cluster)
        if event.proc not in cluster.jobs:
            cluster.jobs[event.proc] = _Followed(Job(cluster=event.cluster, proc=event.proc))
        job = cluster.jobs[event.proc]
        if not job.run.is_over:
            self._advance(job, event)

    def _advance(self, job: _Followed, event: Event) -> None:
        run = job.run
        requeued = (
            run.status == "idle"
            and event.kind in (EXECUTE, TRANSFER)
            and (run.exit_code or run.signal)
        )
        released = event.kind == RELEASED and is_held_for_a_failure(run)
        if (requeued or released) and not run.notes:
            job.ends.append((job.last_event, self._outcome(job)))
            run = job.run = Job(cluster=run.cluster, proc=run.proc, node=run.node)
        if event.kind not in (IMAGE_SIZE, TRANSFER):
            job.last_event = self._count
        run.take(event)

    def _outcome(self, job: _Followed) -> Outcome:
        run = job.run
        outcome = recorded_outcome(run, self._policy)
        outcome.time = outcome.time or run.stopped
        return outcome

    def _close(self, number: int, node: str | None = None) -> None:
        cluster = self._open.pop(number)
        jobs = list(cluster.jobs.values())
        over = [job for job in jobs if _has_ended(job.run)]
        for job in over:
            job.ends.append((job.last_event, self._outcome(job)))
        node = node or next((job.run.node for job in jobs if job.run.node), None)
        if len(over) < len(jobs):
            self._others.unfinished += [job.run for job in jobs if not _has_ended(job.run)]
        if not node:
            self._done += [end for job in jobs for end in job.ends]
            return
        ends = jobs[0].ends if len(jobs) == 1 else _as_one(over, len(over) == len(jobs))
        if len(jobs) > 1 and ends:
            self._others.several[number] = [outcome for job in jobs for _, outcome in job.ends]
        elif len(jobs) > 1:
            self._others.unfinished += [job.run for job in over]
        for _, outcome in ends:
            outcome.node = node
        # In a wrapped DAG the POST is ours, and its code is a decision and no evidence.
        if ends and over and cluster.post_code is not None and not jobs[0].run.notes:
            ends[-1][1].post_code = cluster.post_code
        self._done += ends

    def entries(self) -> Iterator[Entry]:
        for number in list(self._open):
            self._close(number)
        self._done.sort(key=lambda end: end[0])
        return with_resubmits(("", None, outcome) for _, outcome in self._done)


def _is_at(schedd: str, execute: Event) -> bool:
    has_slot = any("SlotName" in line for line in execute.lines)
    return bool(schedd) and execute.title.endswith(schedd) and not has_slot


def _has_ended(job: Job) -> bool:
    return job.is_over or is_held_for_a_failure(job)


def _as_one(over: list[_Followed], complete: bool) -> list[tuple[int, Outcome]]:
    """A node of several jobs has not succeeded until they all have."""
    ends = sorted((job.ends[-1] for job in over), key=lambda end: end[0])
    if not ends:
        return []
    outcome = speaks_for_node([outcome for _, outcome in ends])
    return [(ends[-1][0], outcome)] if complete or cause_of(outcome) else []
