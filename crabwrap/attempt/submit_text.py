"""This attempt's submit text: the user's own, with our lines before `queue`."""

from __future__ import annotations

from crabwrap.attempt import needs
from crabwrap.attempt.kinds import identity_of, kind_of, released_work
from crabwrap.condor.additions import Additions
from crabwrap.condor.submit import literal
from crabwrap.core.errors import CrabwrapError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.condor.submit import Description
    from crabwrap.core.history import History
    from crabwrap.core.node import Node, Pending
    from crabwrap.store.bulletin import Bulletin


def our_lines(
    context: Context,
    node: Node,
    description: Description | None,
    pending: Pending,
    bulletin: Bulletin,
    is_trial: bool,
) -> list[str]:
    """Notes in `pending` its kind, its needs, and whether the job goes under the runner."""
    if description and description.obstacle:
        context.folder.log(f"{context.node} runs with no changes, since {description.obstacle}.")
        return []
    history = node.history
    lowerable: needs.Ranges = {}
    if description:
        kind, released = kind_of(context, description), released_work(context, description)
        pending.work = released if released in bulletin.released else kind.work
        pending.work_name = kind.name
        lowerable = _note_needs(context, history, description, pending)
        if context.policy.experience.enabled:
            pending.identity = identity_of(context, description, kind)
    additions = Additions(
        policy=context.policy,
        history=history,
        description=description,
        token=pending.token,
        dag_id=context.folder.dag_id,
        work=pending.work or "",
        learned_include=literal(context.folder.learned_include),
        schedd_releases=context.run.schedd_releases,
        input_mb=pending.input_mb,
        lowerable=lowerable,
        is_scout=node.is_scout,
        is_trial=is_trial,
        is_unproven=node.has_unproven_request,
    )
    changes = history.changes
    if changes.avoid_hosts or changes.avoid_sites or history.allow_sites or history.deny_sites:
        from crabwrap.attempt.avoid import placement

        placed = placement(context, node, description, bulletin, additions.work)
        additions.avoid, additions.site_list = placed
    if description:
        _keep_checkpoints(context, node, description, additions)
        _ask_for_log(context, node, description, additions, pending)
    skipping = _skip_finished(context, node, description, additions, pending)
    lines = additions.lines() + skipping
    if context.policy.runner.enabled and description:
        from crabwrap.attempt.runner import lines as runner

        try:
            obstacle = runner.obstacle(description)
            if not obstacle:
                job = context.runner_job(pending, description).replace(enforce=bulletin.held_for)
                lines += runner.submit_lines(job)
                pending.runner = True
        except CrabwrapError as error:
            obstacle = str(error)
        if obstacle and not history.attempts:
            context.folder.log(f"{context.node} runs without the runner: {obstacle}")
    return lines


def _skip_finished(
    context: Context,
    node: Node,
    description: Description | None,
    additions: Additions,
    pending: Pending,
) -> list[str]:
    """Not in a node that was wired by hand, whose VARS and other scripts we cannot see."""
    if not (context.plan and description) or description.is_one_job:
        return []
    from crabwrap.attempt.several import prepare_jobs

    return prepare_jobs(context, node, description, pending, additions)


def _note_needs(
    context: Context, history: History, description: Description, pending: Pending
) -> needs.Ranges:
    """Returns the requests that may be lowered."""
    if not context.policy.sizing.enabled:
        return {}
    pending.asked = needs.own_requests(description)
    pending.input_mb = needs.input_mb(context, description)
    safe = needs.safe_to_lower(context, history, description, pending)
    lowerable = needs.lowerable(context, history, safe)
    pending.lowerable, pending.pinned = list(lowerable), "memory" not in safe or None
    return lowerable


def _keep_checkpoints(
    context: Context, node: Node, description: Description, additions: Additions
) -> None:
    if description.raw("checkpoint_exit_code", "MY.SuccessCheckpointExitCode"):
        from crabwrap.attempt.machines import matches_of
        from crabwrap.condor.regrowth import regrowths

        history, defaults = node.history, context.run.default_requests
        matches = matches_of(context, cpus=history.cpus)
        additions.regrowths = regrowths(
            context.policy, history, context.node, description, matches, defaults
        )


def _ask_for_log(
    context: Context, node: Node, description: Description, additions: Additions, pending: Pending
) -> None:
    """Once a failure has left none. Notes in `pending` why this attempt may leave none."""
    # To ask for a log hides why an input could not be transferred: see stopped.py.
    if node.lacked_log and node.history.changes.cause != "input":
        additions.spare_log = f"{literal(context.folder.spare_log(context.node))}.$(Process)"
    if description.is_on("transfer_error") is False:
        pending.no_log = "The submit file turns transfer_error off."
    elif description.returns_only_successes and not additions.spare_log:
        pending.no_log = (
            "With success_exit_code or ON_SUCCESS, HTCondor returns no log of a failure."
            " Any retry is set up to bring one."
        )


def whole_file(context: Context, description: Description, lines: Sequence[str]) -> str:
    spec = context.spec
    original = [f"SUBMIT_FILE = {literal(spec.submit)}"] if spec.submit else []
    # Left in the DAG, these would override our lines.
    appended = [f"{name} = {value}" for name, value in description.appended.items()]
    queue = description.queue_line or description.tail or ("queue" if spec.inline else "")
    return "\n".join([*original, description.head, "", *appended, *lines, queue, ""])
