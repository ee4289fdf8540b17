"""Submits a DAG's watcher. Its hooks would too, but it can end, or idle for long, with none."""

from __future__ import annotations

from crabwrap.analysis.dagman import dagman_of
from crabwrap.core.errors import CrabwrapError
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.paths import Paths
from crabwrap.store.run import load_run


def start_watching(paths: Paths) -> None:
    """If its policy has [notify]. A sub-DAG is left to the top DAG's watcher."""
    folder = paths.folder
    try:
        dagman, run = dagman_of(paths, ask=False).cluster, load_run(folder, mend=False)
        is_inner = run.top and run.cluster == dagman
        if dagman and not is_inner and policy_in_force(folder, keep=False)[0].notify.channels:
            from crabwrap.notify.job import submit_once

            submit_once(paths, dagman, insist=True)
    except (CrabwrapError, OSError) as error:  # the DAG runs, so the command has not failed
        folder.log(f"The watcher is left to the hooks: {error}")
