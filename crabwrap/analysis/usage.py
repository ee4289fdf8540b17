"""Gathers what each kind of job asked for and used, in one pass over any history."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from crabwrap.analysis.cost import Cost
from crabwrap.analysis.sources.entry import Entry
from crabwrap.analysis.sources.kinds import name_for, shape_of, stages_of
from crabwrap.core.causes import OUT_OF, RESOURCES, cause_of, was_killed
from crabwrap.core.decision import Decision
from crabwrap.core.finished import with_use_of
from crabwrap.core.outcome import Outcome
from crabwrap.core.policy import Policy
from crabwrap.core.shortages import NEAR

GB_HOUR = 1024 * 3600  # in MB times seconds
NodeId = tuple[int, str, str]  # its source's number, its DAG and its name
_SOME = 20  # names, of each kind
_FEW_REQUESTS = 3
_SHARED_USES = ("memory_used_mb", "disk_used_mb", "cpus_used")  # of a failed node's finished jobs


class Ran(NamedTuple):
    """One attempt. An amount is 0 if the record lacks it, or if the attempt ran out of it."""

    ended: float
    wall_s: float
    succeeded: float
    was_killed: float
    may_be_lowered: float  # if the policy had let us
    input_mb: float
    memory: float
    memory_used: float
    disk: float
    disk_used: float
    cpus: float
    cpus_used: float
    runtime: float
    runtime_used: float  # with the runs that it went on from, or the longest of the others


@dataclass
class Shortage:
    """Of one node and one resource."""

    request: float = 0  # the largest that was too small
    used: float = 0
    need: float = 0  # known once the node has succeeded
    runs: int = 0
    held: float = 0  # their requests, times their seconds
    core_seconds: float = 0


@dataclass
class KindUsage:
    name: str = ""
    names: list[str] = field(default_factory=list)  # of a few of its nodes
    nodes: int = 0
    # How many nodes started with each memory, disk, runtime and number of cores.
    starts: Counter[tuple[float, float, float, float]] = field(default_factory=Counter)
    shortages: dict[str, dict[NodeId, Shortage]] = field(default_factory=dict)  # by resource
    expressions: set[str] = field(default_factory=set)  # the requests known to be no constants
    hidden: set[str] = field(default_factory=set)  # the resources whose peaks the record misses
    heap: str = ""  # Java's -Xmx, where the arguments fix it
    cost: Cost = field(default_factory=Cost)  # only the report adds to it
    _figures: array[float] = field(default_factory=lambda: array("d"))  # of each `Ran` in turn

    def asked(self, resource: str) -> float:
        """The commonest request."""
        nodes = self._asking(resource)
        return max(nodes, key=lambda amount: (nodes[amount], -amount), default=0)

    def varies(self, resource: str) -> bool:
        """Whether each node has a request of its own."""
        nodes = self._asking(resource)
        if resource in self.expressions and resource not in self.shortages:
            return len(nodes) > 1
        return len(nodes) > _FEW_REQUESTS and 2 * max(nodes.values()) < sum(nodes.values())

    def _asking(self, resource: str) -> Counter[float]:
        place, nodes = ("memory", "disk", "runtime", "cpus").index(resource), Counter[float]()
        for amounts, count in self.starts.items():
            nodes[amounts[place]] += count * bool(amounts[place])
        return +nodes

    def attempts(self) -> Iterator[Ran]:
        return map(Ran._make, zip(*[iter(self._figures)] * len(Ran._fields)))

    def note(self, node: NodeId, outcome: Outcome, cause: str | None) -> None:
        runtime = outcome.wall_s or 0
        longest = 0.0  # a job can go on from its own files, with no word to HTCondor
        # Release 1.0 stored whatever a program gave as reruns.
        for run in (run for run in outcome.reruns if isinstance(run, dict)):
            wall_s = run.get("wall_s") if isinstance(run.get("wall_s"), (int, float)) else 0
            runtime += (wall_s or 0) * bool(run.get("checkpointed"))
            longest = max(longest, wall_s or 0)
            if (resource := run.get("short_of")) in ("memory", "disk"):
                first = getattr(outcome, f"own_{resource}_mb")
                earlier = Outcome(node="", cpus=outcome.cpus, wall_s=wall_s)
                self._ran_short(node, earlier.replace(**{f"{resource}_mb": first}), str(resource))
        if cause in OUT_OF:
            self._ran_short(node, outcome, cause)
        if outcome.wall_s:
            if outcome.finished_jobs:
                outcome = with_use_of(outcome.finished_jobs, outcome, _SHARED_USES)
            # An ad has only the sum of the earlier runs. None of them can have passed the limit.
            self._ran(outcome, cause, max(runtime, min(longest, outcome.runtime_s or 0)))
        for resource, request, use in RESOURCES if self.shortages and not cause else ():
            if short := self.shortages.get(resource, {}).get(node):
                # A use that would have fitted shows that HTCondor's samples miss the peak.
                used = getattr(outcome, use) or 0
                short.need = used if used > short.request else getattr(outcome, request) or 0
                self.note_too_little(resource, short.request, used)

    def note_too_little(self, resource: str, request: float, used: float) -> None:
        """A node failed on that request, and that is the most that it is seen to use."""
        if resource != "runtime" and used < NEAR * request:
            self.hidden.add(resource)

    def _ran(self, outcome: Outcome, cause: str | None, runtime: float) -> None:
        is_kept = outcome.pinned or outcome.lowerable or outcome.own_retries == 0
        memory, disk, time = cause != "memory", cause != "disk", cause != "runtime"
        self._figures.extend(
            (
                outcome.time or 0,
                outcome.wall_s or 0,
                not cause,
                bool(cause) and cause not in OUT_OF and was_killed(outcome),
                not is_kept,
                outcome.input_mb or 0,
                max(outcome.memory_mb or 0, outcome.own_memory_mb or 0) * memory,
                (outcome.memory_used_mb or 0) * memory,
                max(outcome.disk_mb or 0, outcome.own_disk_mb or 0) * disk,
                (outcome.disk_used_mb or 0) * disk,
                outcome.cpus or 0,
                outcome.cpus_used or 0,
                (outcome.runtime_s or 0) * time,
                runtime * time,
            )
        )

    def _ran_short(self, node: NodeId, outcome: Outcome, resource: str) -> None:
        request, used = next(
            (getattr(outcome, request) or 0, getattr(outcome, use) or 0)
            for name, request, use in RESOURCES
            if name == resource
        )
        short = self.shortages.setdefault(resource, {}).setdefault(node, Shortage())
        short.request, short.used = max(short.request, request), max(short.used, used)
        short.runs += 1
        short.held += request * (outcome.wall_s or 0)
        short.core_seconds += (outcome.cpus or 1) * (outcome.wall_s or 0)

    def take(self, other: KindUsage) -> None:
        self.names = [*self.names, *other.names][:_SOME]
        self.nodes += other.nodes
        self.starts.update(other.starts)
        self.hidden |= other.hidden
        self.cost.take(other.cost)
        self._figures += other._figures
        for resource, nodes in other.shortages.items():
            self.shortages.setdefault(resource, {}).update(nodes)


class Usage:
    """A record that names no kinds, such as a plain DAG's event log, has only its nodes' names to
    go by. Those are sorted into kinds at the end, when all have been seen.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy, self._source = policy, 0
        self._known: dict[str, KindUsage] = {}
        self._unknown: dict[tuple[object, float, float], KindUsage] = {}  # by shape and requests
        self._failing: dict[NodeId, KindUsage] = {}  # so that a retry with more stays in its kind
        self._too_low: dict[NodeId, tuple[str, float]] = {}  # a request of ours that it failed on

    def noting(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """One source's entries, passed on: a pipe can be read only once."""
        self._source += 1
        for entry in entries:
            dag, line, decision = entry
            if isinstance(line, Outcome):
                self.note(dag, line, decision)
            yield entry

    def note(self, dag: str, outcome: Outcome, decision: Decision | None) -> KindUsage | None:
        """Returns its kind, unless the attempt is left out."""
        cause = decision.cause if decision else self._cause(outcome)
        node = self._source, dag, outcome.node
        if cause and outcome.lowered:  # as asked, this attempt would not have been made
            resource = "memory" if was_killed(outcome) else cause
            if resource in outcome.lowered:
                self._too_low[node] = resource, getattr(outcome, f"{resource}_mb")
            return None
        kind = self._failing.pop(node, None)
        if not kind or (outcome.work and self._known.get(outcome.work) is not kind):
            kind = self._start(outcome)
        kind.note(node, outcome, cause)
        if cause:
            self._failing[node] = kind
        elif too_low := self._too_low.pop(node, None):
            kind.note_too_little(*too_low, getattr(outcome, f"{too_low[0]}_used_mb") or 0)
        return kind

    def _cause(self, outcome: Outcome) -> str | None:
        """A rule may know a shortage that HTCondor did not name, such as a kill at the limit."""
        cause = cause_of(outcome)
        rule = self._policy.match(outcome, cause) if cause in ("exit", "signal") else None
        return (rule and rule.set_cause) or cause

    def _start(self, outcome: Outcome) -> KindUsage:
        memory, cpus = outcome.own_memory_mb or outcome.memory_mb or 0, outcome.cpus or 0
        if work := outcome.work or outcome.work_name and f"{outcome.work_name} {memory} {cpus}":
            kind = self._known.get(work) or self._known.setdefault(work, KindUsage())
        else:
            key = shape_of(outcome.node), memory, cpus
            kind = self._unknown.get(key) or self._unknown.setdefault(key, KindUsage())
        kind.name = kind.name or outcome.work_name or ""
        kind.nodes += 1
        if kind.nodes <= _SOME:
            kind.names.append(outcome.node)
            own = {"memory": outcome.own_memory_mb, "disk": outcome.own_disk_mb}
            if outcome.pinned or any(own.values()):  # or else the record does not tell
                kind.expressions.update(name for name, amount in own.items() if not amount)
            kind.heap = str(outcome.findings.get("fixed_heap") or kind.heap)[:20]
        disk = outcome.own_disk_mb or outcome.disk_mb or 0
        kind.starts[memory, disk, outcome.runtime_s or 0, cpus] += 1
        return kind

    def kinds(self) -> list[KindUsage]:
        merged: dict[tuple[str, float, float], KindUsage] = {}
        stages = stages_of([(kind.names[0], {}, kind.nodes) for kind in self._unknown.values()])
        for ((_, memory, cpus), kind), stage in zip(self._unknown.items(), stages):
            merged.setdefault((stage, memory, cpus), KindUsage()).take(kind)
        kinds = [*self._known.values(), *merged.values()]
        for kind in kinds:
            kind.name = kind.name or name_for(kind.names)
        return kinds
