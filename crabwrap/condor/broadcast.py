"""Brings the jobs in the queue up to date with barring.py's macros, by condor_qedit."""

from __future__ import annotations

import os
import time

from crabwrap.condor.barring import TOLD
from crabwrap.condor.classads import quoted
from crabwrap.condor.commands import edit_jobs, some_jobs
from crabwrap.condor.lowered import LOWERED_AT
from crabwrap.condor.requests import DISK, MEMORY, runtime_requests
from crabwrap.condor.sizes import in_queue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from crabwrap.core.policy import Policy

# A job counts as running while a vacating claim refuses it, and is then idle again.
_UNSTARTED = "(JobStatus == 1 || JobStatus == 2 && isUndefined(JobCurrentStartExecutingDate))"
_CANDIDATES = 50  # for a trial


def _of_dag(dag_id: str) -> str:
    return f"CrabwrapDag =?= {quoted(dag_id)}"


def push_barring(dag_id: str, old: Mapping[str, str], new: Mapping[str, str]) -> None:
    """The jobs that were told `old` get the changes. Any others get it all."""
    # An edit tests its constraint for each attribute anew, so TOLD has to come last.
    whole = {key[3:]: value for key, value in new.items() if key.startswith("MY.") and key != TOLD}
    changes = {name: value for name, value in whole.items() if old.get(f"MY.{name}") != value}
    told = {TOLD[3:]: new[TOLD]}
    if TOLD in old and changes and len(whole) > 2:
        edit_jobs(f"{_of_dag(dag_id)} && {TOLD[3:]} =?= {old[TOLD]}", {**changes, **told})
    edit_jobs(f"{_of_dag(dag_id)} && {TOLD[3:]} =!= {new[TOLD]}", {**whole, **told})


def push_sizes(dag_id: str, policy: Policy, old: Mapping[str, str], new: Mapping[str, str]) -> None:
    changed: dict[str, dict[str, str]] = {}  # the macros, by kind and resource
    for key in sorted({*old, *new}):
        if key.startswith("crabwrap_") and old.get(key) != new.get(key):
            _, resource, work = key.split("_", 2)
            changed.setdefault(work, {})[resource] = key
    for work, keys in changed.items():
        siblings = f"{_of_dag(dag_id)} && CrabwrapWork =?= {quoted(work)} && {_UNSTARTED}"
        for request in (MEMORY, DISK, *runtime_requests(policy)) if some_jobs(siblings, 1) else ():
            if name := keys.get(request.resource):
                had, has = (in_queue(request, macros.get(name)) for macros in (old, new))
                _resize(siblings, request.attribute, had, has)


def _resize(siblings: str, name: str, old: str, new: str) -> None:
    """Sizes that are expressions may raise some jobs, and lower others."""
    rise = int(new) - int(old) if new.isdigit() and old.isdigit() else 0
    if rise >= 0:
        edit_jobs(f"{siblings} && CrabwrapFixed =!= true && {name} < {new}", {name: new})
    if rise <= 0:
        # Only a job that says how little it may have (see `Raises._least`), and that no person
        # has edited.
        least = f"CrabwrapLeast{name}"
        lowered = f"max({{{new}, {least}}})"
        had_it = f"{name} >= {old} && {name} <= {old} + 1 && {least} > 0"
        edits = {LOWERED_AT: str(int(time.time())), name: lowered}
        edit_jobs(f"{siblings} && {had_it} && {lowered} < {name}", edits)


def grant_trial(dag_id: str, work: str) -> bool:
    """Lets one of a kind's idle jobs through its pause. Returns whether there was one."""
    kind = f'(CrabwrapWork ?: "") == {quoted(work)}'
    idle = f"{_of_dag(dag_id)} && {kind} && JobStatus == 1 && isUndefined(CrabwrapTrial)"
    clusters = some_jobs(idle, _CANDIDATES)
    if clusters:
        # Not the oldest, since broken nodes tend to be neighbours.
        chosen = clusters[os.urandom(1)[0] % len(clusters)]
        edit_jobs(f"ClusterId == {chosen} && isUndefined(CrabwrapTrial)", {"CrabwrapTrial": "0"})
    return bool(clusters)
