"""Turns an attempt's events, report and logs into its outcome."""

from __future__ import annotations

import os
import re
import time

from crabwrap.attempt import traces
from crabwrap.attempt.jobs import REMOVED
from crabwrap.condor.job import Job
from crabwrap.condor.outcomes import note_lowering, outcome_of
from crabwrap.core.causes import OUTPUT_HOLD, cause_of, speaks_for_node
from crabwrap.core.evidence import Evidence
from crabwrap.core.outcome import Outcome
from crabwrap.core.text import shortened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.core.node import Pending


def gather(
    context: Context, pending: Pending, jobs: Sequence[Job], returned: int | None
) -> tuple[Outcome, Evidence]:
    """`returned` is DAGMan's $RETURN, where it is known."""
    counted = _that_count(jobs, returned)
    if not pending.several:
        return _of_node(context, pending, [_examined(context, pending, job) for job in counted])
    from crabwrap.attempt.several import Tally

    tally = Tally(context, pending, jobs)
    examined = [_examined(context, pending, job) for job in counted if not tally.is_skipped(job)]
    if examined:
        outcome, evidence = _of_node(context, pending, examined)
    else:
        outcome = tally.of_skipped(counted, returned)
        evidence = Evidence(directory=context.directory, since=pending.time)
    return tally.completed(outcome, [(job, its) for job, its, _ in examined]), evidence


def _that_count(jobs: Sequence[Job], returned: int | None) -> Sequence[Job]:
    if returned and not any(job.exit_code or job.signal or job.status == "removed" for job in jobs):
        jobs = [_as_returned(jobs[-1], returned)]
    elif returned == 0:
        jobs = _not_tolerated([job if job.is_over else _as_returned(job, 0) for job in jobs])
    return [job for job in jobs if job.is_over] or jobs


def _of_node(
    context: Context, pending: Pending, examined: Sequence[tuple[Job, Outcome, Evidence]]
) -> tuple[Outcome, Evidence]:
    required = context.policy.report.required
    outcome = speaks_for_node([outcome for _, outcome, _ in examined], required)
    job, _, evidence = next(found for found in examined if found[1].job_id == outcome.job_id)
    outcome.time = outcome.time or time.time()
    if context.spec.post or cause_of(outcome, required):
        paths = dict.fromkeys(_path(context, job, name) for name in ("output", "error"))
        log, evidence.logs = traces.read_logs(
            [p for p in paths if p], evidence.since, context.policy
        )
        outcome.log = log or outcome.log
        outcome.log_note = None if outcome.log else _why_no_log(pending, job, outcome)
        if "OutOfMemoryError" in (outcome.log or "") and (heap := _fixed_heap(context)):
            outcome.findings = {**outcome.findings, "fixed_heap": heap}
    return outcome, evidence


def _not_tolerated(jobs: list[Job]) -> list[Job]:
    """DAGMan 25 can let a node succeed though some of its jobs failed. Those then do not count.

    One that we took out of the queue does: without us, DAGMan would have waited for it.
    """
    kept = [j for j in jobs if j.exit_code == 0 or (j.remove_reason or "").startswith("crabwrap ")]
    return kept if any(job.exit_code == 0 for job in kept) else jobs


def _as_returned(job: Job, returned: int) -> Job:
    """DAGMan's word stands where the log is silent."""
    if returned == REMOVED:
        return job.replace(
            status="removed", exit_code=None, remove_reason="The log does not say why"
        )
    code, signal = (returned, None) if returned >= 0 else (None, -returned)
    return job.replace(status="ended", exit_code=code, signal=signal if returned > -1000 else None)


def _examined(context: Context, pending: Pending, job: Job) -> tuple[Job, Outcome, Evidence]:
    outcome = outcome_of(context.node, job, context.policy)
    if pending.lowerable:
        note_lowering(job, outcome, pending.lowerable)
    evidence = Evidence(directory=context.directory, since=pending.time)
    if job.reruns and job.started:
        evidence.since = max(evidence.since, job.started - 1)
    if outcome.is_held or outcome.remove_reason:
        from crabwrap.attempt.stopped import add_unsaid

        add_unsaid(context, job, outcome)
    if job.status == "ended" or outcome.hold_code == OUTPUT_HOLD or outcome.exit_code is not None:
        _add_report(context, job, outcome, evidence)
    if pending.runner:
        from crabwrap.attempt.runner.returned import read_back

        runner_job = context.runner_job(pending)
        told, report, evidence.dumps = read_back(runner_job, job, outcome)
        evidence.report = evidence.report or report
        evidence.roots = [evidence.dumps] if evidence.dumps else []
        if context.policy.report.required and outcome.report_code is None and not told.cause:
            told = told.replace(report_code=None)  # the runner's report is not the required one
        outcome = told
    return job, outcome, evidence


def _add_report(context: Context, job: Job, outcome: Outcome, evidence: Evidence) -> None:
    path = _path(context, job, "report") if context.policy.report.path or outcome.is_held else None
    if not path:
        return
    try:
        report = evidence.report = traces.read_report(path, evidence.since)
    except traces.UnusableError as why:
        if context.policy.report.required:
            outcome.message = f"{path} {why}"
        return
    outcome.report_code = report["exitCode"]
    message, site = report.get("exitMsg"), report.get("executed_site")
    if isinstance(message, str) and outcome.report_code:
        outcome.message = shortened(message.strip(), 2000) or None
    if isinstance(site, str) and not outcome.site:  # the machine's own word comes first
        outcome.site = site.strip()[:255] or None


def _path(context: Context, job: Job, name: str) -> str | None:
    path = job.notes.get(name)
    if not path and name == "report" and context.policy.report.path:
        # The submit event has none: the policy was edited, or our lines were not included.
        from crabwrap.condor.dagfile import variables
        from crabwrap.condor.submit import Description

        before, after = variables(context.spec.variables)
        known = {**job.id_macros, "JOB": context.dag_node, **before}
        path = Description("", known, after).expand(context.policy.report.path)
    if not path or path == os.devnull:
        return None
    return os.path.join(context.directory, job.notes.get("initialdir", ""), path)


def _fixed_heap(context: Context) -> str | None:
    """Java's -Xmx, where the submit file gives it a size that does not follow the request."""
    description = context.describe_if_readable()
    if not description or re.search(r"(?i)-Xmx\S*memory", description.head):
        return None
    keys = ("arguments", "args", "java_vm_args", "environment", "shell")
    found = re.search(r"-Xmx[0-9]+[kKmMgG]?", " ".join(description.value(k) or "" for k in keys))
    return found[0] if found else None


def _why_no_log(pending: Pending, job: Job, outcome: Outcome) -> str | None:
    if not job.notes or job.started is None:
        return None
    has_ended, hope = cause_of(outcome) in ("exit", "signal"), " Any retry is set up to bring one."
    if job.notes.get("error", os.devnull) == os.devnull:
        return "The submit file names no error file." + hope * has_ended
    if not has_ended:
        return (
            "HTCondor returned no log, as when a job is held or removed. To keep it, set"
            " stream_error = true in the submit file, or turn on [runner] in the policy."
        )
    return pending.no_log or "The job wrote nothing."
