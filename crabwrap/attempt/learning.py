"""The I/O around core/learn. Trouble here never costs a decision: the node's own rules go on."""

from __future__ import annotations

import time
from contextlib import contextmanager

from crabwrap.attempt.surroundings import surroundings
from crabwrap.condor import broadcast
from crabwrap.core import learn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn.observation import observe
from crabwrap.store import learned
from crabwrap.store.node import save_node
from crabwrap.store.notice import Notice, read_notice, write_notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Literal

    from crabwrap.attempt.context import Context
    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.node import Node
    from crabwrap.core.outcome import Outcome
    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder

    Turn = Literal["go", "wait", "trial"]


@contextmanager
def changing(
    folder: Folder,
    policy: Policy,
    warn: Callable[[str], None] | None = None,
    ran: Outcome | None = None,
) -> Iterator[Knowledge]:
    """Lends the knowledge under its lock. Then saves it, and tells the jobs what has changed.

    An error leaves it unsaved. `warn` hears if the jobs in the queue could not be told.
    """
    with folder.lock("learned"):
        known = learned.load_knowledge(folder)
        # A job that `ran` in spite of a bar was submitted just as the others were edited.
        slipped = ran and known.is_barred(ran.host, ran.site)
        sizes = {work: dict(amounts) for work, amounts in known.sizes.items()}
        yield known
        told = read_notice(folder).barred or "false"
        learned.save_knowledge(folder, known)
        barred = _publish(folder, policy, known)
    try:
        if slipped or barred != told:
            with folder.lock("push"):  # read afresh, so that the last push is the newest
                broadcast.push_barred(folder.dag_id, read_notice(folder).barred or "false")
        broadcast.push_sizes(folder.dag_id, policy, sizes, known.sizes)
    except CrabwrapError as error:
        (warn or folder.log)(f"Jobs in the queue were not told what the DAG has learned: {error}")


def _publish(folder: Folder, policy: Policy, known: Knowledge) -> str:
    """For the jobs that are still to be submitted. Returns the expression that bars them."""
    notice, until = Notice(held_for=known.held_for, head_start=known.head_start), None
    if known.pause and policy.breaker.action == "pause":
        notice.since, notice.next_trial = known.pause.since, known.pause.next_trial
        until = learn.jobs_wait_until(known.pause, policy)
    barred = notice.barred = broadcast.barred_expression(known, policy, until)
    write_notice(folder, notice, broadcast.include_lines(barred, known.sizes))
    return barred


@contextmanager
def _carefully(folder: Folder) -> Iterator[None]:
    """Damage is found when a file loads. So an error here is never a reason to set one aside."""
    try:
        yield
    except Exception as error:
        folder.log(f"Nothing was learned from this attempt: {error!r}")


def store_success(context: Context, node: Node, outcome: Outcome, run: int) -> Node:
    folder, policy, now = context.folder, context.policy, time.time()
    settled = save_node(folder, learn.settle(None, policy, node, outcome, now, run))
    with _carefully(folder):
        with folder.lock("learned"):
            is_due = learned.add_success(folder, observe(policy, node.entries, outcome, now))
        notice = read_notice(folder)
        if is_due or notice.since or notice.head_start:  # a success may end either wait
            with changing(folder, policy) as known:
                learn.tidy(known, policy, now)
    return settled


def store_failure(context: Context, node: Node, outcome: Outcome, run: int) -> Node:
    folder, policy, settled = context.folder, context.policy, None
    with _carefully(folder):
        with changing(folder, policy, ran=outcome) as known:
            around = surroundings(context, outcome.job_id)
            # The node is stored first: a kill may then lose a lesson, but never doubles one.
            decided = learn.settle(known, policy, node, outcome, time.time(), run, around)
            settled = save_node(folder, decided)
        if known.pause and settled.attempts[-1].decision.action == "fail":
            broadcast.grant_trial(folder.dag_id, known.pause.next_trial)
    return settled or save_node(folder, learn.settle(None, policy, node, outcome, time.time(), run))


def note_resubmit(folder: Folder, policy: Policy) -> None:
    with _carefully(folder), changing(folder, policy) as known:
        learn.resubmitted(known, time.time())


def note_full_wave(context: Context) -> None:
    with _carefully(context.folder), changing(context.folder, context.policy) as known:
        learn.first_wave_is_full(known, context.policy, context.run.started)


def turn_of(context: Context, notice: Notice) -> Turn:
    """Whether a ready node may start during a pause. This also writes a lost notice again."""
    folder, policy, now = context.folder, context.policy, time.time()
    until = min(notice.next_trial, (notice.since or 0) + policy.limits.park)
    if policy.breaker.enabled and now < until:
        return "wait"
    with _carefully(folder), changing(folder, policy) as known:
        learn.tidy(known, policy, now)
        is_due = learn.take_trial(known, policy, now, surroundings(context))
        if not known.pause:
            return "go"
        # An idle job is the better trial: it has not failed yet, and may be in our way.
        return "trial" if is_due and not broadcast.grant_trial(folder.dag_id, now) else "wait"
    return "trial"
