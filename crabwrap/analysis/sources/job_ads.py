"""Outcomes from the job ads that `condor_history -json` or `-long` prints, which classad2 reads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import classad2

from crabwrap.analysis.sources.ad_kinds import Command, command_in, note_kinds
from crabwrap.analysis.sources.entry import Entry, Reading
from crabwrap.analysis.sources.jobs import (
    USUAL_SITES,
    is_held_for_a_failure,
    recorded_outcome,
    with_resubmits,
)
from crabwrap.analysis.sources.json_text import objects
from crabwrap.condor.jobads import Ad, job_in
from crabwrap.condor.outcomes import note_lowering
from crabwrap.condor.requests import DISK, MEMORY
from crabwrap.core.causes import speaks_for_node
from crabwrap.core.outcome import Outcome
from crabwrap.core.policy import Policy

_ATTRIBUTE = re.compile(r"([A-Za-z_][\w.]*)\s*=")
_LONGEST_AD = 100_000  # lines


@dataclass(frozen=True)
class _EndedJob:
    dag: str
    dagman: float | None
    submission: tuple[float, int, int]  # when, the cluster, and the proc unless it is a node's
    outcome: Outcome
    command: Command | None  # None if its outcome names its kind, or nothing does


def read_json(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    ads = ((number, Ad.from_json(values)) for number, values in objects(lines, reading))
    return _entries(ads, reading)


def read_long(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    return _entries(_long_ads(lines, reading), reading)


def _from_long(lines: list[str]) -> Any:
    text = "\n".join([*lines, ""]).replace("\0", "\ufffd")
    try:
        return classad2.parseOne(text, classad2.ParserType.Old)
    except (classad2.ClassAdException, ValueError):
        return classad2.ClassAd()


def _long_ads(lines: Iterator[str], reading: Reading) -> Iterator[tuple[int, Ad]]:
    numbers: dict[str, int] = {}
    texts: list[str] = []
    for number, line in enumerate(chain(lines, [""]), 1):
        line = line.strip().lstrip("\ufeff")
        # A history file itself has *** between its ads, and condor_q a -- banner.
        if line and not line.startswith(("***", "--", "#")):
            named = _ATTRIBUTE.match(line)
            if not named or len(texts) > _LONGEST_AD:
                raise reading.error(number, "expected Name = value. Mend the line, or remove it.")
            if named[1].lower() == "clusterid" and "clusterid" in numbers:
                raise reading.error(number, "two jobs run together. Put a blank line between ads.")
            numbers.setdefault(named[1].lower(), number)
            texts.append(line)
        elif texts:
            ad = _from_long(texts)
            if len(ad) < len(numbers):  # classad2 stops, in silence, at a bad value
                bad = next(number for name, number in numbers.items() if name not in ad)
                raise reading.error(bad, "the value is no ClassAd expression. Mend or remove it.")
            yield min(numbers.values()), Ad(ad)
            numbers, texts = {}, []


def _entries(ads: Iterable[tuple[int, Ad]], reading: Reading) -> Iterator[Entry]:
    jobs = []
    for number, ad in ads:
        for needed in ("ClusterId", "ProcId", "JobStatus"):
            if ad.whole(needed) is None:
                raise reading.error(
                    number,
                    f"this ad has no number as {needed}. Give whole ads, without -attributes.",
                )
        job = _ended(ad, reading.policy)
        if job:
            jobs.append(job)
    # condor_history prints the newest first.
    jobs.sort(key=lambda job: (job.dag, job.submission, job.outcome.time or 0))
    note_kinds([(job.dag, job.outcome, job.command) for job in jobs if job.command])
    several = len({job.dag for job in jobs}) > 1
    nodes = [list(group) for _, group in groupby(jobs, lambda job: (job.dag, job.submission))]
    reading.others.several.update(
        (own[0].submission[1], [job.outcome for job in own]) for own in nodes if len(own) > 1
    )
    return with_resubmits(
        (own[0].dag if several else "", own[0].dagman, _of_node([j.outcome for j in own]))
        for own in nodes
    )


def _of_node(jobs: list[Outcome]) -> Outcome:
    """No policy lowers the request of a node of several jobs."""
    outcome = speaks_for_node(jobs)
    return outcome.replace(pinned=True) if len(jobs) > 1 and outcome.own_memory_mb else outcome


def _ended(ad: Ad, policy: Policy) -> _EndedJob | None:
    job = job_in(ad, policy, USUAL_SITES)
    is_dagman = (ad.text("Cmd") or "").endswith("condor_dagman")
    is_watcher = ad.whole("CrabwrapWatches") is not None
    if is_dagman or is_watcher or not (job.is_over or is_held_for_a_failure(job)):
        return None
    dagman = ad.whole("DAGManJobId")
    dag = (ad.text("DAGManNodesLog") or "").replace("/./", "/").removesuffix(".nodes.log")
    submission = (job.submitted or 0, job.cluster, -1 if job.node else job.proc)
    dag = dag or (f"DAGMan {dagman}" if dagman else "")
    command = None if job.notes else command_in(ad, job.node or "")
    outcome = recorded_outcome(job, policy)
    for request in (MEMORY, DISK):  # what a wrapped job asked for, where we could lower that
        if own := ad.amount(f"CrabwrapOwn{request.attribute}"):
            setattr(outcome, f"own_{request.resource}_mb", round(own * request.unit, 3))
            outcome.lowerable = [*outcome.lowerable, request.resource]
    note_lowering(job, outcome, outcome.lowerable)
    return _EndedJob(dag, dagman, submission, outcome, command)
