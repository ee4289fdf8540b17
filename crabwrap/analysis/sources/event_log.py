"""Outcomes from an HTCondor event log."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator

from crabwrap.analysis.sources.entry import EVENT_START, Entry, Reading
from crabwrap.analysis.sources.event_fold import Fold
from crabwrap.condor.events import parse_event
from crabwrap.condor.job import POST_ENDED, TERMINATED

MOST_DAMAGED = 10  # with more, it is hardly the log as HTCondor wrote it
_LONGEST_EVENT = 10_000  # lines


def read_text(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    fold, damage, has_years = Fold(reading), _Damage(reading), True
    for number, text in _whole_events(lines, damage):
        event = parse_event(text.encode())
        is_ending = event and event.kind in (TERMINATED, POST_ENDED)
        if not event or event.time is None or (is_ending and event.termination == (None, None)):
            damage.note(number)
        else:
            fold.take(event)
            has_years &= event.has_year
    if not has_years:
        reading.warn(
            f"{reading.label} has no years in its dates, so the last twelve months are assumed."
        )
    return fold.entries()


def read_structured(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    """A log in XML or JSON. htcondor2 reads those, and words each event as a text log would."""
    # Reading a file needs no configuration, and htcondor2 complains where it finds none.
    config = os.environ.get("CONDOR_CONFIG")
    os.environ["CONDOR_CONFIG"] = config or "ONLY_ENV"
    import htcondor2

    if config is None:
        del os.environ["CONDOR_CONFIG"]

    fold, count = Fold(reading), 0
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="crabwrap-") as copy:
        copy.writelines(_closed(lines))
        copy.flush()
        try:
            with htcondor2.JobEventLog(copy.name) as log:
                for event in log.events(stop_after=0):
                    fold.take(parse_event(str(event).removesuffix("...\n").encode()))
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
                yield start, "\n".join(event).replace("\0", "\ufffd")
            else:
                damage.note(start)
            event = []
        elif line and line != "..." and len(event) < _LONGEST_EVENT:
            start = start if event else number
            event.append(line)
