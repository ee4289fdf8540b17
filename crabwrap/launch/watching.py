"""What a command does for a DAG's watcher."""

from __future__ import annotations

import os
import time

from crabwrap.analysis.dagman import dagman_of
from crabwrap.analysis.status import status_of
from crabwrap.core.errors import CrabwrapError
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.notices import load_ledgers, load_watcher_job, save_watcher_job
from crabwrap.store.paths import Paths
from crabwrap.store.run import load_run

_MOST_ENDS = 10
_PATIENCE_S = 10


def start_watching(paths: Paths) -> None:
    """If its policy has [notify]. A hook would too, but a DAG can end, or idle long, with none."""
    folder = paths.folder
    try:
        dagman, run = dagman_of(paths, ask=False).cluster, load_run(folder, mend=False)
        is_inner = run.top and run.cluster == dagman  # then the top DAG's watcher serves
        if dagman and not is_inner and policy_in_force(folder, keep=False)[0].notify.channels:
            from crabwrap.notify.job import submit_once

            submit_once(paths, dagman, again=True)
    except (CrabwrapError, OSError) as error:  # the DAG runs, so the command has not failed
        folder.log(f"The watcher is left to the hooks: {error}")


def note_end(paths: Paths) -> None:
    """Call this before changing anything for the next run, of which alone a watcher could tell."""
    folder = paths.folder
    if not os.path.exists(folder.watcher_file):
        return
    with folder.lock("launch"):
        job, seen, dagman = load_watcher_job(folder), load_ledgers(folder), dagman_of(paths, False)
        if seen.dagman == job.dagman:  # it has taken in the earlier ones
            job.ends = []
        is_seen = seen.dagman == dagman.cluster and seen.has_ended
        if dagman.has_ended and job.dagman == dagman.cluster and not is_seen:
            from crabwrap.notify.concerns import end_of

            end = end_of(status_of(paths, ask=False)).replace(cures=[])
            job.ends = [*(each for each in job.ends[-_MOST_ENDS:] if each.key != end.key), end]
        save_watcher_job(folder, job)


def let_watcher_finish(folder: Folder) -> None:
    """For a run that has just ended. One whose command fails would stay for minutes."""
    deadline = time.monotonic() + _PATIENCE_S
    while os.path.exists(folder.watcher_file) and time.monotonic() < deadline:
        try:
            with folder.lock("watcher", wait=False):
                return
        except BlockingIOError:
            time.sleep(0.2)
