"""What a job's events add up to. An attempt is judged by its last run; the others are reruns."""

from __future__ import annotations

import re

from crabwrap.condor.notes import NOTES_MARK, read_notes
from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, Literal

    from crabwrap.condor.events import Event

    JobStatus = Literal["idle", "running", "held", "ended", "removed"]

SUBMIT, EXECUTE, EVICTED, TERMINATED, EXCEPTION, ABORTED, HELD, RELEASED = 0, 1, 4, 5, 7, 9, 12, 13
IMAGE_SIZE, POST_ENDED, DISCONNECTED, TRANSFER = 6, 16, 24, 40

MOST_RERUNS = 20
_SAME_END_S = 60  # a run's end takes several events, which follow each other at once
# From HTCondor 24 on, these send a job back to idle. It could not be started, or the host's
# starter, container, virtual machine, scratch disk or slot is broken.
_HOST_FAULTS = (1003, 1007, 1020, 1021, 1024, 1031, 1036)
_PLUGIN_FAULTS = -1000  # subcodes from here down
_CHECKPOINTED = 1025


class Stop(Record):
    """Why HTCondor ended a run, or could not start one."""

    kind: int  # of the event
    code: int | None = None
    subcode: int | None = None
    reason: str = ""
    checkpointed: bool = False

    @property
    def is_hosts_fault(self) -> bool:
        from crabwrap.core.holds import end_in

        is_told = self.kind == EXCEPTION and self.reason.startswith("Error from ")
        is_fault = is_told or self.code in _HOST_FAULTS or (self.subcode or 0) <= _PLUGIN_FAULTS
        return is_fault and end_in(self.reason) != "access point"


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
    sampled_mb: float | None = None  # its memory, as last seen while it ran
    cpu_s: float | None = None  # of its last run, if that ended by itself
    exit_code: int | None = None
    signal: int | None = None
    hold_code: int | None = None
    hold_subcode: int | None = None
    hold_reason: str | None = None
    remove_reason: str | None = None
    stop: Stop | None = None  # of its last run, until the next begins
    reruns: Sequence[Mapping[str, Any]] = ()
    judged: int | None = None  # its POST script's exit code
    # Only an ad has these.
    ran_s: float | None = None
    runtime_s: float | None = None  # as requested

    @property
    def is_over(self) -> bool:
        return self.status in ("ended", "removed")

    @property
    def id_macros(self) -> dict[str, str]:
        """What a submit file's macros for its ids expanded to."""
        cluster, proc = str(self.cluster), str(self.proc)
        return {"Cluster": cluster, "ClusterId": cluster, "Process": proc, "ProcId": proc}

    @property
    def wall_s(self) -> float | None:
        if self.started is None or self.stopped is None:
            return self.ran_s
        return max(self.stopped - self.started, 0)

    def take(self, event: Event) -> None:
        """A job's first end stands, as it does for DAGMan.

        A busy schedd keeps an ended job for a moment. If DAGMan removes its cluster or its DAG just
        then, the log says that the job was aborted too.
        """
        if event.kind in _TAKERS and (not self.is_over or event.kind == POST_ENDED):
            _TAKERS[event.kind](self, event)

    def _submit(self, event: Event) -> None:
        self.submitted, self.node = event.time, event.node
        for line in event.lines:
            if NOTES_MARK in line and not event.names_node_in(line):
                self.notes = read_notes(line)

    def _start(self, event: Event) -> None:
        self._set_run_aside()
        self.status, self.started = "running", event.time
        slot = {}
        for line in event.lines:
            name, equals, value = line.replace("SlotName: ", "SlotName = ", 1).partition(" = ")
            if equals and value != "undefined":
                slot[name.lower()] = value.strip('"')[:255]
        self.slot = slot
        named = slot.get("machine") or slot.get("slotname", "").rpartition("@")[2]
        self.host = named or _host_at(event.title)

    def _sample(self, event: Event) -> None:
        for line in event.lines:
            if "MemoryUsage" in line:
                self.sampled_mb = number_in(line.partition(" ")[0]) or self.sampled_mb

    def _transfer(self, event: Event) -> None:
        """Only a job's own log has these. They name a host on which it may never start."""
        if self.status == "idle" and (host := _host_at(" ".join(event.lines))):
            self._set_run_aside()
            self.host = host

    def _end_run(self, event: Event) -> None:
        if event.kind != TERMINATED:
            self._note_stop(event)
        self.status, self.stopped = "idle", event.time
        self.exit_code, self.signal = event.termination
        self.usage = _usage(event.lines) or self.usage
        if event.kind == TERMINATED:
            self.status, self.time, self.cpu_s = "ended", self.stopped, _cpu_seconds(event.lines)

    def _hold(self, event: Event) -> None:
        before, stop = self.stop, self._note_stop(event)
        if before and before.reason and stop.reason in ("", "Reason unspecified"):
            stop.reason = before.reason  # the shadow's exception has it
        self.status, self.stopped = "held", self.stopped or event.time
        self.hold_code, self.hold_subcode = stop.code or 0, stop.subcode
        self.hold_reason = stop.reason

    def _release(self, _: Event) -> None:
        self._set_run_aside()
        self.status = "idle"
        self.hold_code = self.hold_subcode = self.hold_reason = None

    def _abort(self, event: Event) -> None:
        if self._is_long_idle(event):
            self._set_run_aside()
        self.status, self.time = "removed", event.time
        self.stopped = self.stopped or self.time
        self.remove_reason = event.lines[0] if event.lines else ""
        self.exit_code = self.signal = None  # an earlier run's

    def _judge(self, event: Event) -> None:
        code, signal = event.termination
        self.judged = -signal if signal else code

    def _note_stop(self, event: Event) -> Stop:
        """A run that fails to start has no execute event. Only its end shows that it was one."""
        from crabwrap.core.holds import host_in

        stop = _stop_in(event)
        host, last = host_in(stop.reason), self.stop
        if last and (
            last.kind == stop.kind
            or self._is_long_idle(event)
            or self._is_elsewhere(host)
            or (self.started and stop.reason.startswith("Transfer input"))
        ):
            self._set_run_aside()
        self.host, self.stop = self.host or host, stop
        return stop

    def _is_elsewhere(self, host: str | None) -> bool:
        """An old log's execute event has only an address, which cannot be compared with a name."""
        is_named = bool(self.slot) or self.started is None
        names = {name.partition(".")[0].lower() for name in (host, self.host) if name}
        return is_named and len(names) == 2

    def _is_long_idle(self, event: Event) -> bool:
        waited = (event.time or 0) - (self.stopped or float("inf"))
        return self.status == "idle" and waited > _SAME_END_S

    def _set_run_aside(self) -> None:
        """Its last run is over, and HTCondor has gone on to another."""
        failed = bool(self.exit_code or self.signal or (self.stop and self.stop.is_hosts_fault))
        if self.started is not None or (failed and self.host):
            rerun = {"host": self.host, "slot": self.slot, "wall_s": self.wall_s, "failed": failed}
            if self.stop:
                rerun["stop"] = vars(self.stop)
            self.reruns = _bounded([*self.reruns, rerun])
        self.started = self.stopped = self.exit_code = self.signal = self.host = None
        self.stop, self.sampled_mb, self.slot, self.usage = None, None, {}, {}


_TAKERS = {
    SUBMIT: Job._submit,
    EXECUTE: Job._start,
    IMAGE_SIZE: Job._sample,
    TRANSFER: Job._transfer,
    **dict.fromkeys((EVICTED, TERMINATED, EXCEPTION, DISCONNECTED), Job._end_run),
    HELD: Job._hold,
    RELEASED: Job._release,
    ABORTED: Job._abort,
    POST_ENDED: Job._judge,
}


def _bounded(reruns: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The oldest become one, of no host, so that their time still counts."""
    if len(reruns) <= MOST_RERUNS:
        return reruns
    wall_s = sum(run["wall_s"] or 0 for run in reruns[:2])
    return [{**reruns[1], "host": None, "slot": {}, "wall_s": wall_s}, *reruns[2:]]


def _stop_in(event: Event) -> Stop:
    stop = Stop(kind=event.kind)
    for line in (event.title.partition(". ")[2], *event.lines):
        codes = re.fullmatch(r"Code (-?[0-9]{1,9}) Subcode (-?[0-9]{1,10})", line)
        if codes:
            stop.code, stop.subcode = int(codes[1]), int(codes[2])
        elif line.startswith("Partitionable Resources"):
            break
        elif not stop.reason and (event.kind == HELD or not re.match(r"\(.\) |Usr |\S+ +- ", line)):
            stop.reason = line if event.kind == HELD else line.removeprefix("Reason: ")
    stop.checkpointed = stop.code == _CHECKPOINTED or "(1) Job was checkpointed." in event.lines
    return stop


def _host_at(text: str) -> str | None:
    """From an address, which is all that older logs have."""
    address = text.partition("host: ")[2]
    named = re.search(r"alias=([^&>]+)", address) or re.match(r"<(.+?):[0-9]+[?>]", address)
    return named[1][:255] if named else None


def number_in(text: str) -> float | None:
    try:
        return (float(text) if "." in text else int(text)) if len(text) < 20 else None
    except ValueError:
        return None


def _cpu_seconds(lines: Sequence[str]) -> float:
    """From a line such as `Usr 0 01:10:00, Sys 0 00:00:20  -  Run Remote Usage`."""
    line = next((line for line in lines if line.endswith("Run Remote Usage")), "")
    figures = [number_in(word) or 0 for word in line.replace(":", " ").replace(",", "").split()]
    return sum(figure * unit for figure, unit in zip(figures, (0, 86400, 3600, 60, 1) * 2))


def _usage(lines: Sequence[str]) -> dict[str, Sequence[float | None]]:
    """The Usage column can be blank and widths vary, so count the columns from the right."""
    usage: dict[str, Sequence[float | None]] = {}
    for line in lines:
        label, _, figures = line.partition(":")
        name = label.partition(" ")[0].lower()
        if name in ("cpus", "disk", "memory") and len(figures.split()) in (2, 3):
            usage[name] = [None, *map(number_in, figures.split())][-3:]
    return usage
