"""Turns a job into an outcome, whether it was read from its events or from its ad."""

from __future__ import annotations

from crabwrap.condor.additions import DISK, MEMORY, requested_runtime
from crabwrap.condor.classads import evaluated
from crabwrap.core.causes import FROM_HOLD, OUTPUT_HOLD
from crabwrap.core.outcome import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.condor.events import Job
    from crabwrap.core.policy import Policy


def outcome_of(node: str, job: Job, policy: Policy, other_sites: Sequence[str] = ()) -> Outcome:
    """`other_sites` are machine attributes that may name the site, where the policy's does not."""

    def site_in(slot: Mapping[str, str]) -> str | None:
        names = (name.lower() for name in (policy.pool.site_attribute, *other_sites))
        return next((slot[name] for name in names if name in slot), None)

    outcome = Outcome(
        node=node,
        job_id=f"{job.cluster}.{job.proc}" if job.cluster > 0 else None,
        time=job.time,
        exit_code=job.exit_code,
        signal=job.signal,
        hold_code=job.hold_code,
        hold_subcode=job.hold_subcode,
        hold_reason=job.hold_reason,
        remove_reason=job.remove_reason,
        host=job.host,
        site=site_in(job.slot),
        runtime_s=job.runtime_s or requested_runtime(policy, job.notes),
        wall_s=job.wall_s,
        work=job.notes.get("work"),
    )
    outcome.cpus = _amounts(job, "cpus", evaluated(job.notes.get("cpus", "")), 1)[0]
    memory, disk = MEMORY.amount(job.notes.get("memory")), DISK.amount(job.notes.get("disk"))
    outcome.memory_mb, outcome.memory_used_mb = _amounts(job, "memory", memory, 1)
    outcome.disk_mb, outcome.disk_used_mb = _amounts(job, "disk", disk, DISK.unit)
    if job.reruns:
        outcome.reruns = [
            {
                "host": run["host"],
                "wall_s": run["wall_s"],
                "failed": run["failed"],
                "site": site_in(run["slot"]),
            }
            for run in job.reruns
        ]
    if (job.remove_reason or "").startswith(FROM_HOLD):
        _add_hold_facts(outcome)
    return outcome


def _amounts(job: Job, name: str, typed: float | None, unit: float) -> list[float | None]:
    """Requested and used. A request that is no constant is evaluated late, so the slot tells."""
    used, requested, allocated = job.usage.get(name, (None, None, None))
    if not typed:
        requested = allocated or evaluated(job.slot.get(name, ""))
    figures = (max(typed or 0, (requested or 0) * unit), (used or 0) * unit)
    return [(int(n) if n == int(n) else round(n, 3)) if n > 0 else None for n in figures]


def _add_hold_facts(outcome: Outcome) -> None:
    """Our periodic_remove wrote them into its reason: see additions.py."""
    parts = (outcome.remove_reason or "").split("; ")[1:]
    facts = dict(part.partition("=")[::2] for part in parts)
    outcome.remove_reason, outcome.hold_code = None, outcome.hold_code or 0
    code = facts.get("code", "")
    # After any other hold, the code can be an earlier run's.
    if outcome.hold_code == OUTPUT_HOLD and code.lstrip("-").isdigit():
        outcome.exit_code, outcome.signal = (
            (None, -int(code)) if code[0] == "-" else (int(code), None)
        )
    if not outcome.host and facts.get("slot"):
        outcome.host = facts["slot"].rpartition("@")[2]
    outcome.site = outcome.site or facts.get("site") or None
    if outcome.wall_s is not None:
        disk = evaluated(facts.get("disk", ""))
        outcome.memory_used_mb = (
            outcome.memory_used_mb or evaluated(facts.get("memory", "")) or None
        )
        outcome.disk_used_mb = outcome.disk_used_mb or (
            round(disk * DISK.unit, 3) if disk else None
        )
