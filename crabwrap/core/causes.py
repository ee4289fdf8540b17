"""Names the cause of a failure, so that users never have to know hold codes.

`CAUSES` is all that crabwrap knows of each: how it is recognised, how it is worded, and whether a
host can be blamed for it. A new cause needs a row here, and its name in the policy schema.
"""

from __future__ import annotations

import re

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Literal

    from crabwrap.core.outcome import Outcome

    Cause = Literal[
        "host", "hang", "memory", "disk", "runtime", "input", "output", "held", "removed",
        "submit", "script", "lost", "no-report", "signal", "exit",
    ]  # fmt: skip

# What a job can run out of: its cause, and the outcome's fields for its request and its use.
RESOURCES: Sequence[tuple[Cause, str, str]] = (
    ("memory", "memory_mb", "memory_used_mb"),
    ("disk", "disk_mb", "disk_used_mb"),
    ("runtime", "runtime_s", "wall_s"),
)
OUT_OF = [resource for resource, _, _ in RESOURCES]

# The remove reasons of crabwrap's own periodic_remove.
FROM_HOLD = "crabwrap removed the job from hold"
OUT_OF_PATIENCE = "crabwrap removed the job, which none of its remaining sites would run"
WITH_USE = "; crabwrap saw"  # after the reason of the job's own periodic_remove
SET_ASIDE = "crabwrap removed the idle job, whose kind is paused, to make room for other kinds"
NO_MACHINE = "crabwrap removed the job, since no machine took its raised request in a day"
NO_MACHINE_S = 86400
LOWERED_EVICTED = "crabwrap removed the job, which was evicted on its lowered request"
LOWERED_HELD = "crabwrap removed the job, which was put on hold for its lowered request"
LOWERED_IDLE = "crabwrap removed the idle job, since no machine took its lowered request"
# The reason of the condor_rm by which `resubmit` gets an idle job submitted again.
FOR_NEW_REQUEST = "crabwrap removed the idle job, to change its request"
_TAKEN_OUT_IDLE = (OUT_OF_PATIENCE, FOR_NEW_REQUEST, SET_ASIDE, LOWERED_IDLE)

OUTPUT_HOLD = 12
CGROUP_HOLD = 34


class Traits(Record):
    says: str  # how a decision's reason begins; wording.py fills in the braces
    quotes: bool = True  # whether the hold's, the removal's or the report's words follow
    blames_host: bool = False  # whether a host, or an outage, can be behind it
    from_runner: bool = False  # whether the runner's report may name it
    # The ways to recognise it. A cause with none is only ever named outright, by us or the runner.
    holds: Sequence[str] = ()  # each a hold code, or code:subcode
    # A regex, for the lower-case reason of a hold or removal by policy. Memory's and disk's also go
    # into a ClassAd, whose two syntaxes read a backslash differently, so they have none.
    words: str | None = None
    # For a job that was neither held nor removed. It is also told if a required report is missing.
    ends: Callable[[Outcome, bool], object] | None = None


# Where several fit, the first wins.
CAUSES: dict[Cause, Traits] = {
    "host": Traits(says="The host is bad", blames_host=True, from_runner=True),
    "hang": Traits(says="The job hung", blames_host=True, from_runner=True),
    "memory": Traits(
        says="The job ran out of memory{figures}",
        quotes=False,
        from_runner=True,
        holds=("21:102", "34:102", "6:666670"),
        words="memory|residentset|(?<![a-z])(rss|oom|ram)(?![a-z])",
    ),
    "disk": Traits(
        says="The job ran out of disk{figures}",
        quotes=False,
        from_runner=True,
        holds=("21:104", "34:104"),
        words=r"disk|kb of space|scratch space",
    ),
    "runtime": Traits(
        says="The job ran out of time{figures}",
        quotes=False,
        from_runner=True,
        holds=("46", "47", "21:103", "34:103"),
        words=r"wall.?(time|clock)|run.?time|execut\w* time|duration|lifetime|(?<!idle )time limit"
        r"|(complete|finish) (with)?in \d|(ran|running|took)( for)? (too long|over|more|longer)"
        r"|exceed\w* [\d.]+.?(h|min|day)|(max\w*|or|exceed\w*) time\b|(?<!idle )\btime (or|exc)",
    ),
    "input": Traits(
        says="An input could not be transferred", blames_host=True, holds=("8", "13", "32")
    ),
    "output": Traits(
        says="An output could not be transferred", blames_host=True, holds=("12", "33")
    ),
    "held": Traits(says="The job was held", blames_host=True),
    "removed": Traits(says="The job was removed"),
    "submit": Traits(says="The job could not be submitted"),
    "script": Traits(
        says="The node's own {script} script failed with code {script_code}",
        quotes=False,
        blames_host=True,
        ends=lambda job, _: job.post_code,
    ),
    "lost": Traits(
        says="No record of the job's end survives",
        ends=lambda job, _: job.exit_code is None and not job.signal and not job.report_code,
    ),
    "no-report": Traits(
        says="The job left no usable report", blames_host=True, ends=lambda _, no_report: no_report
    ),
    "signal": Traits(
        says="The job was killed by signal {outcome.signal}",
        quotes=False,
        blames_host=True,
        ends=lambda job, _: job.signal,
    ),
    "exit": Traits(
        says="The job exited with code {outcome.code}",
        quotes=False,
        blames_host=True,
        ends=lambda job, _: job.code,
    ),
}
_BY_END = [(cause, traits.ends) for cause, traits in CAUSES.items() if traits.ends]


def cause_of(outcome: Outcome, report_required: bool = False) -> Cause | None:
    """The first cause that applies, or None for a success."""
    if outcome.learned.get("excused") and ran_at_bad_place(outcome, outcome.host, outcome.site):
        return "host"
    if outcome.cause:
        return outcome.cause
    if outcome.pre_code:
        return "script"
    no_report = report_required and outcome.report_code is None
    if outcome.post_code == 0:  # as in DAGMan, the node's own POST has the last word
        return "no-report" if no_report else None
    if outcome.is_held or outcome.remove_reason is not None:
        return _cause_of_stop(outcome)
    for cause, ends in _BY_END:
        if ends(outcome, no_report):
            return cause
    return None


def was_killed(outcome: Outcome) -> bool:
    """By SIGKILL, as the kernel kills for memory. A shell tells of that as 137."""
    return outcome.signal == 9 or outcome.exit_code == 137


def ran_at_bad_place(outcome: Outcome, host: str | None, site: str | None) -> bool:
    """Whether the DAG had barred this host or site by the time of the outcome."""
    learned = outcome.learned
    return host in learned.get("bad_hosts", ()) or site in learned.get("bad_sites", ())


def _cause_of_stop(outcome: Outcome) -> Cause:
    from crabwrap.core.holds import cause_of_hold
    from crabwrap.core.shortages import shortage_in

    if outcome.is_held:
        return cause_of_hold(outcome)
    reason = outcome.remove_reason or ""
    # DAGMan's own reason quotes a node's name, which can be any word.
    by_policy = not re.search("by user|^Node Error:|^crabwrap ", reason)
    return (by_policy and shortage_in(outcome, reason)) or "removed"


def is_blameless(outcome: Outcome, cause: Cause | None) -> bool:
    """Whether the attempt says nothing about the node: lost, or removed on account of others."""
    reason = outcome.remove_reason or ""
    return cause == "lost" or (
        cause in ("removed", "held")
        and (
            "OtherJobRemoveRequirements" in reason
            or reason.startswith(("DAG Abort:", "DAG Removed:", *_TAKEN_OUT_IDLE))
        )
    )


def speaks_for_node(jobs: Sequence[Outcome], report_required: bool = False) -> Outcome:
    """Of a node's jobs in the order of their ends: the first real failure, else the last job.

    When one job fails, DAGMan removes the others. Their removal is no real failure. A hold
    gives way to any other failure, which is what would have failed the node under plain DAGMan.
    When all succeed, the node's use is the largest of theirs, since they share one request.
    """
    failed = [job for job in jobs if cause_of(job, report_required)]
    real = [job for job in failed if not (job.remove_reason or "").startswith("Node Error:")]
    own = [job for job in real if job.remove_reason is not None or not job.is_held]
    if failed or len(jobs) == 1:
        return (own or real or failed or jobs)[0]
    uses = ("memory_used_mb", "disk_used_mb", "cpus_used", "wall_s")
    most = {name: max(getattr(job, name) or 0 for job in jobs) for name in uses}
    return jobs[-1].replace(**{name: use for name, use in most.items() if use})
