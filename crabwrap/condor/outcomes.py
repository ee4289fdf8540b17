"""Turns a job into an outcome, whether it was read from its events or from its ad."""

from __future__ import annotations

import re

from crabwrap.condor.classads import evaluated
from crabwrap.condor.requests import DISK, MEMORY, requested_runtime
from crabwrap.core.causes import FROM_HOLD, OUTPUT_HOLD, WITH_USE, cause_of
from crabwrap.core.outcome import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from crabwrap.condor.job import Job
    from crabwrap.core.outcome import Rerun
    from crabwrap.core.policy import Policy


def outcome_of(node: str, job: Job, policy: Policy, other_sites: Sequence[str] = ()) -> Outcome:
    """`other_sites` are machine attributes that may name the site, where the policy's does not."""

    def site_in(slot: Mapping[str, str]) -> str | None:
        names = (name.lower() for name in (policy.pool.site_attribute, *other_sites))
        return next((slot[name] for name in names if name in slot), None)

    runtime_s, ladder = requested_runtime(policy, job.notes)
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
        runtime_s=job.runtime_s or runtime_s,
        wall_s=job.wall_s,
        work=job.notes.get("work"),
    )
    if ladder:
        outcome.ladder = ladder
    if job.reruns:
        outcome.reruns = [_rerun(run, site_in(run["slot"])) for run in job.reruns]
    _add_amounts(job, outcome)
    if (job.remove_reason or "").startswith(FROM_HOLD):
        _add_hold_facts(outcome)
    elif WITH_USE in (job.remove_reason or ""):
        outcome.remove_reason, _, facts = (job.remove_reason or "").rpartition(WITH_USE)
        _add_use(outcome, _facts_in(facts))
    if "CrabwrapRemove" in (outcome.remove_reason or ""):  # our clauses come before the job's own
        ours = r"'.*CrabwrapRemove (=\?=|is) true \|\| "
        outcome.remove_reason = re.sub(ours, "'", outcome.remove_reason or "")
    return outcome


def _rerun(run: Mapping[str, Any], site: str | None) -> Rerun:
    rerun: Rerun = {
        "host": run["host"],
        "wall_s": run["wall_s"],
        "failed": run["failed"],
        "site": site,
    }
    stop = run.get("stop") or {}
    if stop.get("checkpointed"):
        rerun["checkpointed"] = True
    if stop.get("code"):
        codes = {"hold_code": stop["code"], "hold_subcode": stop["subcode"]}
        cause = cause_of(Outcome(node="", hold_reason=stop.get("reason"), **codes))
        if cause in ("memory", "disk"):
            rerun["short_of"] = cause
    return rerun


def _add_amounts(job: Job, outcome: Outcome) -> None:
    outcome.cpus = _amounts(job, "cpus", evaluated(job.notes.get("cpus", "")), 1)[0]
    sampled = job.usage.get("cpus", [None])[0]  # only of its last few minutes
    if cores := job.cpu_s / job.wall_s if job.cpu_s and job.wall_s else sampled:
        outcome.cpus_used = max(round(cores, 2), 0.01)
    short_of = [run.get("short_of") for run in outcome.reruns]
    for request in (MEMORY, DISK):
        name = request.resource
        typed = request.amount(job.notes.get(name))
        asked, used, slot = _amounts(job, name, typed, request.unit, name in short_of)
        setattr(outcome, f"{name}_mb", asked)
        setattr(outcome, f"{name}_used_mb", used)
        if slot and slot > (asked or 0) and job.exit_code != 0:
            setattr(outcome, f"slot_{name}_mb", slot)
    outcome.memory_used_mb = outcome.memory_used_mb or job.sampled_mb


def _amounts(
    job: Job, name: str, typed: float | None, unit: float, has_grown: bool = False
) -> list[float | None]:
    """Requested, used, and in the slot.

    A request that is no constant is evaluated late, so the slot tells. So it does if the request
    `has_grown` in the queue, and no event has the new one.
    """
    used, requested, allocated = job.usage.get(name, (None, None, None))
    slot = allocated or evaluated(job.slot.get(name, ""))
    if has_grown or not job.notes:  # with no notes, this is all that shows the request
        requested = min(filter(None, (requested, slot)), default=None)
    elif not typed:
        requested = slot
    figures = (max(typed or 0, (requested or 0) * unit), (used or 0) * unit, (slot or 0) * unit)
    return [(int(n) if n == int(n) else round(n, 3)) if n > 0 else None for n in figures]


def note_lowering(job: Job, outcome: Outcome, resources: Sequence[str]) -> None:
    """The submit event has the first request, which a hook may have lowered in the queue.

    A hook may also have raised it again, too late for the slot.
    """
    facts = _facts_in(job.remove_reason or "")
    for request in (MEMORY, DISK):
        name, field = request.resource, f"{request.resource}_mb"
        seen = [job.slot.get(name, ""), facts.get(f"{name}_asked", "")]
        amounts = list(filter(None, [*job.usage.get(name, ())[1:], *map(evaluated, seen)]))
        least = round(min(amounts, default=0) * request.unit, 3)
        if name in resources and 0 < least < (getattr(outcome, field) or 0):
            setattr(outcome, field, int(least) if least == int(least) else least)


def _add_hold_facts(outcome: Outcome) -> None:
    """Our periodic_remove wrote them into its reason: see additions.py."""
    from crabwrap.core.holds import is_on_exit

    facts = _facts_in(outcome.remove_reason or "")
    outcome.remove_reason, outcome.hold_code = None, outcome.hold_code or 0
    code = facts.get("code", "")
    # After any other hold, the code can be an earlier run's.
    is_its_own = outcome.hold_code == OUTPUT_HOLD or facts.get("exited") == "true"
    if (is_its_own or is_on_exit(outcome.hold_reason or "")) and code.lstrip("-").isdigit():
        outcome.exit_code, outcome.signal = (
            (None, -int(code)) if code[0] == "-" else (int(code), None)
        )
    if not outcome.host and facts.get("slot"):
        outcome.host = facts["slot"].rpartition("@")[2]
    outcome.site = outcome.site or facts.get("site") or None
    _add_use(outcome, facts)


def _facts_in(text: str) -> dict[str, str]:
    return dict(part.partition("=")[::2] for part in text.split("; ")[1:])


def _add_use(outcome: Outcome, facts: Mapping[str, str]) -> None:
    """Memory that was not yet measured counts as 0: no policy can have stopped the job for it."""
    if outcome.wall_s is not None:
        memory, disk = (evaluated(facts.get(name, "")) for name in ("memory", "disk"))
        outcome.memory_used_mb = (
            outcome.memory_used_mb or memory or (None if outcome.is_held else 0)
        )
        outcome.disk_used_mb = outcome.disk_used_mb or (
            round(disk * DISK.unit, 3) if disk else None
        )
