"""This attempt's submit text: the user's own, with our lines before `queue`."""

from __future__ import annotations

import time

from crabwrap.condor.additions import DISK, MEMORY, Additions, runtime_requests
from crabwrap.condor.dagfile import variables
from crabwrap.condor.submit import literal
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import digest
from crabwrap.store.run import count_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.condor.submit import Description
    from crabwrap.core.node import Node, Pending

_FIRST_WAVE = 5  # times the nodes that a quarantine needs


def our_lines(
    context: Context,
    node: Node,
    description: Description | None,
    pending: Pending,
    held_for: Sequence[str],
    is_trial: bool,
) -> list[str]:
    """Notes in `pending` whether the job goes under the runner."""
    if description and description.obstacle:
        context.folder.log(f"{context.node} runs with no changes, since {description.obstacle}.")
        return []
    history = node.history
    additions = Additions(
        policy=context.policy,
        history=history,
        description=description,
        token=pending.token,
        dag_id=context.folder.dag_id,
        work=_work(context, description) if description else "",
        learned_include=literal(context.folder.learned_include),
        schedd_releases=context.run.schedd_releases,
        is_scout=node.is_scout,
        is_trial=is_trial,
        is_behind=not history.charges and _is_behind_first_wave(context, description),
    )
    changes = history.changes
    if changes.avoid_hosts or changes.avoid_sites or history.allow_sites or history.deny_sites:
        from crabwrap.attempt.avoid import placement

        trimmed = placement(context, history, description)
        additions.avoid_hosts, additions.avoid_sites, additions.site_list = trimmed
    lines = additions.lines()
    if context.policy.runner.enabled and description:
        from crabwrap.attempt.runner import lines as runner

        try:
            obstacle = runner.obstacle(description)
            if not obstacle:
                job = context.runner_job(pending, description).replace(enforce=held_for)
                lines += runner.submit_lines(job)
                pending.runner = True
        except CrabwrapError as error:
            obstacle = str(error)
        if obstacle and not history.attempts:
            context.folder.log(f"{context.node} runs without the runner: {obstacle}")
    return lines


def _is_behind_first_wave(context: Context, description: Description | None) -> bool:
    quarantine = context.policy.quarantine
    is_early = time.time() < context.run.started + quarantine.head_start
    if not (quarantine.enabled and is_early and description):
        return False
    if (description.value("universe") or "").lower() in ("local", "scheduler", "grid"):
        return False  # no host is chosen for these, and the schedd may not look again for minutes
    behind = count_start(context.folder) - _FIRST_WAVE * quarantine.nodes
    if behind == 1:
        from crabwrap.attempt.learning import note_full_wave

        note_full_wave(context)
    return behind > 0


def _work(context: Context, description: Description) -> str:
    """Siblings share a description, a program and their requests."""
    spec, requests = context.spec, (MEMORY, DISK, *runtime_requests(context.policy))
    asked = [description.value(*request.keys) for request in requests]
    return digest(f"{spec.submit or spec.inline} {description.value('executable')} {asked}")


def whole_file(context: Context, description: Description, lines: Sequence[str]) -> str:
    spec = context.spec
    original = [f"SUBMIT_FILE = {literal(spec.submit)}"] if spec.submit else []
    # Left in the DAG, these would override our lines.
    appended = [f"{name} = {value}" for name, value in variables(spec.variables)[1].items()]
    queue = description.tail or ("queue" if spec.inline else "")
    return "\n".join([*original, description.head, "", *appended, *lines, queue, ""])
