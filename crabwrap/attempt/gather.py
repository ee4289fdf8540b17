"""Turns an attempt's events, report and logs into its outcome."""

from __future__ import annotations

import os
import time

from crabwrap.attempt import traces
from crabwrap.condor.additions import DISK, MEMORY, requested_runtime
from crabwrap.condor.classads import evaluated
from crabwrap.condor.dagfile import variables
from crabwrap.condor.events import Job
from crabwrap.condor.submit import Description
from crabwrap.core.causes import FROM_HOLD, cause_of
from crabwrap.core.evidence import Evidence
from crabwrap.core.outcome import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from crabwrap.attempt.context import Context
    from crabwrap.core.policy import Policy

# DAGMan's $RETURN where the job gave no code.
SUBMIT_FAILED, REMOVED, PRE_FAILED = -1001, -1002, -1004
_OUTPUT_HOLD = 12


def outcome_in_events(node: str, job: Job, policy: Policy) -> Outcome:
    site_attribute = policy.pool["site_attribute"].lower()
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
        site=job.slot.get(site_attribute),
        runtime_s=requested_runtime(policy, job.notes),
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
                **{key: run[key] for key in ("host", "wall_s", "failed")},
                "site": run["slot"].get(site_attribute),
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
    if outcome.hold_code == _OUTPUT_HOLD and code.lstrip("-").isdigit():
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


def gather(
    context: Context, pending: Mapping[str, Any], jobs: Sequence[Job], returned: int | None
) -> tuple[Outcome, Evidence]:
    """A multi-job node's outcome is its first real failure, not a sibling that DAGMan removed."""
    required = context.policy.report["required"]
    if returned and not any(job.exit_code or job.signal or job.status == "removed" for job in jobs):
        jobs = [_as_returned(jobs[-1], returned)]
    elif returned == 0:
        jobs = [job if job.is_over else _as_returned(job, 0) for job in jobs]

    def rank(found: tuple[Job, Outcome, Evidence]) -> int:
        job, outcome, _ = found
        if cause_of(outcome, required) is None:
            return 2
        return int((job.remove_reason or "").startswith("Node Error:") or not job.is_over)

    job, outcome, evidence = min((_examined(context, pending, job) for job in jobs), key=rank)
    outcome.time = outcome.time or time.time()
    if context.spec.post or cause_of(outcome, required):
        paths = dict.fromkeys(_path(context, job, name) for name in ("output", "error"))
        log, evidence.logs = traces.read_logs(
            [p for p in paths if p], evidence.since, context.policy
        )
        outcome.log = log or outcome.log
        outcome.log_note = None if outcome.log else _why_no_log(job, evidence)
    return outcome, evidence


def _as_returned(job: Job, returned: int) -> Job:
    """DAGMan's word stands where the log is silent."""
    if returned == REMOVED:
        return job.replace(
            status="removed", exit_code=None, remove_reason="The log does not say why"
        )
    code, signal = (returned, None) if returned >= 0 else (None, -returned)
    return job.replace(status="ended", exit_code=code, signal=signal if returned > -1000 else None)


def _examined(
    context: Context, pending: Mapping[str, Any], job: Job
) -> tuple[Job, Outcome, Evidence]:
    outcome = outcome_in_events(context.node, job, context.policy)
    evidence = Evidence(directory=context.directory, since=pending.get("time", 0))
    if job.reruns and job.started:
        evidence.since = max(evidence.since, job.started - 1)
    if context.policy.report["path"] and job.status == "ended" or outcome.hold_code == _OUTPUT_HOLD:
        _add_report(context, job, outcome, evidence)
    if pending.get("runner"):
        from crabwrap.attempt.runner.returned import read_back

        runner_job = context.runner_job(pending)
        told, report, evidence.dumps = read_back(runner_job, job, outcome)
        evidence.report = evidence.report or report
        evidence.roots = [evidence.dumps] if evidence.dumps else []
        if context.policy.report["required"] and outcome.report_code is None and not told.cause:
            told = told.replace(report_code=None)  # the runner's report is not the required one
        outcome = told
    return job, outcome, evidence


def _add_report(context: Context, job: Job, outcome: Outcome, evidence: Evidence) -> None:
    path = _path(context, job, "report")
    if not path:
        return
    try:
        report = evidence.report = traces.read_report(path, evidence.since)
    except traces.UnusableError as why:
        if context.policy.report["required"]:
            outcome.message = f"{path} {why}"
        return
    outcome.report_code = report["exitCode"]
    message, site = report.get("exitMsg"), report.get("executed_site")
    if isinstance(message, str) and outcome.report_code:
        outcome.message = message.strip()[:2000] or None
    if isinstance(site, str) and not outcome.site:  # the machine's own word comes first
        outcome.site = site.strip()[:255] or None


def _path(context: Context, job: Job, name: str) -> str | None:
    path = job.notes.get(name)
    if not path and name == "report" and context.policy.report["path"]:
        # The submit event has none: the policy was edited, or our lines were not included.
        before, after = variables(context.spec.variables)
        ids = dict.fromkeys(("Cluster", "ClusterId"), str(job.cluster))
        ids.update(dict.fromkeys(("Process", "ProcId"), str(job.proc)), JOB=context.dag_node)
        path = Description("", {**ids, **before}, after).expand(context.policy.report["path"])
    if not path or path == os.devnull:
        return None
    return os.path.join(context.directory, job.notes.get("initialdir", ""), path)


def _why_no_log(job: Job, evidence: Evidence) -> str | None:
    if not job.notes or job.started is None:
        return None
    if not (job.notes.get("error") or job.notes.get("output")):
        return "The submit file names no output or error file."
    if job.status == "ended" and evidence.logs:
        return (
            "The job wrote nothing, or success_exit_code kept its logs: stream_error = true helps."
        )
    return (
        "HTCondor returned no log, as when a job is held or removed. To keep it, set"
        " stream_error = true in the submit file, or turn on [runner] in the policy."
    )
