"""Finds a user's DAGs: all the recent ones, or the one that a job belongs to."""

from __future__ import annotations

import os
import pwd
import time
from collections.abc import Callable, Iterator
from typing import Any

from crabwrap.analysis.standing import Status
from crabwrap.condor.classads import quoted
from crabwrap.condor.commands import query
from crabwrap.core.errors import CrabwrapError
from crabwrap.store.experience import Experience
from crabwrap.store.paths import Paths, locate
from crabwrap.store.run import load_run
from crabwrap.store.wrapping import load_wrapping

RECENT_DAYS = 7
_LOG = ".dagman.log"
_ATTRIBUTES = ("-attributes", "UserLog,Iwd,DAGManJobId,CrabwrapWatches")


def my_dags(warn: Callable[[str], None]) -> list[Paths]:
    """Those in the queue, and those that were wrapped or ran lately. No sub-DAGs."""
    found = {paths.folder.home: paths for paths in _located(_queued(warn))}
    since = time.time() - RECENT_DAYS * 86400
    for paths in _located(Experience().all_dags()):
        if _last_heard_of(paths) > since and not _is_inner(paths):
            found.setdefault(paths.folder.home, paths)
    return list(found.values())


def dag_of_job(cluster: int) -> Paths:
    """The job can be DAGMan's, a node's or a watcher's, and may have left the queue."""
    ad = _ad_of(cluster)
    if not _dag_in(ad) and (above := ad.get("DAGManJobId", ad.get("CrabwrapWatches"))):
        ad = _ad_of(above) if isinstance(above, int) else {}
    if dag := _dag_in(ad):
        return locate(dag)
    raise CrabwrapError(f"Job {cluster} belongs to no DAG. To list your DAGs: crabwrap status")


def worst_first(status: Status) -> tuple[int, float]:
    """A key for sorting. Of equals, the newest comes first."""
    ranks = (
        status.state == "failed",
        status.needs_a_person,
        status.is_halted or any(each.is_paused for each in status.with_inner()),
        status.dagman.is_alive,
        status.state == "pending",
        True,
    )
    return ranks.index(True), -status.dagman.submitted


def _ad_of(cluster: int) -> dict[str, Any]:
    its = f"ClusterId == {cluster}"
    for program in ("condor_q", "condor_history"):
        for ad in query(program, its, "-limit", "1", *_ATTRIBUTES, patient=False):
            return ad
    raise CrabwrapError(
        f"{cluster} is no file, and no job in the queue or its history."
        " To list your DAGs: crabwrap status"
    )


def _dag_in(ad: dict[str, Any]) -> str | None:
    log = os.path.join(str(ad.get("Iwd", "")), str(ad.get("UserLog", "")))
    return log.removesuffix(_LOG) if log.endswith(_LOG) else None


def _queued(warn: Callable[[str], None]) -> list[str]:
    owner = quoted(pwd.getpwuid(os.getuid()).pw_name)
    tops = f"JobUniverse == 7 && Owner == {owner} && isUndefined(DAGManJobId)"
    try:
        return list(
            filter(None, map(_dag_in, query("condor_q", tops, *_ATTRIBUTES, patient=False)))
        )
    except CrabwrapError as error:
        warn(f"The queue could not be asked, so a DAG may be missing. {error}")
        return []


def _located(names: list[str]) -> Iterator[Paths]:
    """Without those that crabwrap has never run, or whose folder is gone."""
    for name in names:
        try:
            paths = locate(name)
        except (CrabwrapError, OSError):
            continue
        if os.path.isdir(paths.folder.nodes):
            yield paths


def _last_heard_of(paths: Paths) -> float:
    """A DAGMan that runs writes to its dagman.out every ten minutes."""
    outs = (f"{dag}.dagman.out" for dag in (paths.source, paths.wrapped))
    files = filter(os.path.exists, (*outs, paths.folder.dag_file))
    return max(map(os.path.getmtime, files), default=0)


def _is_inner(paths: Paths) -> bool:
    try:
        run = load_run(paths.folder, mend=False)  # a sub-DAG can also be submitted by itself
        return bool(run.top if run.number else load_wrapping(paths.folder).top)
    except (CrabwrapError, OSError):
        return False  # whoever reads its state will say what is wrong
