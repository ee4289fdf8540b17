"""Finds out what the event log leaves unsaid of a job that was held or removed."""

from __future__ import annotations

import errno
import os
import re
import time

from crabwrap.attempt.context import Context
from crabwrap.condor.job import Job
from crabwrap.condor.outcomes import outcome_of
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.holds import missing_path
from crabwrap.core.outcome import Outcome

_INPUT_HOLD = 13


def add_unsaid(context: Context, job: Job, outcome: Outcome) -> None:
    if (
        outcome.memory_used_mb is None
        and outcome.wall_s
        and "Usage" in (outcome.remove_reason or "")
    ):
        _add_use_from_history(context, job, outcome)
    if outcome.hold_code == _INPUT_HOLD:
        _unmask(context, job, outcome)
    if outcome.hold_subcode == 2:
        _look_for_path(context, outcome)


def _add_use_from_history(context: Context, job: Job, outcome: Outcome) -> None:
    """The schedd's own policy removed the job for its use, which DAGMan's log does not have."""
    from crabwrap.condor.commands import query
    from crabwrap.condor.jobads import Ad, job_in

    its = f"ClusterId == {job.cluster} && ProcId == {job.proc}"
    for wait_s in (0, 2):  # its ad may still be on its way there
        time.sleep(wait_s)
        try:
            ads = query("condor_history", its, "-limit", "1", "-scanlimit", "5000", patient=False)
        except CrabwrapError:
            return
        for ad in ads:
            told = outcome_of(
                outcome.node, job_in(Ad.from_json(ad), context.policy), context.policy
            )
            outcome.memory_used_mb, outcome.disk_used_mb = (
                told.memory_used_mb or 0,
                told.disk_used_mb,
            )
            return


def _look_for_path(context: Context, outcome: Outcome) -> None:
    """If it is here, then it has just come, or the worker has lost its mount."""
    missing = missing_path(outcome)
    if missing and os.path.exists(os.path.join(context.directory, missing[0])):
        outcome.findings = {"is_there": missing[0]}


def _unmask(context: Context, job: Job, outcome: Outcome) -> None:
    """When an input fails, the worker sends the files of a failed job, which do not exist yet.

    Where we have named any, HTCondor 23 then tells of those in place of the input.
    """
    pattern = r"reading from file .*/(\.crabwrap-return|_condor_std(out|err)): \(errno 2\).*"
    if not re.search(pattern, outcome.hold_reason or ""):
        return
    start = (outcome.hold_reason or "").partition("reading from file ")[0]
    if found := _first_unreadable(context, job):
        path, number = found
        said = f"{start}reading from file {path}: (errno {number}) {os.strerror(number)}"
        outcome.hold_subcode, outcome.hold_reason = number, said
    else:
        outcome.hold_subcode = 0
        outcome.hold_reason = "Transfer input files failure. HTCondor has lost the details."


def _first_unreadable(context: Context, job: Job) -> tuple[str, int] | None:
    """Its path, and the error's number. URLs, and names from a queue's items, are passed."""
    description = context.describe_if_readable(job)
    if not description:
        return None
    folder = description.initial_folder
    listed = description.value("transfer_input_files", "TransferInputFiles") or ""
    names = [*listed.strip('"').split(","), description.value("input", "stdin") or ""]
    paths = [os.path.join(folder, name.strip()) for name in names if name.strip()]
    if description.is_on("transfer_executable") is not False:
        paths.append(description.value("executable") or "")
    for name in paths:
        path = os.path.normpath(os.path.join(context.directory, name))
        if "$" not in name and "://" not in name and not os.access(path, os.R_OK):
            return path, errno.EACCES if os.path.exists(path) else errno.ENOENT
    return None
