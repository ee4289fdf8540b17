"""Outcomes from an HTCondor event log, which htcondor2 reads."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from crabwrap.analysis.sources.entry import EVENT_START, Entry, Reading
from crabwrap.analysis.sources.event_fold import Fold

# Reading a file needs no configuration, and htcondor2 complains where it finds none.
_config = os.environ.get("CONDOR_CONFIG")
os.environ["CONDOR_CONFIG"] = _config or "ONLY_ENV"
import htcondor2  # noqa: E402

if _config is None:
    del os.environ["CONDOR_CONFIG"]

MOST_DAMAGED = 10  # htcondor2 waits a second at each, in case it is still being written
_LONGEST_EVENT = 10_000  # lines
_BATCH = 1000


def read_text(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    """htcondor2 gets a copy of the whole events: it would stop, in silence, at anything else."""
    fold, damage = Fold(reading), _Damage(reading)
    events = _whole_events(lines, damage)
    with tempfile.TemporaryDirectory(prefix="crabwrap-") as folder:
        batch = list(islice(events, _BATCH))
        while batch:
            done = 0
            try:
                for event in _parsed([text for _, text in batch], f"{folder}/log"):
                    # The text too, because htcondor2 drops an evicted job's usage.
                    fold.take(event, batch[done][1])
                    done += 1
            except (htcondor2.HTCondorException, ValueError):
                pass
            if done < len(batch):
                damage.note(batch[done][0])
            batch = batch[done + 1 :] or list(islice(events, _BATCH))
    return fold.entries()


def read_structured(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    """A log in XML or JSON."""
    fold, count = Fold(reading), 0
    with tempfile.TemporaryDirectory(prefix="crabwrap-") as folder:
        try:
            for event in _parsed(_closed(lines), f"{folder}/log"):
                fold.take(event, str(event))
                count += 1
        except (htcondor2.HTCondorException, ValueError):
            reading.warn(f"{reading.label}: event {count + 1} cannot be read, so it ends there.")
    return fold.entries()


def _closed(lines: Iterator[str]) -> Iterator[str]:
    """Up to the end of the last whole event: htcondor2 would make do with half of one."""
    event: list[str] = []
    for line in lines:
        event.append(line)
        if line.rstrip().endswith(("</c>", "}")) and not line[0].isspace():
            yield from event
            event = []


def _parsed(texts: Iterator[str] | list[str], path: str) -> Iterator[Any]:
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(texts)
    with htcondor2.JobEventLog(path) as log:
        yield from log.events(stop_after=0)


class _Damage:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._count = reading, 0

    def note(self, line: int) -> None:
        self._count += 1
        if self._count > MOST_DAMAGED:
            raise self._reading.error(
                line,
                f"more than {MOST_DAMAGED} events are damaged. Give the log as it was written.",
            )
        self._reading.warn(str(self._reading.error(line, "no whole event, so it is left out.")))


def _whole_events(lines: Iterator[str], damage: _Damage) -> Iterator[tuple[int, str]]:
    """With the line on which each starts. An unfinished last one is still being written."""
    start = 0
    event: list[str] = []
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff\0").rstrip()
        if EVENT_START.match(line):
            if event:
                damage.note(start)
            start, event = number, [line]
        elif line == "..." and event:
            if EVENT_START.match(event[0]) and len(event) < _LONGEST_EVENT:
                yield start, "\n".join([*event, "...\n"]).replace("\0", "\ufffd")
            else:
                damage.note(start)
            event = []
        elif line and line != "..." and len(event) < _LONGEST_EVENT:
            start = start if event else number
            event.append(line)
