"""PRE: settle what was left, wait if due, run the node's own PRE, and write the submit text."""

from __future__ import annotations

import os
import time

from crabwrap.core.decision import ABORT, DEFER, FAIL, GO_ON, RETRY, SKIP
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.record import Record
from crabwrap.core.units import show_time
from crabwrap.store.files import write_text
from crabwrap.store.learned import read_notice
from crabwrap.store.node import load_node, save_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from crabwrap.attempt.context import Context
    from crabwrap.core.decision import Decision
    from crabwrap.store.node import NodeState


class Preparation(Record):
    """What `prepare` returns: a wait, an end, or the changes to submit with."""

    exit_code: int  # for DAGMan
    reason: str = ""
    not_before: float | None = None
    lines: Sequence[str] = ()  # to put before `queue`

    @property
    def wait_s(self) -> float:
        return max((self.not_before or 0) - time.time(), 0)


def pre(context: Context) -> Preparation:
    folder, run = context.folder, context.run
    if run.stale:
        return Preparation(exit_code=FAIL, reason=run.stale)
    with folder.lock_node(context.node):
        state = load_node(folder, context.node, run.renewals)
        known = len(state.history)
        if state.script_due and time.time() < state.script_due:
            return Preparation(
                exit_code=DEFER, reason="Its own script defers.", not_before=state.script_due
            )
        if state.pending:
            from crabwrap.attempt.jobs import settle_orphan

            if not settle_orphan(context, state):
                return Preparation(exit_code=DEFER, reason="Its last attempt is not over.")
        if state.renewals < run.renewals:
            state.renewals = run.renewals
            if state.state in ("failed", "parked"):
                state.add_resubmit(Resubmit(node=context.node, time=time.time()), run.number)
            save_node(folder, state)
        return _ended(context, state, known) or _waiting(context, state) or _start(context, state)


def _ended(context: Context, state: NodeState, known: int) -> Preparation | None:
    last, limit = state.last_attempt(), context.policy.limits["park"]
    if last and state.state == "parked" and time.time() >= last["decided"] + limit:
        state.state = "failed"
        state.reason += f" Nobody resubmitted it in {show_time(limit)}, so it failed."
        save_node(context.folder, state)
    if state.state not in ("succeeded", "failed"):
        return None
    is_news = last and (len(state.history) > known or last["run"] == context.run.number)
    if last and is_news and last["decision"]["action"] == "abort":
        return Preparation(exit_code=ABORT, reason=state.reason)
    return Preparation(exit_code=SKIP if state.state == "succeeded" else FAIL, reason=state.reason)


def _waiting(context: Context, state: NodeState) -> Preparation | None:
    due = state.due(context.policy)
    if state.state == "parked" or (due and time.time() < due):
        return Preparation(exit_code=DEFER, reason=state.reason, not_before=due)
    return None


def _start(context: Context, state: NodeState) -> Preparation:
    from crabwrap.attempt.submit_text import our_lines, whole_file

    folder, run, notice = context.folder, context.run, read_notice(context.folder)
    verdict = "go"
    if "since" in notice:
        from crabwrap.attempt.learning import pause_verdict

        verdict = pause_verdict(context, notice)
    if verdict == "wait":
        return Preparation(exit_code=DEFER, reason="The breaker has paused the DAG.")
    stop = _own_pre(context, state) if context.spec.pre else None
    if stop:
        return stop
    try:
        description = context.describe()
    except CrabwrapError as error:
        # DAGMan would find the same, and hold up every other node while it tried again.
        from crabwrap.attempt.settle import settle_unsubmitted

        return _after(context, settle_unsubmitted(context, state, str(error)))

    pending: dict[str, Any] = {"token": os.urandom(6).hex(), "time": time.time()}
    lines = our_lines(
        context, state, description, pending, notice.get("held_for", ()), verdict == "trial"
    )
    path, text = folder.include_file(context.node), "\n".join([*lines, ""])
    if context.plan and description:
        path, text = folder.submit_file(context.node), whole_file(context, description, lines)
    write_text(path, text, sync=False)  # after a crash, DAGMan runs PRE again before it submits
    pending.update(
        time=os.stat(path).st_mtime,  # by the clock that will date the job's own files
        home=folder.path,
        run=run.number,
        dagman=run.cluster,
        offset=os.stat(run.log).st_size if run.log and os.path.exists(run.log) else 0,
        **{
            name: getattr(context, name)
            for name in ("dag_node", "directory", "plan", "submit", "macros")
        },
    )
    state.pending, state.state, state.not_before, state.script_due = pending, "ready", None, None
    save_node(folder, state)
    return Preparation(exit_code=GO_ON, lines=lines)


def _own_pre(context: Context, state: NodeState) -> Preparation | None:
    from crabwrap.attempt.own_scripts import defers, post_macros, run_script

    spec, script = context.spec, context.spec.pre or {}
    save_node(context.folder, state)  # with a full disk, find out before its script has run
    code = run_script(context, script, {})
    if defers(script, code):
        state.script_due = time.time() + script["defer"][1]
        save_node(context.folder, state)
        return _after(context, None)
    if code == 0 and spec.abort_on != 0:
        return None
    if code == spec.pre_skip and code != spec.abort_on:
        state.state, state.reason = "succeeded", f"Its own PRE_SKIP {code} skipped the job."
        save_node(context.folder, state)
        return Preparation(exit_code=SKIP, reason=state.reason)

    from crabwrap.attempt.gather import PRE_FAILED
    from crabwrap.attempt.settle import after_own_post, conclude
    from crabwrap.core.evidence import Evidence

    outcome = Outcome(node=context.node, time=time.time(), pre_code=code)
    if context.run.always_post and code != spec.abort_on:
        known = {**post_macros((), PRE_FAILED), "$PRE_SCRIPT_RETURN": str(code)}
        evidence = Evidence(directory=context.directory)
        return _after(context, after_own_post(context, state, outcome, evidence, known))
    return _after(context, conclude(context, state, outcome))


def _after(context: Context, decision: Decision | None) -> Preparation:
    """The answer for an attempt that ended in PRE."""
    if decision is None:
        return Preparation(exit_code=DEFER, reason="Its own script defers.")
    # With -AlwaysRunPost, a PRE that fails after an earlier attempt hangs DAGMan.
    codes = {GO_ON: SKIP, RETRY: DEFER if context.run.always_post else RETRY}
    return Preparation(
        exit_code=codes.get(decision.exit_code, decision.exit_code), reason=decision.reason
    )
