"""Reads the few events that the hooks need, because importing htcondor2 costs five Python starts.

Tests hold this against `htcondor2.JobEventLog`. Only whole events count: the log is live.
"""

from __future__ import annotations

import os
import re
import time

from crabwrap.condor.job import ABORTED, SUBMIT, TERMINATED, Job, number_in
from crabwrap.condor.notes import work_in
from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator, Sequence
    from typing import BinaryIO

_END = b"\n...\n"
_JSON_END = b"\n}\n"
_NODE = "DAG Node: "
_NODE_IN_AD = 'DAGNodeName = "'  # as a schedd from 25.11 writes it, in a ClassAd on one line
_BLOCK = 64 * 1024  # larger ones are slower, since each needs fresh pages of memory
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
            if not year:
                latest = time.localtime(time.time() + 86400)  # its zone may be ahead of ours
                year = [latest.tm_year - ((month, day) > (latest.tm_mon, latest.tm_mday))]
            moment = (year[0], month, day, hour, minute, second, 0, 0, -1)
            if zone:
                from calendar import timegm

                return timegm(moment)
            return int(time.mktime(moment))
        except (ValueError, OverflowError):
            return None

    @property
    def has_year(self) -> bool:
        return "/" not in self.stamp[:3]

    @property
    def termination(self) -> tuple[int | None, int | None]:
        """The exit code or the signal that it tells of."""
        for line in self.lines:
            if "ormal termination (" in line:
                value = number_in(line.rstrip(")").rpartition(" ")[2])
                if isinstance(value, int):
                    return (None, value) if "(signal " in line else (value, None)
        return None, None

    @property
    def node(self) -> str | None:
        line = next(filter(self.names_node_in, self.lines), None)
        if line and not line.startswith(_NODE):
            return _node_in_ad(line)
        return line and line[len(_NODE) :]

    @staticmethod
    def names_node_in(line: str) -> bool:
        return line.startswith(_NODE) or (line[:1] + line[-1:] == "[]" and _NODE_IN_AD in line)


def _node_in_ad(line: str) -> str | None:
    """Strings are skipped whole, since the batch's name can hold any text."""
    for name, text in re.findall(r'(\w*) ?=? ?"((?:[^"\\]|\\.)*)"', line):
        if name == "DAGNodeName":
            from codecs import escape_decode

            return escape_decode(text.encode())[0].decode(errors="replace")
    return None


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


def is_json(path: str) -> bool:
    with open(path, "rb", buffering=0) as file:
        return file.read(1) == b"{"


def _as_text(events: Iterable[bytes]) -> Iterator[bytes]:
    from crabwrap.condor.json_events import as_text

    return filter(None, map(as_text, events))


def blocks_backward(path: str, floor: int = 0) -> Iterator[bytes]:
    """Runs of whole events, the newest run first, down to the event that holds byte `floor`."""
    if not is_json(path):
        return _blocks_backward(path, floor, _END)
    blocks = _blocks_backward(path, floor, _JSON_END)
    return (_END.join(_as_text(block.split(_JSON_END))) for block in blocks)


def _blocks_backward(path: str, floor: int, end: bytes) -> Iterator[bytes]:
    with open(path, "rb") as file:
        position = os.fstat(file.fileno()).st_size
        bottom = max(floor - _BLOCK, 0) if floor <= position else 0
        carried = b""
        while position > bottom:
            start = max(position - _BLOCK, bottom)
            file.seek(start)
            data = file.read(position - start) + carried
            position = start
            first, last = data.find(end), data.rfind(end)
            if first < 0:
                carried = data[:_LONGEST_EVENT]
            elif start == 0:
                yield data[:last]
            else:
                carried = data[: first + len(end)]
                yield data[first + len(end) : last]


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
        if event.kind in (TERMINATED, ABORTED) and not job.is_over:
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
    # In a ClassAd, only the start of a name is sure to stand as it is.
    plain = re.split(r"[^A-Za-z0-9_.:+-]", node)[0]
    needles = (os.fsencode(_NODE + node), (_NODE_IN_AD + plain + '"' * (plain == node)).encode())
    for block in blocks_backward(path, floor):
        events = [event for needle in needles for event in _events_holding(block, needle)]
        if clusters := [e.cluster for e in events if e.cluster > 0 and e.node == shown]:
            return find_cluster(path, max(clusters), floor)
    return []


def jobs_by_node(path: str, wanted: Container[str]) -> dict[str, list[list[Job]]]:
    """Each wanted node's submissions, oldest first, in one pass that parses only their events."""
    owners: dict[bytes, list[Event]] = {}
    found: dict[str, list[list[Event]]] = {}
    for data in raw_events(path):
        cluster = data[5 : data.find(b".")]
        if data[:4] == b"000 " and cluster not in owners and cluster.strip(b"0"):
            node = _node_of(data)
            if node in wanted:
                found.setdefault(node, []).append(owners.setdefault(cluster, []))
        if cluster in owners and (event := parse_event(data)):
            owners[cluster].append(event)
    return {node: [jobs_of(events) for events in lists] for node, lists in found.items()}


def _node_of(data: bytes) -> str:
    """A submit event's. This is quicker than parsing it."""
    note = os.fsdecode(data.partition(b"\n")[2].partition(b"\n")[0]).lstrip()
    if note.startswith(_NODE):
        return note[len(_NODE) :]
    event = parse_event(data)
    return (event and event.node) or ""


def unjudged_jobs(path: str) -> tuple[list[Job], float]:
    """The jobs that have started lately and had no POST, and how far back "lately" goes.

    That is 0 if it is the whole log. Only those jobs' events are parsed, and of their notes only
    `work` is read.
    """
    kept: list[bytes] = []
    judged: set[bytes] = set()
    unborn: set[bytes] = set()  # the started clusters whose submit event is still to come
    works: dict[int, str | None] = {}
    since, size = 0.0, 0
    for block in blocks_backward(path):
        if not since and (size > _LATELY or len(kept) + len(works) > _MOST_PARSED):
            newest = parse_event(block.rpartition(_END)[2])
            since = (newest and newest.time) or 1
        block = b"\n" + block
        if not since:
            judged.update(cluster for cluster, _ in _heads(block, b"016"))
            found = _events_but(block, judged)
            kept += reversed([data for _, data in found])
            unborn.update(cluster for cluster, data in found if data.startswith(b"\n001"))
        for cluster, start in _heads(block, b"000"):
            if cluster in unborn:
                unborn.remove(cluster)
                works[int(cluster)] = work_in(_event_at(block, start))
        size += len(block)
        if since and (not unborn or size > _MOST_SEARCHED):
            break
    jobs = jobs_of([event for data in reversed(kept) if (event := parse_event(data))])
    for job in jobs:
        work = works.get(job.cluster)
        job.notes = {} if work is None else {"work": work}
    return jobs, since


def _events_but(block: bytes, judged: set[bytes]) -> list[tuple[bytes, bytes]]:
    """Those of other clusters that tell how a job is doing, each after its cluster."""
    return [
        (head[1], _event_at(block, head.start()))
        for head in re.finditer(rb"\n(?!00[06])[0-9]{3} \(([0-9]+)\.", block)
        if head[1] not in judged
    ]


def _heads(block: bytes, kind: bytes) -> Iterator[tuple[bytes, int]]:
    """The cluster of each event of one kind, and where the event starts."""
    opening, start = b"\n%s (" % kind, -1
    while (start := block.find(opening, start + 1)) >= 0:
        yield block[start + len(opening) : block.find(b".", start)], start


def _event_at(block: bytes, start: int) -> bytes:
    end = block.find(_END, start)
    return block[start : end if end >= 0 else len(block)]


def raw_events(path: str) -> Iterator[bytes]:
    """Every whole event, from the start, unparsed."""
    end = _JSON_END if is_json(path) else _END
    with open(path, "rb") as file:
        rest = b""
        while block := file.read(16 * _BLOCK):
            *whole, rest = (rest[-_LONGEST_EVENT:] + block).split(end)
            yield from whole if end == _END else _as_text(whole)


def begins_before(path: str, cluster: int) -> bool:
    """Whether the log's first real job is older. NOOP and skipped nodes are cluster 0."""
    for data in raw_events(path):
        event = parse_event(data)
        if event and event.cluster > 0:
            return event.cluster < cluster
    return False
