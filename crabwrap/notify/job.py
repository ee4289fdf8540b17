"""The watcher as a job of its own, beside DAGMan's.

The schedd kills all that DAGMan has started when DAGMan ends. So only another job can tell of that
end with no FINAL node, and of a removal. It is in the scheduler universe, which works wherever
DAGMan does. That has few places, so the job gives its own up to any DAGMan that waits for one.
"""

from __future__ import annotations

import os
import re
import sys
from urllib.parse import quote

from crabwrap.analysis.unsent import state_of
from crabwrap.condor.commands import run_once, some_jobs
from crabwrap.condor.submit import escaped
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import shortened
from crabwrap.notify.channels import PASSED_ON
from crabwrap.store.notices import load_watcher_job, save_watcher_job
from crabwrap.store.paths import Paths

AGAIN = 75  # the exit code by which it goes back to the queue
# The schedd gives a job's program another name, and Python then does not find its environment.
_THROUGH_SHELL = ("-c", 'exec "$0" "$@"')
# From a hook, these would make the job a part of DAGMan's.
_DAGMANS_OWN = ("ANCESTOR_*", "*DAGMAN_LOG", "JOB_AD", "SCRATCH_DIR")


def submit_once(paths: Paths, dagman: int, again: bool = False) -> None:
    """A refusal is stored, for `status` to show.

    A job that has left the queue may have been removed on purpose: only a command says `again`.
    """
    with paths.folder.lock("launch"):
        job = load_watcher_job(paths.folder)
        if job.dagman == dagman and job.cluster and not (again and state_of(job) == "gone"):
            return
        job.dagman, job.cluster, job.refusal = dagman, None, None
        try:
            job.cluster = _submit(paths, dagman)
        except CrabwrapError as error:
            job.refusal = str(error)
        save_watcher_job(paths.folder, job)


def _submit(paths: Paths, dagman: int) -> int:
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
    argv = ["condor_submit", "-terse", *lines, "-file", os.devnull, "-queue", "1"]
    said = run_once(argv, "/", timeout=60)
    if not (cluster := re.search(r"(?m)^([0-9]+)\.0 - ", said)):
        raise CrabwrapError(f"condor_submit named no job. It said: {shortened(said)}")
    return int(cluster[1])


def _arguments(*words: str) -> str:
    return '"' + " ".join(f"'{escaped(word)}'" for word in words) + '"'


def is_in_the_way(started: float) -> bool:
    """Whether anyone's DAGMan has waited a while for a place.

    One that was idle when this job `started` would have gone first, so it waits for something else.
    """
    since = f"EnteredCurrentStatus >= {int(started) - 2} && EnteredCurrentStatus < time() - 30"
    waits = f'JobUniverse == 7 && JobStatus == 1 && {since} && regexp("condor_dagman$", Cmd)'
    try:
        return bool(some_jobs(waits, 1))
    except CrabwrapError:
        return False
