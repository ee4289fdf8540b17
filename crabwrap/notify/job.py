"""The watcher as a job of its own, beside DAGMan's.

The schedd kills all that DAGMan has started when DAGMan ends. So only another job can tell of that
end with no FINAL node, and of a removal. It is in the scheduler universe, which works wherever
DAGMan does. That has few places, so the job gives its own up to any DAGMan that waits for one.
"""

from __future__ import annotations

import os
import sys
from urllib.parse import quote

from crabwrap.condor.commands import run_once, some_jobs
from crabwrap.condor.submit import literal
from crabwrap.core.errors import CrabwrapError
from crabwrap.notify.channels import PASSED_ON
from crabwrap.store.notices import WatcherJob, load_watcher_job, save_watcher_job
from crabwrap.store.paths import Paths

AGAIN = 75  # the exit code by which it goes back to the queue
# The schedd gives a job's program another name, and Python then does not find its environment.
_THROUGH_SHELL = ("-c", 'exec "$0" "$@"')
# From a hook, these would make the job a part of DAGMan's.
_DAGMANS_OWN = ("ANCESTOR_*", "*DAGMAN_LOG", "JOB_AD", "SCRATCH_DIR")


def submit_once(paths: Paths, dagman: int, insist: bool = False) -> None:
    """What goes wrong is stored, for `status` to show.

    A job that has left the queue may have been removed on purpose, so only a command can `insist`.
    """
    folder = paths.folder
    with folder.lock("launch"):
        last, job = load_watcher_job(folder), WatcherJob(dagman=dagman)
        was_submitted = last.dagman == dagman and not last.refusal
        if was_submitted and not (last.has_left or _has_left(dagman)):
            return
        if was_submitted and not insist:
            job.has_left = True
        else:
            try:
                _submit(paths, dagman)
            except CrabwrapError as error:
                job.refusal = str(error)
        if job != last:
            save_watcher_job(folder, job)


def _has_left(dagman: int) -> bool:
    try:
        return not some_jobs(f"CrabwrapWatches =?= {dagman} && JobStatus != 3", 1)
    except CrabwrapError:
        return False


def _submit(paths: Paths, dagman: int) -> None:
    state, *dags = (quote(os.fsencode(p)) for p in (paths.folder.path, paths.source, paths.wrapped))
    words = ["-m", "crabwrap.notify", state, str(dagman), *dags]
    passed = [*PASSED_ON, "_CONDOR_*", *(f"!_CONDOR_{name}" for name in _DAGMANS_OWN)]
    lines = [
        "universe = scheduler",
        "executable = /bin/sh",
        f"arguments = {_arguments(*_THROUGH_SHELL, sys.executable, *words)}",
        "initialdir = /",  # so that Python takes none of the user's files for a module
        f"getenv = {','.join(passed)}",
        "priority = -1000000",
        "notification = never",
        f"on_exit_remove = ExitBySignal || ExitCode =!= {AGAIN}",
        "periodic_remove = JobStatus == 5 && HoldReasonCode =!= 1",
        f"batch_name = crabwrap-watcher+{dagman}",
        f"MY.CrabwrapWatches = {dagman}",
        "MY.DisableCoolDown = true",
    ]
    run_once(["condor_submit", *lines, "-file", os.devnull, "-queue", "1"], "/", timeout=60)


def _arguments(*words: str) -> str:
    quoted = (literal(word).replace("'", "''").replace('"', '""') for word in words)
    return '"' + " ".join(f"'{word}'" for word in quoted) + '"'


def is_in_the_way() -> bool:
    """Whether anyone's DAGMan has waited a while for a place."""
    waits = "JobUniverse == 7 && JobStatus == 1 && time() - EnteredCurrentStatus > 30"
    try:
        return bool(some_jobs(f'{waits} && regexp("condor_dagman$", Cmd)', 1))
    except CrabwrapError:
        return False
