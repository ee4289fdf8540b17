"""What else is going on: the DAG's other jobs, and the pool's other hosts."""

from __future__ import annotations

import os
import time
from functools import cache

from crabwrap.condor.classads import is_at
from crabwrap.condor.events import recent_jobs
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn.observation import Peer, Surroundings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context

_LOG_BYTES = 2 * 1024**2


def surroundings(context: Context, job_id: str | None = None) -> Surroundings:
    @cache
    def peers() -> Sequence[Peer]:
        return _peers(context, job_id)

    def has_other_host(hosts: Sequence[str], sites: Sequence[str]) -> bool:
        return bool(other_hosts(context, hosts, sites))

    def outlasting(seconds: float) -> int:
        from crabwrap.condor.commands import query

        log = context.run.log
        if not log or not os.path.exists(log) or os.path.getsize(log) <= _LOG_BYTES:
            return 0  # the peers are all that there is
        running = f"DAGManJobId =?= {context.run.cluster} && JobStatus == 2"
        old = f"time() - EnteredCurrentStatus >= {seconds}"
        return len(query("condor_q", f"{running} && {old}", "-attributes", "ProcId", patient=False))

    return Surroundings(peers=peers, has_other_host=has_other_host, outlasting=outlasting)


def _peers(context: Context, job_id: str | None) -> list[Peer]:
    try:
        jobs = recent_jobs(context.run.log or "", _LOG_BYTES)
    except OSError:
        return []
    now, site = time.time(), context.policy.pool.site_attribute.lower()
    done = {job.cluster for job in jobs if job.judged is not None}
    return [
        Peer(
            host=job.host,
            site=job.slot.get(site),
            work=job.notes.get("work"),
            started=job.started,
            # A start is rounded down to its second, so take care to claim no more than it ran.
            wall_s=int(now) - job.started if job.wall_s is None else job.wall_s,
            failed=None if job.status == "running" else job.exit_code != 0,
        )
        for job in jobs
        if job.host
        and job.started
        and job.status in ("running", "ended")
        and job.cluster not in done
        and f"{job.cluster}.{job.proc}" != job_id
    ]


def other_hosts(
    context: Context,
    hosts: Sequence[str],
    sites: Sequence[str],
    wanted: str = "true",
    most: int = 1,
) -> list[tuple[str, str | None]]:
    """The collector's hosts, with their sites, but for these. None if it cannot say."""
    from crabwrap.condor.commands import query

    site = context.policy.pool.site_attribute
    constraint = f"({wanted}) && !({is_at(hosts, sites, site)})".replace("TARGET.", "")
    flags = ("-attributes", f"Machine,{site}", "-limit", str(most))
    try:
        ads = query("condor_status", constraint, *flags, patient=False)
    except CrabwrapError:
        return []
    lowered = [{name.lower(): value for name, value in ad.items()} for ad in ads]
    return [(ad.get("machine", ""), ad.get(site.lower())) for ad in lowered]
