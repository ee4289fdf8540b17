"""Reads the few events that the hooks need, because importing htcondor2 costs five Python starts.

Tests hold this against `htcondor2.JobEventLog`. Only whole events count: the log is live.
"""

from __future__ import annotations

import os
import re
import time

from crabwrap.condor.notes import NOTES_MARK, read_notes
from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
    from typing import Any, BinaryIO, Literal

    JobStatus = Literal["idle", "running", "held", "ended", "removed"]

SUBMIT, EXECUTE, EVICTED, TERMINATED, EXCEPTION, ABORTED, HELD, RELEASED = 0, 1, 4, 5, 7, 9, 12, 13
IMAGE_SIZE, POST_ENDED, DISCONNECTED = 6, 16, 24

_END = b"\n...\n"
_NODE = b"DAG Node: "
_BLOCK = 64 * 1024
_LONGEST_EVENT = 1024**2
_LATELY = 768 * 1024  # of the log, which is about 600 jobs
_MOST_PARSED = 1000
_MOST_SEARCHED = 4 * 1024**2  # for the submit events of those


class Event(Record):
    kind: int
    cluster: int
    proc: int
    stamp: str
    title: str  # the rest of its first line
    lines: Sequence[str]  # those after the first, stripped

    @property
    def time(self) -> float | None:
        """The log's times are local unless they end in Z. The old form has no year."""
        zone = self.stamp.endswith("Z")
        words = self.stamp.partition(".")[0].translate(_SEPARATORS).split()
        try:
            *year, month, day, hour, minute, second = map(int, words)
            now = time.localtime()
            year = year or [now.tm_year - (month > now.tm_mon)]
            moment = (year[0], month, day, hour, minute, second, 0, 0, -1)
            if zone:
                from calendar import timegm

                return timegm(moment)
            return int(time.mktime(moment))
        except (ValueError, OverflowError):
            return None

    @property
    def termination(self) -> tuple[int | None, int | None]:
        """The exit code or the signal that it tells of."""
        for line in self.lines:
            if "ormal termination (" in line:
                value = _number(line.rstrip(")").rpartition(" ")[2])
                if isinstance(value, int):
                    return (None, value) if "(signal " in line else (value, None)
        return None, None

    @property
    def node(self) -> str | None:
        return next((line[10:] for line in self.lines if line.startswith("DAG Node: ")), None)


_SEPARATORS = str.maketrans("-/:TZ", "     ")


def parse_event(data: bytes) -> Event | None:
    first, *lines = data.decode(errors="replace").strip("\n").split("\n")
    try:
        kind, job, day, clock, *rest = first.split(" ", 4)
        cluster, proc, _subproc = job[1:-1].split(".")
        return Event(
            kind=int(kind),
            cluster=int(cluster),
            proc=int(proc),
            stamp=day if "T" in day else f"{day} {clock}",
            title=" ".join([clock, *rest] if "T" in day else rest),
            lines=[line.strip() for line in lines],
        )
    except ValueError:
        return None


class Job(Record):
    """What the log, or its ad, says of one job."""

    cluster: int
    proc: int
    status: JobStatus = "idle"
    node: str | None = None
    notes: Mapping[str, str] = {}
    submitted: float | None = None
    started: float | None = None
    stopped: float | None = None  # when its last run ended
    time: float | None = None  # when it left the queue
    host: str | None = None
    slot: Mapping[str, str] = {}  # the machine's attributes, by their names in lower case
    usage: Mapping[str, Sequence[float | None]] = {}  # used, requested, allocated
    exit_code: int | None = None
    signal: int | None = None
    hold_code: int | None = None
    hold_subcode: int | None = None
    hold_reason: str | None = None
    remove_reason: str | None = None
    reruns: Sequence[Mapping[str, Any]] = ()
    judged: int | None = None  # its POST script's exit code
    # Only an ad has these.
    ran_s: float | None = None
    runtime_s: float | None = None  # as requested

    @property
    def is_over(self) -> bool:
        return self.status in ("ended", "removed")

    @property
    def wall_s(self) -> float | None:
        if self.started is None or self.stopped is None:
            return self.ran_s
        return max(self.stopped - self.started, 0)

    def take(self, event: Event) -> None:
        kind, lines = event.kind, event.lines
        if kind == SUBMIT:
            self.submitted, self.node = event.time, event.node
            for line in lines:
                if NOTES_MARK in line and not line.startswith("DAG Node: "):
                    self.notes = read_notes(line)
        elif kind == EXECUTE:
            self._start(event)
        elif kind in (EVICTED, TERMINATED, EXCEPTION, DISCONNECTED):
            self.status, self.stopped = "idle", event.time
            self.exit_code, self.signal = event.termination
            self.usage = _usage(lines)
            if kind == TERMINATED:
                self.status, self.time = "ended", self.stopped
        elif kind == HELD:
            self.status, self.stopped = "held", self.stopped or event.time
            self.hold_reason, self.hold_code = "", 0
            for line in lines:
                codes = re.fullmatch(r"Code (-?[0-9]{1,9}) Subcode (-?[0-9]{1,10})", line)
                if codes:
                    self.hold_code, self.hold_subcode = int(codes[1]), int(codes[2])
                elif not self.hold_reason:
                    self.hold_reason = line
        elif kind == RELEASED:
            self.status = "idle"
            self.hold_code = self.hold_subcode = self.hold_reason = None
        elif kind == ABORTED:
            self.status, self.time = "removed", event.time
            self.stopped = self.stopped or self.time
            self.remove_reason = lines[0] if lines else ""
            self.exit_code = self.signal = None  # an earlier run's
        elif kind == POST_ENDED:
            code, signal = event.termination
            self.judged = -signal if signal else code

    def _start(self, event: Event) -> None:
        if self.started is not None:
            failed = bool(self.exit_code or self.signal)
            rerun = {"host": self.host, "slot": self.slot, "wall_s": self.wall_s, "failed": failed}
            self.reruns = [*self.reruns, rerun][-20:]
        self.status, self.started, self.stopped, self.usage = "running", event.time, None, {}
        self.exit_code = self.signal = None
        slot = {}
        for line in event.lines:
            name, equals, value = line.replace("SlotName: ", "SlotName = ", 1).partition(" = ")
            if equals and value != "undefined":
                slot[name.lower()] = value.strip('"')[:255]
        self.slot = slot
        self.host = slot.get("machine") or slot.get("slotname", "").rpartition("@")[2] or None


def _number(text: str) -> float | None:
    try:
        return (float(text) if "." in text else int(text)) if len(text) < 20 else None
    except ValueError:
        return None


def _usage(lines: Sequence[str]) -> dict[str, Sequence[float | None]]:
    """The Usage column can be blank and widths vary, so count the columns from the right."""
    usage: dict[str, Sequence[float | None]] = {}
    for line in lines:
        label, _, figures = line.partition(":")
        name = label.partition(" ")[0].lower()
        if name in ("cpus", "disk", "memory") and len(figures.split()) in (2, 3):
            usage[name] = [None, *map(_number, figures.split())][-3:]
    return usage


def blocks_backward(path: str, floor: int = 0) -> Iterator[bytes]:
    """Runs of whole events, the newest run first, down to the event that holds byte `floor`."""
    with open(path, "rb") as file:
        position = os.fstat(file.fileno()).st_size
        bottom = max(floor - _BLOCK, 0) if floor <= position else 0
        carried, size = b"", _BLOCK
        while position > bottom:
            start = max(position - size, bottom)
            file.seek(start)
            data = file.read(position - start) + carried
            position, size = start, min(size * 2, 8 * _BLOCK)
            first, last = data.find(_END), data.rfind(_END)
            if first < 0:
                carried = data[:_LONGEST_EVENT]
            elif start == 0:
                yield data[:last]
            else:
                carried = data[: first + len(_END)]
                yield data[first + len(_END) : last]


def events_between(log: BinaryIO, start: int, stop: int) -> bytes:
    """The whole events that begin at these bytes. The last may end well past `stop`."""
    log.seek(max(start - len(_END), 0))
    data = _END[start:] + log.read(stop - log.tell())  # an _END at i opens an event at start + i
    while (last := data.find(_END, stop - start)) < 0:
        more = log.read(_BLOCK // 8)
        if not more or len(data) > stop - start + _LONGEST_EVENT:
            last = data.rfind(_END)
            break
        data += more
    return data[data.find(_END) + len(_END) : max(last, 0)]


def _events_holding(block: bytes, needle: bytes) -> list[Event]:
    events, end = [], 0
    while (found := block.find(needle, end)) >= 0:
        before, end = block.rfind(_END, 0, found), block.find(_END, found)
        end = len(block) if end < 0 else end
        if event := parse_event(block[0 if before < 0 else before + len(_END) : end]):
            events.append(event)
    return events


def jobs_of(events: Sequence[Event]) -> list[Job]:
    """In the order in which they ended."""
    jobs: dict[tuple[int, int], Job] = {}
    for event in events:
        key = event.cluster, event.proc
        job = jobs.get(key) or Job(cluster=event.cluster, proc=event.proc)
        if event.kind in (TERMINATED, ABORTED):
            jobs.pop(key, None)
        if event.proc >= 0:
            jobs[key] = job
            job.take(event)
    return list(jobs.values())


def find_cluster(path: str, cluster: int, floor: int = 0) -> list[Job]:
    """One node's jobs. This reads back only as far as their submission."""
    return cluster_in(blocks_backward(path, floor), cluster)


def cluster_in(blocks: Iterable[bytes], cluster: int) -> list[Job]:
    """One node's jobs, from runs of whole events that come newest first."""
    events: list[Event] = []
    for block in blocks:
        found = [e for e in _events_holding(block, b"(%03d." % cluster) if e.cluster == cluster]
        events[:0] = found
        if any(event.kind == SUBMIT and event.proc == 0 for event in found):
            break
    return jobs_of(events)


def find_node(path: str, node: str, floor: int = 0) -> list[Job]:
    """The node's newest jobs, if they were submitted after about byte `floor`."""
    shown = os.fsencode(node).decode(errors="replace")
    for block in blocks_backward(path, floor):
        for event in reversed(_events_holding(block, _NODE + os.fsencode(node))):
            if event.cluster > 0 and event.node == shown:
                return find_cluster(path, event.cluster, floor)
    return []


def jobs_by_node(path: str, wanted: Container[str]) -> dict[str, list[list[Job]]]:
    """Each wanted node's submissions, oldest first, in one pass that parses only their events."""
    owners: dict[bytes, list[Event]] = {}
    found: dict[str, list[list[Event]]] = {}
    for data in raw_events(path):
        cluster = data[5 : data.find(b".")]
        if data[:4] == b"000 " and cluster not in owners and cluster.strip(b"0"):
            node = os.fsdecode(data.partition(_NODE)[2].partition(b"\n")[0])
            if node in wanted:
                found.setdefault(node, []).append(owners.setdefault(cluster, []))
        if cluster in owners and (event := parse_event(data)):
            owners[cluster].append(event)
    return {node: [jobs_of(events) for events in lists] for node, lists in found.items()}


def unjudged_jobs(path: str) -> tuple[list[Job], float]:
    """The jobs that have started lately and had no POST, and how far back "lately" goes.

    That is 0 if it is the whole log. Only those jobs' events are parsed.
    """
    kept: list[bytes] = []
    judged: set[bytes] = set()
    unborn: set[bytes] = set()  # the clusters whose submit event, with its notes, is still to come
    since, size = 0.0, 0
    for block in blocks_backward(path):
        if since and (not unborn or size > _MOST_SEARCHED):
            break
        if not since and (size > _LATELY or len(kept) > _MOST_PARSED):
            newest = parse_event(block.rpartition(_END)[2])
            since = (newest and newest.time) or 1
        for data in reversed(block.split(_END)):
            kind, cluster = data[:3], data[5 : data.find(b".")]
            if kind == b"000":
                kept += [data] * (cluster in unborn)
                unborn.discard(cluster)
            elif kind == b"016":
                judged.add(cluster)
            elif not (since or cluster in judged or kind == b"006"):
                kept.append(data)
                unborn.add(cluster)
        size += len(block)
    return jobs_of([event for data in reversed(kept) if (event := parse_event(data))]), since


def raw_events(path: str) -> Iterator[bytes]:
    """Every whole event, from the start, unparsed."""
    with open(path, "rb") as file:
        rest = b""
        while block := file.read(16 * _BLOCK):
            *whole, rest = (rest[-_LONGEST_EVENT:] + block).split(_END)
            yield from whole


def begins_before(path: str, cluster: int) -> bool:
    """Whether the log's first real job is older. NOOP and skipped nodes are cluster 0."""
    for data in raw_events(path):
        event = parse_event(data)
        if event and event.cluster > 0:
            return event.cluster < cluster
    return False
