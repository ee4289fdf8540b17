"""Why a job is idle, where no known machine can take it, and whose change did that."""

from __future__ import annotations

from crabwrap.analysis.fit import MOST_NODES, Barred, Need, Obstacle, Pool
from crabwrap.analysis.standing import Status, Unmatched
from crabwrap.attempt.context import Context
from crabwrap.condor.idle import IdleJob, idle_jobs
from crabwrap.condor.requests import DISK, MEMORY, Request
from crabwrap.condor.submit import Description
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.node import Node, Renewal
from crabwrap.core.text import command_line
from crabwrap.store.node import peek_node
from crabwrap.store.paths import as_argument, short_path
from crabwrap.store.run import DagRun

_MOST_JOBS = 20_000
_MOST_NAMED = 20  # in one cure


def why_idle(status: Status, run: DagRun, barred: Barred) -> list[Unmatched]:
    """The largest group first. This asks the schedd once and the collector a few times at most."""
    folder, plain = status.paths.folder, status.graph.plain
    names = [name for name, n in status.nodes.items() if n.state == "idle" and name not in plain]
    try:
        jobs = idle_jobs(folder.dag_id, _MOST_JOBS) if names else {}
    except CrabwrapError:
        return []
    pool = Pool(status.policy.pool.site_attribute)
    groups: dict[Obstacle, list[str]] = {}
    for name in names[:MOST_NODES] if jobs else ():
        need = _need(status, run, name, jobs)
        if need and (obstacle := pool.obstacle(need, barred)):
            groups.setdefault(obstacle, []).append(name)
    found = [Unmatched(its, o.reason, _cure(status, o, its)) for o, its in groups.items()]
    return sorted(found, key=lambda group: -len(group.nodes))


def _need(status: Status, run: DagRun, name: str, jobs: dict[str, IdleJob]) -> Need | None:
    folder = status.paths.folder
    node = peek_node(folder, folder.node_file(name))
    if not (node and node.pending and (job := jobs.get(node.pending.token))):
        return None
    context = Context.of(folder, status.policy, run, name).replace(node=name).as_of(node.pending)
    try:
        description = context.describe()
    except (CrabwrapError, OSError, ValueError):  # its submit file or our plan is gone
        return None
    if not description:
        return None
    origins: dict[str, str] = {
        r.resource: _origin(node, description, r, job.sizes[r.resource]) for r in (MEMORY, DISK)
    }
    return Need(node, description, job.sizes, job.cpus, job.work, origins)


def _origin(node: Node, description: Description, request: Request, amount: float) -> str:
    resource = request.resource

    def is_it(value: float | None) -> bool:
        return value is not None and abs(value - amount) <= 1

    if is_it(node.history.requests.get(resource)):
        for entry in reversed(node.entries):
            if isinstance(entry, Renewal):
                if getattr(entry.resubmit, f"{resource}_mb"):
                    return "given at a resubmit"
            elif resource in entry.decision.grown:
                rule = entry.decision.rule
                return f"raised by the rule {rule}" if rule else "raised after a failure"
    asked = description.value(*request.keys)
    own = request.amount(asked)
    if is_it(own):
        return "its submit file's"
    # The queue does not say who changed a job, and an expression could have any value.
    return "taken from its siblings, unless someone edited it" if own else ""


def _cure(status: Status, obstacle: Obstacle, nodes: list[str]) -> str:
    dag = as_argument(short_path(status.paths.source))
    if not obstacle.options:
        return command_line("crabwrap", "hosts", dag) + "  # shows the bars, and clears them"
    named, options = nodes[:_MOST_NAMED], obstacle.options
    note = "  # once its requirements are corrected" * obstacle.is_own
    words = [*options, "--", *named] if any(n[:1] == "-" for n in named) else [*named, *options]
    return command_line("crabwrap", "resubmit", dag, *words) + note
