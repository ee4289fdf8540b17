"""PRE: settle what was left, wait if due, run the node's own PRE, and write the submit text."""

from __future__ import annotations

import os
import time

from crabwrap.core.decision import DEFER, FAIL, GO_ON, RETRY, SKIP
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.node import Answer, Pending
from crabwrap.core.outcome import Outcome
from crabwrap.store.files import remove, write_text
from crabwrap.store.node import load_node, save_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.attempt.context import Context
    from crabwrap.core.learn.door import Turn
    from crabwrap.core.node import Node
    from crabwrap.store.bulletin import Bulletin
    from crabwrap.store.plan import OwnScript

_ASK_AGAIN_S = 15
_AT_REST_S = 2


class Preparation(Answer):
    """What `prepare` returns: a wait, an end, or the changes to submit with."""

    lines: Sequence[str] = ()  # to put before `queue`

    @property
    def wait_s(self) -> float:
        return max((self.not_before or 0) - time.time(), 0)


def prepare(context: Context) -> Preparation:
    folder, run, policy = context.folder, context.run, context.policy
    if run.stale:
        return Preparation(exit_code=FAIL, reason=run.stale)
    with folder.lock_node(context.node):
        node = found = load_node(folder, context.node, run.renewals)
        if node.state == "started" and not node.script_defers(time.time()):
            from crabwrap.attempt.settle import settle

            node = settle(context, node)
        is_news = len(node.entries) > len(found.entries)
        current = node.caught_up(policy, run.renewals, run.number, time.time())
        if (awaited := current.awaited_path) and _has_come(context, *awaited):
            current = current.supplied(awaited[0], run.number, time.time())
        if current is not node:
            save_node(folder, current)
        answer = current.before_job(policy, run.number, time.time(), is_news)
        result = Preparation.restore(answer.to_json()) if answer else _start(context, current)
        if context.plan:
            _tell_gate(context, current, result, is_own=answer is not None)
        return result


def _tell_gate(context: Context, node: Node, answer: Answer, is_own: bool) -> None:
    """`is_own` is false if only the DAG's knowledge can have held the node back."""
    folder, policy = context.folder, context.policy
    until = answer.not_before
    if node.state == "parked" and node.last_attempt:
        until = node.last_attempt.decided + policy.limits.park
    if answer.exit_code != DEFER or until is None:
        remove(folder.wait_file(node.name))
        return
    from crabwrap.store.bulletin import peek_bulletin
    from crabwrap.store.waiting import Wait, note_wait

    wait = Wait(until=until) if is_own else Wait(keys=node.wait_keys)
    bulletin = peek_bulletin(folder)
    if awaited := node.awaited_path:
        wait.awaited = os.path.join(context.directory, awaited[0])
    held = bulletin.waits if bulletin.policy == policy.hash else {}
    note_wait(folder, node.name, wait, policy.hash, held)


def _has_come(context: Context, path: str, is_folder: bool) -> bool:
    """A file that is still being written has not."""
    path = os.path.join(context.directory, path)
    if not os.path.exists(path) or is_folder:
        return os.path.isdir(path)
    written = os.path.getmtime(path)
    time.sleep(min(max(written + _AT_REST_S - time.time(), 0), _AT_REST_S))
    return os.path.getmtime(path) == written


def _start(context: Context, node: Node) -> Preparation:
    folder, run, bulletin = context.folder, context.run, _bulletin(context)
    turn = _turn(context, node, bulletin)
    if turn == "wait":
        due = time.time() + _ASK_AGAIN_S  # a sibling's success can end the wait at any time
        return Preparation(
            exit_code=DEFER, reason="It waits while its siblings try.", not_before=due
        )
    # With -AlwaysRunPost, a PRE that fails after an earlier attempt hangs DAGMan.
    if turn == "fail" and not run.always_post:
        return Preparation(exit_code=FAIL, reason=save_node(folder, node.given_up()).reason)

    from crabwrap.attempt.meeting import meet
    from crabwrap.attempt.submit_text import our_lines, whole_file

    ended = context.spec.pre and _own_pre(context, node, context.spec.pre)
    if ended:
        return _without_job(context, node, ended)
    try:
        description = context.describe()
    except CrabwrapError as error:
        # DAGMan would find the same, and hold up every other node while it tried again.
        from crabwrap.attempt.settle import settle_unsubmitted

        return _without_job(context, node, settle_unsubmitted(context, node, str(error)))

    pending = Pending(
        token=os.urandom(6).hex(),
        run=run.number,
        dagman=run.cluster,
        dag_node=context.dag_node,
        directory=context.directory,
        plan=context.plan,
        submit=context.submit,
        macros=context.macros,
        home=folder.home,
    )
    lines = our_lines(context, node, description, pending, bulletin, turn == "trial")
    meet(context, pending, bulletin)
    path, text = folder.include_file(context.node), "\n".join([*lines, ""])
    if context.plan and description:
        path, text = folder.submit_file(context.node), whole_file(context, description, lines)
    write_text(path, text, sync=False)  # after a crash, DAGMan runs PRE again before it submits
    pending.time = os.stat(path).st_mtime  # by the clock that will date the job's own files
    pending.offset = os.stat(run.log).st_size if run.log and os.path.exists(run.log) else 0
    save_node(folder, node.prepared(pending))
    return Preparation(exit_code=GO_ON, lines=lines)


def _bulletin(context: Context) -> Bulletin:
    from crabwrap.store.bulletin import read_bulletin

    folder = context.folder
    bulletin = read_bulletin(folder)
    if bulletin.policy is not None or not any(
        map(os.path.exists, (folder.learned_file, folder.bans_file))
    ):
        return bulletin
    from crabwrap.attempt.learning import refresh

    refresh(folder, context.policy)
    return read_bulletin(folder)


def _turn(context: Context, node: Node, bulletin: Bulletin) -> Turn:
    """A node that has never run does not wait here. Its job does, in the queue."""
    until, policy = node.held_until(bulletin.waits), context.policy
    if until is None:
        return "go"
    # An edit of the policy can end the wait.
    if time.time() < until and bulletin.policy == policy.hash:
        return "wait"
    from crabwrap.attempt.learning import turn_of

    return turn_of(context, node, until)


def _own_pre(context: Context, node: Node, script: OwnScript) -> Node | None:
    """None if the job is to run. Otherwise the node, which is deferred, skipped or settled."""
    from crabwrap.attempt.own_scripts import post_macros, run_script

    if node.attempts and node.attempts[-1].outcome.finished_jobs:
        from crabwrap.attempt.several import goes_on

        if goes_on(context, node):
            return None
    folder, spec = context.folder, context.spec
    save_node(folder, node)  # with a full disk, find out before its script has run
    code = run_script(context, script, {})
    if script.defers(code):
        return save_node(folder, node.deferred(time.time() + script.interval))
    if code == 0 and spec.abort_on != 0:
        return None
    if code == spec.pre_skip and code != spec.abort_on:
        return save_node(folder, node.skipped(code))

    from crabwrap.attempt.jobs import PRE_FAILED
    from crabwrap.attempt.settle import after_own_post, conclude

    outcome = Outcome(node=context.node, time=time.time(), pre_code=code)
    if context.run.always_post and code != spec.abort_on:
        known = {**post_macros((), PRE_FAILED), "$PRE_SCRIPT_RETURN": str(code)}
        return after_own_post(context, node, outcome, None, known)
    return conclude(context, node, outcome)


def _without_job(context: Context, before: Node, node: Node) -> Preparation:
    """The answer for an attempt that went no further than PRE."""
    if node.script_due:
        return Preparation(exit_code=DEFER, reason="Its own script defers.")
    is_settled = len(node.entries) > len(before.entries)
    code = node.attempts[-1].decision.exit_code if is_settled else SKIP
    # With -AlwaysRunPost, a PRE that fails after an earlier attempt hangs DAGMan.
    codes = {GO_ON: SKIP, RETRY: DEFER if context.run.always_post else RETRY}
    return Preparation(exit_code=codes.get(code, code), reason=node.reason)
