"""Says when notices do not reach a person, who would take the silence for good news."""

from __future__ import annotations

from collections.abc import Iterator

from crabwrap.analysis.cures import as_argument
from crabwrap.analysis.standing import Status
from crabwrap.analysis.waits import clock
from crabwrap.core.text import command_line
from crabwrap.store.notices import load_ledgers, load_watcher_job
from crabwrap.store.paths import Paths, short_path


def unsent(status: Status) -> Iterator[str]:
    channels, dagman = status.policy.notify.channels, status.dagman
    if channels and dagman.is_alive and (said := why_unwatched(status.paths, dagman.cluster)):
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


def why_unwatched(paths: Paths, dagman: int | None) -> str | None:
    job = load_watcher_job(paths.folder)
    if job.dagman != dagman or not (job.refusal or job.has_left):
        return None
    why = f"was refused: {' '.join(job.refusal.split())}" if job.refusal else "has left the queue."
    return f"No notice will come of its end. Its watcher's job {why} To try again: {_notify(paths)}"


def _notify(paths: Paths) -> str:
    return command_line("crabwrap", "notify", as_argument(short_path(paths.source)))
