"""Tells jobs what the DAG has learned: new ones by an include, queued ones by condor_qedit."""

from __future__ import annotations

from crabwrap.condor.additions import DISK, MEMORY, runtime_requests
from crabwrap.condor.classads import is_at, quoted
from crabwrap.core.units import round_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.policy import Policy

    Sizes = Mapping[str, Mapping[str, float]]  # by kind and resource


def barred_expression(knowledge: Knowledge, policy: Policy, paused_until: float | None) -> str:
    """Each part carries its own end, so that it lapses though no hook may run."""
    by_end: dict[int, dict[str, list[str]]] = {}
    for level, bars in knowledge.barred.items():
        for name, bar in bars.items():
            end = round_up(bar.until or 0)
            by_end.setdefault(end, {"host": [], "site": []})[level].append(name)
    parts = []
    for end, names in sorted(by_end.items()):
        place = is_at(names["host"], names["site"], policy.pool.site_attribute)
        parts.append(f"(({place}) && time() < {end})" if end else f"({place})")
    if knowledge.head_start:
        parts.append(f"(MY.CrabwrapBehind =?= true && time() < {round_up(knowledge.head_start)})")
    if paused_until:
        end = round_up(paused_until)
        parts.append(f"(time() < {end} && time() < (MY.CrabwrapTrial ?: {end}))")
    return " || ".join(parts) or "false"


def include_lines(barred: str, sizes: Sizes) -> Iterator[str]:
    """additions.py refers to these."""
    yield f"MY.CrabwrapBarred = {barred}"
    for work, amounts in sizes.items():
        for resource, amount in amounts.items():
            yield f"crabwrap_{resource}_{work} = {round_up(amount)}"


def _of_dag(dag_id: str) -> str:
    return f"CrabwrapDag =?= {quoted(dag_id)}"


def push_barred(dag_id: str, barred: str) -> None:
    from crabwrap.condor.commands import edit_jobs

    edit_jobs(_of_dag(dag_id), "CrabwrapBarred", barred)


def push_sizes(dag_id: str, policy: Policy, old: Sizes, new: Sizes) -> None:
    for work, amounts in new.items():
        for resource, amount in amounts.items():
            if amount > old.get(work, {}).get(resource, 0):
                _push_size(dag_id, policy, work, resource, amount)


def _push_size(dag_id: str, policy: Policy, work: str, resource: str, amount: float) -> None:
    from crabwrap.condor.commands import edit_jobs

    # A job counts as running while a vacating claim refuses it, and is then idle again.
    unstarted = "(JobStatus == 1 || JobStatus == 2 && isUndefined(JobCurrentStartExecutingDate))"
    siblings = f"{_of_dag(dag_id)} && CrabwrapWork =?= {quoted(work)} && {unstarted}"
    for request in (MEMORY, DISK, *runtime_requests(policy)):
        if request.resource == resource:
            name, value = request.attribute, round_up(amount / request.unit)
            edit_jobs(f"{siblings} && {name} < {value}", name, str(value))


def grant_trial(dag_id: str, at: float) -> bool:
    """Lets one idle job through a pause from that time. Returns whether there was one."""
    from crabwrap.condor.commands import edit_jobs, query

    waiting = f"{_of_dag(dag_id)} && JobStatus == 1 && (CrabwrapTrial ?: time() + 1) > time()"
    ads = query("condor_q", waiting, "-attributes", "ClusterId", "-limit", "1", patient=False)
    if ads:
        edit_jobs(f"ClusterId == {ads[0]['ClusterId']}", "CrabwrapTrial", str(int(at)))
    return bool(ads)
