"""The DAG's other jobs, from the end of its event log."""

from __future__ import annotations

import time

from crabwrap.condor.events import unjudged_jobs
from crabwrap.core.learn.observation import Peer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.attempt.context import Context


def peers_of(context: Context, job_id: str | None) -> tuple[list[Peer], float]:
    """Those other than this job, and the time from which on they are all that started."""
    try:
        jobs, since = unjudged_jobs(context.run.log or "")
    except OSError:
        return [], 0
    now, site = time.time(), context.policy.pool.site_attribute.lower()
    peers = [
        Peer(
            host=job.host,
            site=job.slot.get(site),
            work=job.notes.get("work", "") if job.notes else None,
            started=job.started,
            # A start is rounded down to its second, so take care to claim no more than it ran.
            wall_s=int(now) - job.started if job.wall_s is None else job.wall_s,
            failed=None if job.status == "running" else job.exit_code != 0,
        )
        for job in jobs
        if job.host
        and job.started
        and job.status in ("running", "ended")
        and f"{job.cluster}.{job.proc}" != job_id
    ]
    return peers, since
