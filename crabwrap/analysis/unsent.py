"""Says when notices do not reach a person, who would take the silence for good news."""

from __future__ import annotations

from collections.abc import Iterator

from crabwrap.analysis.cures import as_argument
from crabwrap.analysis.standing import Status
from crabwrap.analysis.waits import clock
from crabwrap.condor.commands import query
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line
from crabwrap.store.notices import load_ledgers, load_watcher_job
from crabwrap.store.paths import Paths, short_path


def unsent(status: Status, ask: bool) -> Iterator[str]:
    channels, dagman = status.policy.notify.channels, status.dagman
    if channels and dagman.is_alive and (said := why_unwatched(status.paths, dagman.cluster, ask)):
        yield said
    for channel, ledger in load_ledgers(status.paths.folder).channels.items() if channels else ():
        if ledger.error and channel in channels:
            again = f" It is tried again at {clock(ledger.retry_time)}."
            yield (
                f"A notice by {channel} failed at {clock(ledger.failed)}:"
                f" {ledger.error.rstrip('.')}."
                f"{again * bool(dagman.is_alive and ledger.failures)}"
                f" To send a trial: {_notify(status.paths)}"
            )


def why_unwatched(paths: Paths, dagman: int | None, ask: bool = False) -> str | None:
    """For a DAG that runs. `ask` lets it look for the watcher's job in the queue."""
    job, said = load_watcher_job(paths.folder), "No notice will come of its end: its watcher's job"
    if job.dagman != dagman or dagman is None:
        return None
    if job.refusal:
        return f"{said} was refused. {' '.join(job.refusal.split())} To try again: {_notify(paths)}"
    jobs = watchers_of(dagman) if ask else None
    if jobs == {}:
        return f"{said} has left the queue. To submit another: {_notify(paths)}"
    if jobs and all(jobs.values()):
        return f"{said} is held. Release it: condor_release {max(jobs)}"
    return None


def watchers_of(dagman: int) -> dict[int, bool] | None:
    """Each job's cluster, and whether it is held. None if the schedd does not say."""
    its, flags = f"CrabwrapWatches =?= {dagman} && JobStatus != 3", "ClusterId,JobStatus"
    try:
        ads = query("condor_q", its, "-attributes", flags, patient=False)
    except CrabwrapError:
        return None
    return {ad["ClusterId"]: ad["JobStatus"] == 5 for ad in ads}


def _notify(paths: Paths) -> str:
    return command_line("crabwrap", "notify", as_argument(short_path(paths.source)))
