"""Says when notices do not reach a person, who would take the silence for good news."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from crabwrap.analysis.standing import Status
from crabwrap.analysis.waits import clock
from crabwrap.condor.commands import query
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line
from crabwrap.store.notices import WatcherJob, load_ledgers, load_watcher_job
from crabwrap.store.paths import Paths, as_argument, short_path

_REMOVED, _HELD = 3, 5  # as a JobStatus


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
    state = state_of(job) if ask else None
    if state == "gone":
        return f"{said} has left the queue. To submit another: {_notify(paths)}"
    return f"{said} is held. Release it: condor_release {job.cluster}" if state == "held" else None


def state_of(job: WatcherJob) -> Literal["gone", "held", "well"] | None:
    """None if the schedd does not say."""
    try:
        its = f"ClusterId == {job.cluster}"
        ads = query("condor_q", its, "-attributes", "JobStatus", patient=False)
    except CrabwrapError:
        return None
    statuses = {ad.get("JobStatus") for ad in ads} - {_REMOVED}
    return "gone" if not statuses else "held" if _HELD in statuses else "well"


def _notify(paths: Paths) -> str:
    return command_line("crabwrap", "notify", as_argument(short_path(paths.source)))
