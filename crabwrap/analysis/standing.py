"""Where a DAG and its nodes stand: what `status` shows."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

from crabwrap.analysis.dagman import Dagman
from crabwrap.analysis.thrift import Saving, thrifty_saving
from crabwrap.analysis.usage import Usage
from crabwrap.condor.job import Job
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Knowledge, Pause
from crabwrap.core.policy import Policy
from crabwrap.core.text import counted
from crabwrap.store.graph import Graph
from crabwrap.store.paths import Paths

if TYPE_CHECKING:
    from crabwrap.core.causes import Cause

# A node's own state, refined by what its job and DAGMan are doing.
Standing = Literal[
    "pending", "idle", "running", "held", "waiting", "parked", "succeeded", "failed", "futile"
]
STATES = get_args(Standing)
_BY_A_PERSON = 1  # a hold code
_HELD_S = 300


@dataclass
class Failure:
    """A node's last, as far as `status` shows it."""

    cause: Cause
    code: int | None
    line: str
    amount: float | None  # its request, where it ran out of a resource
    is_most: bool  # no machine that it matches has more than that
    worth_asking: float | None  # at a resubmit; None where no request would help


@dataclass
class Unmatched:
    """Idle nodes that no known machine can take, for one reason."""

    nodes: list[str]
    reason: str
    cure: str  # a command that works as pasted


class NodeStatus:
    """Defaults live on the class, which keeps a million of these small."""

    state: Standing = "pending"
    retries = resubmits = 0
    not_before: float | None = None
    reason = ""
    failure: Failure | None = None
    failed_at: Sequence[str | None] = ()  # the hosts and sites where it has
    avoids = ""  # in words, while its idle job may be keeping off the hosts where it failed
    job: Job | None = None  # one that is held
    more_to_release: tuple[str, int] | None = None  # the attribute that it ran out of, doubled
    resubmitted = False  # and not yet started again
    is_blocked = False  # by a failed or parked node above it
    is_in_trouble = False  # its hook cannot finish
    pause: Pause | None = None  # that keeps it waiting, or its job idle
    for_next_run = False  # since this run's DAGMan has given it up

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def stays_held(self) -> bool:
        """Most held jobs are taken out of the queue within a minute or two, and retried."""
        if not self.job:
            return False
        return self.job.hold_code == _BY_A_PERSON or time.time() > (self.job.stopped or 0) + _HELD_S

    def to_json(self) -> dict[str, Any]:
        fields = ("name", "state", "retries", "resubmits", "not_before", "reason")
        return {**{name: getattr(self, name) for name in fields}, "blocked": self.is_blocked}


@dataclass
class Status:
    paths: Paths
    dagman: Dagman
    policy: Policy
    graph: Graph
    knowledge: Knowledge
    nodes: dict[str, NodeStatus]
    warnings: list[str] = field(default_factory=list)
    bad_files: dict[str, dict[str, Any]] = field(default_factory=dict)
    inner: dict[str, Status] = field(default_factory=dict)  # by the name of its SUBDAG node
    unmatched: list[Unmatched] = field(default_factory=list)
    is_halted: bool = False
    is_discarded: bool = False  # a person has deleted its rescue file
    may_have_grown: bool = False  # `graph` may have nodes that its DAGMan never saw
    is_plain: bool = False  # the newest run is plain DAGMan's
    usage: Usage | None = None  # under a policy that does not lower requests

    @cached_property
    def thrifty_saving(self) -> Saving | None:
        usages = (status.usage for status in self.with_inner())
        return thrifty_saving([kind for usage in usages if usage for kind in usage.kinds()])

    def note_unmatched(self, groups: Sequence[Unmatched]) -> None:
        """Those of their nodes count that are still idle."""
        for group in groups:
            idle = [n for n in group.nodes if n in self.nodes and self.nodes[n].state == "idle"]
            for name in idle:
                self.nodes[name].reason = group.reason
            self.unmatched += [replace(group, nodes=idle)] if idle else []

    @property
    def counts(self) -> dict[str, int]:
        return {**dict.fromkeys(STATES, 0), **Counter(node.state for node in self.nodes.values())}

    @property
    def state(self) -> str:
        if self.dagman.is_alive:
            return self.dagman.state
        # DAGMan removes a service node when the others are done.
        counted_ = (
            n for n in self.nodes.values() if self.graph.plain.get(n.name, "?")[0] != "SERVICE"
        )
        states = {node.state for node in counted_}
        if states == {"succeeded"}:
            return "succeeded"
        is_new = self.dagman.state == "none" or (self.may_have_grown and self.dagman.exit_code == 0)
        return "pending" if is_new and "failed" not in states else "failed"

    @property
    def is_paused(self) -> bool:
        """Whether any kind is."""
        pauses = self.knowledge.pauses.values()
        return self.dagman.is_alive and not all(pause.is_local for pause in pauses)

    @property
    def waits_for_a_person(self) -> bool:
        """Whether only parked nodes hold the DAG up."""
        stuck = [name for name, node in self.nodes.items() if node.state == "parked"]
        stuck += [name for name, inner in self.inner.items() if inner.waits_for_a_person]
        if not stuck or not self.dagman.is_alive:
            return False
        blocked = self.graph.below(stuck).union(stuck)
        dormant = {name for name, node in self.nodes.items() if node.for_next_run}
        dormant |= self.graph.below(dormant)
        return all(
            node.state in ("succeeded", "failed", "futile")
            or name in blocked
            or name in dormant
            or self.graph.plain.get(name, "?")[0] in ("FINAL", "SERVICE", "PROVISIONER")
            for name, node in self.nodes.items()
        )

    @property
    def progress(self) -> str:
        return f"{self.counts['succeeded']:,} of {counted(len(self.nodes), 'node')} done"

    def alive(self) -> list[Status]:
        """Of it and its sub-DAGs, those whose DAGMan is in the queue."""
        return [each for each in self.with_inner() if each.dagman.is_alive]

    @property
    def needs(self) -> list[str]:
        """What only a person can move on, in a few words each. A failed node is not among them."""
        alive = self.alive()
        nodes = [node for each in alive for node in each.nodes.values()]
        counts = {
            "parked": sum(node.state == "parked" for node in nodes),
            "left on hold": sum(node.stays_held for node in nodes),
            "idle with no machine": sum(len(g.nodes) for each in alive for g in each.unmatched),
            "with a hook that cannot finish": sum(node.is_in_trouble for node in nodes),
        }
        found = [f"{counted(n, 'node')} {what}" for what, n in counts.items() if n]
        return ["DAGMan is held"] * any(each.dagman.state == "held" for each in alive) + found

    @property
    def needs_a_person(self) -> bool:
        """Whether it has failed, or will not succeed by itself."""
        has_failed_node = any(each.counts["failed"] for each in self.alive())
        return self.state == "failed" or has_failed_node or bool(self.needs)

    def kind_name(self, work: str) -> str:
        kind = self.knowledge.kinds.get(work)
        return kind.name if kind else ""

    def with_inner(self) -> Iterator[Status]:
        yield self
        for inner in self.inner.values():
            yield from inner.with_inner()

    def to_json(self) -> dict[str, Any]:
        knowledge, is_alive = self.knowledge, self.dagman.is_alive
        pauses, saving = [p for p in knowledge.pauses.values() if is_alive], self.thrifty_saving
        return {
            "dag": self.paths.source,
            "state": self.state,
            "dagman": {"state": self.dagman.state, "cluster": self.dagman.cluster},
            "halted": self.is_halted,
            "plain": self.is_plain,
            "needs_a_person": self.needs_a_person,
            "counts": self.counts,
            "warnings": self.warnings,
            "learned": {
                "paused": next((pause.why for pause in pauses if not pause.is_local), None),
                "pauses": [
                    {
                        "kind": pause.name,
                        **{
                            n: getattr(pause, n)
                            for n in ("why", "since", "next_trial", "hosts", "sites")
                        },
                        "until": door.pause_ends(pause, self.policy),
                    }
                    for pause in pauses
                ],
                "doubts": [
                    {"kind": d.name, "failure": d.text, "until": d.until or None}
                    for d in knowledge.doubts.values()
                    if is_alive
                ],
                "bad_hosts": sorted(knowledge.barred["host"]),
                "bad_sites": sorted(knowledge.barred["site"]),
                "sizes": [
                    {resource: size.for_input(resource, None) for resource, size in sizes.items()}
                    for sizes in knowledge.sizes.values()
                ],
                "sized_kinds": [
                    {
                        "kind": self.kind_name(work),
                        "resource": resource,
                        "amount": size.for_input(resource, None),
                        "asked": size.asked or None,
                        "by_input": bool(size.slope),
                        "from_experience": size.is_inherited,
                    }
                    for work, sizes in knowledge.sizes.items()
                    for resource, size in sizes.items()
                ],
            },
            "thrifty_gb_hours": round(saving.gb_hours, 1) if saving else None,
            "unmatched": [asdict(group) for group in self.unmatched],
            "bad_files": [{"file": name, **facts} for name, facts in self.bad_files.items()],
            "nodes": [node.to_json() for node in self.nodes.values()],
            "subdags": {name: inner.to_json() for name, inner in self.inner.items()},
        }
