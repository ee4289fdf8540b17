"""Tells which run a hook belongs to, and whether a new one resumes, resubmits or starts afresh."""

from __future__ import annotations

import os
import time

from crabwrap.condor import dagman
from crabwrap.condor.events import begins_before
from crabwrap.store.folder import source_name
from crabwrap.store.halt import link_ahead
from crabwrap.store.pack import unpack
from crabwrap.store.run import DagRun, load_run, save_run, start_afresh

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder
    from crabwrap.store.wrapping import Wrapping


def copy_that_calls(folder: Folder, caller: dagman.Caller | None) -> str | None:
    """A wrapped file names its state folder, so a copy of it calls the original's hooks.

    If the DAGMan that calls runs such a copy, this returns where the copy's state would be.
    """
    if not (caller and caller.dag) or caller.arguments.count("-dag") > 1:
        return None
    twin = folder.beside(os.path.realpath(caller.dag))
    return twin if folder.has_left(twin) else None


def current_run(folder: Folder, policy: Policy, caller: dagman.Caller | None) -> DagRun:
    run = load_run(folder)
    if caller is None or _is_of(run, caller):
        return run
    # Asked before the lock is taken, for which every other hook would wait.
    from crabwrap.condor.commands import settings
    from crabwrap.condor.thresholds import thresholds_in

    releases = settings("SYSTEM_PERIODIC_RELEASE").values()
    defaults = settings("JOB_DEFAULT_REQUEST")
    thresholds = thresholds_in(settings("SUBMIT_REQUIREMENT_"))
    with folder.lock("run"):
        run = old = load_run(folder)
        if not _is_of(run, caller):
            run = _next_run(folder, run, caller)
            run.schedd_releases = any(value.lower() != "false" for value in releases)
            keys = {
                name: f"JOB_DEFAULT_{name.upper()}" for name in ("RequestMemory", "RequestDisk")
            }
            run.default_requests = {n: defaults[key] for n, key in keys.items() if key in defaults}
            run.thresholds = thresholds
            save_run(folder, run)
    unpack(folder)
    if run.has_ad and not caller.is_inner:
        from crabwrap.store.experience import Experience

        Experience.of(folder).note_run(folder, folder.path)
    if run.renewals > old.renewals:
        from crabwrap.attempt.learning import note_resubmit

        note_resubmit(folder, policy)
    return run


def _is_of(run: DagRun, caller: dagman.Caller) -> bool:
    return run.cluster == caller.cluster and caller.identity in (run.identity, str(run.cluster))


def _next_run(folder: Folder, old: DagRun, caller: dagman.Caller) -> DagRun:
    from crabwrap.condor.rescue import latest_rescue
    from crabwrap.store.wrapping import load_wrapping

    log, flags = dagman.node_log(caller.dag, caller.out), caller.arguments
    always_post = dagman.said_last(caller.out, "DAGMAN_ALWAYS_RUN_POST setting: ").startswith(
        "True"
    )
    run = old.replace(
        cluster=caller.cluster,
        first_cluster=old.first_cluster or caller.cluster,
        identity=caller.identity,
        dag=caller.dag,
        log=log,
        out=caller.out,
        numbered=flags.count("-dag") > 1,
        always_post="-alwaysrunpost" in flags
        or (always_post and "-dontalwaysrunpost" not in flags),
        stale=None,
        top=None,
    )
    is_resubmit = True
    wrapping = load_wrapping(folder)
    if caller.is_inner and wrapping.top:
        top = dagman.latest_dagman(wrapping.top)
        run.top_cluster = top.cluster if top else None
        is_resubmit = run.top_cluster != old.top_cluster
        run.stale = _stale(wrapping)
        run.top = source_name(wrapping.top)
    if wrapping.source:
        link_ahead(folder, wrapping, flags)
    if old.cluster and log and os.path.exists(log) and begins_before(log, caller.cluster):
        return run  # it has recovered, and goes on with the old log

    run.number, run.started, run.chosen = old.number + 1, time.time(), False
    rescue = caller.dag and latest_rescue(caller.dag + "_multi" * run.numbered)
    # A resubmit goes on without a rescue file only where DAGMan has never written one.
    goes_on = rescue or (
        old.chosen
        and "-force" not in flags
        and not dagman.said_last(caller.out, dagman.WRITING_RESCUE)
    )
    if old.cluster and (caller.starts_over or not goes_on):
        start_afresh(folder)
        return run.replace(first_cluster=caller.cluster)
    if old.cluster and is_resubmit and not old.chosen:
        run.renewals += 1
    if rescue and not run.numbered:
        from crabwrap.attempt.undone import reopen_undone

        reopen_undone(folder, old, rescue)
    return run


def _stale(wrapping: Wrapping) -> str | None:
    """DAGMan has read our copy of a sub-DAG. An earlier node may have rewritten the original."""
    from crabwrap.condor.submit import read_source
    from crabwrap.core.text import digest

    source = wrapping.source
    if not os.path.exists(source) or digest(read_source(source, 2**31), 16) == wrapping.digest:
        return None
    return f"{source} has changed since it was wrapped. Resubmit the top DAG, which wraps it again."
