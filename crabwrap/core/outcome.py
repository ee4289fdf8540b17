"""The facts of one finished attempt, and the record of a resubmit: a history's lines."""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, Literal, TypedDict

    from crabwrap.core.causes import Cause

    class Rerun(TypedDict, total=False):
        host: str | None
        site: str | None
        wall_s: float | None
        failed: bool  # the job or its host did; otherwise it was only evicted
        short_of: Cause  # what it ran out of, before the job's own settings gave it more
        checkpointed: bool

    class Facts(TypedDict, total=False):
        """What the DAG had learned, where it bears on one decision."""

        bad_hosts: list[str]  # those of the node's own failures that are barred
        bad_sites: list[str]
        outage_from: float
        outage_until: float
        excused: bool  # the bad place or the outage explains this very failure
        hopeless: int  # from release 1.0, which cut such a failure's retries at once
        doubted: bool  # its retry looks hopeless, and waits
        largest: float  # of the request that ran out, on any machine; 0 if nobody knows
        sized: bool  # its request came from its siblings
        step: float  # what its siblings suggest for the request that ran out
        breaker: Literal["abort"]

    class Finished(TypedDict, total=False):
        """Of a node of several jobs, those that have succeeded: see core/finished.py."""

        done: str  # their numbers, such as "0-2,5"
        left: str  # those of the others
        items: str  # a digest of their items
        basis: str  # a digest of what they ran
        output: str  # the stdout of one of them
        inputs: Sequence[str]  # the input files of some
        stamps: str  # a digest of those files' sizes and times
        use: dict[str, float]  # the largest of theirs, by the outcome's field
        why_all: str  # why they have to run again all the same


USES = ("memory_used_mb", "disk_used_mb", "cpus_used", "wall_s")


class Outcome(Record):
    """The facts of one finished attempt. docs/formats.md describes each field."""

    node: str
    job_id: str | None = None
    time: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    report_code: int | None = None
    pre_code: int | None = None
    post_code: int | None = None
    hold_code: int | None = None
    hold_subcode: int | None = None
    hold_reason: str | None = None
    remove_reason: str | None = None
    cause: Cause | None = None
    message: str | None = None  # the report's exitMsg, or our own account of the end
    host: str | None = None
    site: str | None = None
    cpus: float | None = None
    memory_mb: float | None = None
    disk_mb: float | None = None
    runtime_s: float | None = None
    ladder: str | None = None  # the attribute that asked for `runtime_s`, if that is a site's own
    slot_memory_mb: float | None = None  # what its slot had, if that was more than it asked for
    slot_disk_mb: float | None = None
    memory_used_mb: float | None = None
    disk_used_mb: float | None = None
    cpus_used: float | None = None  # the mean over its run
    wall_s: float | None = None
    log: str | None = None
    log_note: str | None = None  # why there is no log
    findings: Mapping[str, Any] = {}
    checkpointed: bool | None = None  # the attempt committed a new, verified checkpoint
    reruns: Sequence[Rerun] = ()  # earlier runs of the same job, in the queue
    finished_jobs: Finished = {}  # of a failure, where the node has several
    work: str | None = None  # names the node's kind: nodes with one program and the same requests
    work_name: str | None = None  # that kind, for people
    learned: Facts = {}
    input_mb: float | None = None  # the size of its declared input files
    own_memory_mb: float | None = None  # what the submit file asks for, if that is a constant
    own_disk_mb: float | None = None
    lowerable: Sequence[Cause] = ()  # the requests that could be set below that
    pinned: bool | None = None  # no policy could safely lower its request for memory
    own_retries: int | None = None
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None

    @property
    def code(self) -> int | None:
        """The job report's exit code when that is not zero, else the job's own."""
        return self.report_code or self.exit_code

    @property
    def is_held(self) -> bool:
        return self.hold_code is not None or self.hold_reason is not None

    @property
    def lowered(self) -> list[Cause]:
        """The requests that we had set below the submit file's."""
        return [
            resource
            for resource in self.lowerable
            if 0
            < (getattr(self, f"{resource}_mb") or 0)
            < (getattr(self, f"own_{resource}_mb") or 0)
        ]

    @property
    def guilty_hosts(self) -> list[str]:
        """Those that a distributed job's handler blames. HTCondor knows only the first host."""
        found = self.findings.get("guilty_hosts")
        return [str(host) for host in found] if isinstance(found, list) else []


class Resubmit(Record):
    """A person starts a node again, with any overrides."""

    node: str
    resubmit: bool = True
    time: float | None = None
    memory_mb: float | None = None
    disk_mb: float | None = None
    runtime_s: float | None = None
    cpus: int | None = None
    priority: int | None = None
    allow_sites: Sequence[str] = ()
    deny_sites: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {"node": self.node, "resubmit": True, **super().to_json()}

    def denied_after(self, denied: Sequence[str]) -> list[str]:
        """Denied sites add up, until one is allowed by name."""
        named = (*self.allow_sites, *self.deny_sites)
        return [*(site for site in denied if site not in named), *self.deny_sites]

    def amended(self, later: Resubmit) -> Resubmit:
        """As one resubmit, in which the later word wins."""
        given = {name: value for name, value in later.to_json().items() if value not in ([], ())}
        return self.replace(**{**given, "deny_sites": later.denied_after(self.deny_sites)})
