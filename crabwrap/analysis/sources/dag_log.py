"""Reads from a wrapped DAG's event log the jobs that its state does not have.

The hooks record an attempt once it has ended, and one job of it. So the state lacks the nodes with
no hooks, the jobs that are under way or were removed with the DAG, and the other jobs of a node of
several. Only the wanted clusters' events are parsed, since a large DAG has millions.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from crabwrap.analysis.sources.entry import Entry, Reading
from crabwrap.analysis.sources.event_fold import Fold
from crabwrap.condor.events import parse_event, raw_events

_JOB = re.compile(rb"\s*[0-9]{3} \(([0-9]+)\.([0-9]+)\.")


def clusters_of_several(log: str) -> set[int]:
    return {int(job[1]) for job in _events(log) if int(job[2])}


def read_clusters(log: str, is_wanted: Callable[[int], bool], reading: Reading) -> Iterator[Entry]:
    fold = Fold(reading)
    for job in _events(log):
        if is_wanted(int(job[1])):
            fold.take(parse_event(job.string))
    return fold.entries()


def _events(log: str) -> Iterator[re.Match[bytes]]:
    return filter(None, map(_JOB.match, raw_events(log) if os.path.isfile(log) else ()))
