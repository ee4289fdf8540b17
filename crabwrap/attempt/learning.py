"""The I/O around core/learn. Trouble here never costs a decision: the node's own rules go on."""

from __future__ import annotations

import time

from crabwrap.attempt.surroundings import surroundings
from crabwrap.condor import broadcast
from crabwrap.core import learn
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn import breaker
from crabwrap.core.learn.knowledge import sighting_of
from crabwrap.core.outcome import Outcome
from crabwrap.store import learned

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from crabwrap.attempt.context import Context
    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder
    from crabwrap.store.node import NodeState

_DAMAGE = (KeyError, TypeError, ValueError, IndexError, AttributeError)


class Change:
    """Lends the knowledge under its lock. Then saves it, and tells the jobs what has changed."""

    def __init__(self, folder: Folder, policy: Policy) -> None:
        self.folder, self.policy, self._lock = folder, policy, folder.lock("learned")
        self.push_anyway = False
        self.untold: str | None = None  # why jobs in the queue did not get the change

    def __enter__(self) -> Knowledge:
        self._lock.__enter__()
        try:
            self.knowledge = learned.load_knowledge(self.folder)
        except BaseException:
            self._lock.__exit__()
            raise
        self._sizes = {work: dict(sizes) for work, sizes in self.knowledge.sizes.items()}
        return self.knowledge

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure:
                return
            told = learned.read_notice(self.folder).get("barred", "false")
            learned.save_knowledge(self.folder, self.knowledge)
            barred = self._write_include()
        finally:
            self._lock.__exit__()
        try:
            self._push(barred != told or self.push_anyway)
        except CrabwrapError as error:
            self.untold = f"Jobs in the queue were not told what the DAG has learned: {error}"
            self.folder.log(self.untold)

    def _write_include(self) -> str:
        knowledge, pause = self.knowledge, self.knowledge.pause
        notice: dict[str, Any] = {"held_for": knowledge.held_for}
        if knowledge.head_start:
            notice["head_start"] = knowledge.head_start
        until = None
        if pause and self.policy.breaker["action"] == "pause":
            notice.update(since=pause["since"], next_trial=pause["next_trial"])
            until = breaker.jobs_wait_until(pause, self.policy)
        barred = notice["barred"] = broadcast.barred_expression(knowledge, self.policy, until)
        learned.write_include(self.folder, notice, broadcast.include_lines(barred, knowledge.sizes))
        return barred

    def _push(self, barred: bool) -> None:
        dag_id = learned.dag_id(self.folder)
        if barred:
            with self.folder.lock("push"):  # read afresh, so that the last push is the newest
                broadcast.push_barred(dag_id, learned.read_notice(self.folder)["barred"])
        for work, sizes in self.knowledge.sizes.items():
            for resource, amount in sizes.items():
                if amount > self._sizes.get(work, {}).get(resource, 0):
                    broadcast.push_size(dag_id, self.policy, work, resource, amount)


def _carefully(folder: Folder, step: Callable[[], object]) -> bool:
    """Returns whether the step was taken."""
    try:
        step()
    except (OSError, CrabwrapError, *_DAMAGE) as error:
        folder.log(f"Nothing was learned from this attempt: {error!r}")
        if isinstance(error, _DAMAGE):
            folder.set_aside(folder.learned_file)
        return False
    return True


def earlier_failures(entries: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
    """Those since the last resubmit, as a sighting lists them."""
    earlier: list[list[Any]] = []
    for entry in entries:
        if "resubmit" in entry:
            earlier = []
        elif entry["decision"].get("cause"):
            decision, outcome = entry["decision"], Outcome.restore(entry["outcome"])
            where = [outcome.host, outcome.wall_s or 0]
            earlier.append(
                [entry.get("signature"), decision.get("rule"), *where, decision["cause"]]
            )
    return earlier[-20:]


def note_success(context: Context, state: NodeState, outcome: Outcome) -> None:
    folder, policy = context.folder, context.policy

    def step() -> None:
        seen = sighting_of(outcome, None, time.time(), earlier_failures(state.history))
        with folder.lock("learned"):
            is_due = learned.add_success(folder, seen)
        if is_due or learned.read_notice(folder).keys() & {"since", "head_start"}:
            _note(folder, policy, lambda knowledge: learn.tidy(knowledge, policy, time.time()))

    _carefully(folder, step)


def _note(folder: Folder, policy: Policy, lesson: Callable[[Knowledge], None]) -> None:
    def step() -> None:
        with Change(folder, policy) as knowledge:
            lesson(knowledge)

    _carefully(folder, step)


def note_resubmit(folder: Folder, policy: Policy) -> None:
    _note(folder, policy, lambda knowledge: learn.resubmitted(knowledge, time.time()))


def note_full_wave(context: Context) -> None:
    policy, started = context.policy, context.run.started
    _note(context.folder, policy, lambda known: learn.first_wave_is_full(known, policy, started))


class Lesson:
    """Learns from one failure. `outcome` then carries the facts that bear on its decision."""

    def __init__(self, context: Context, state: NodeState, outcome: Outcome, cause: str) -> None:
        self._context, self._history, self.outcome = context, state.folded(), outcome
        rule = context.policy.match(outcome, cause)
        earlier = earlier_failures(state.history)
        self._seen = sighting_of(
            outcome.replace(cause=cause), rule.name if rule else None, time.time(), earlier
        )
        self.signature = self._seen.signature
        self._around = surroundings(context, outcome.job_id)
        self._change: Change | None = None

    def __enter__(self) -> Lesson:
        self._try(self._open)
        return self

    def _try(self, step: Callable[[], None]) -> None:
        """Knowledge that a step left half changed is not saved."""
        if not _carefully(self._context.folder, step) and self._change:
            self._change.__exit__(True)
            self._change = None

    def _open(self) -> None:
        policy, seen = self._context.policy, self._seen
        change = Change(self._context.folder, policy)
        knowledge, self._change = change.__enter__(), change
        # A job that got past a bar was submitted just as the others were edited.
        change.push_anyway = knowledge.is_barred(seen.host, seen.site)
        facts = learn.failed(knowledge, policy, seen, self._history, self._around)
        if facts:
            self.outcome = self.outcome.replace(learned=facts)

    def take(self, decision: Decision) -> bool:
        """Returns whether the node's retry should go ahead of new nodes."""
        is_scout, change, policy = [], self._change, self._context.policy

        def step(knowledge: Knowledge) -> None:
            is_scout.append(learn.decided(knowledge, policy, self._seen, decision, self._around))
            pause = knowledge.pause
            if pause and decision.action == "fail":
                # This node will not be there to ask for a trial, and perhaps none will.
                breaker.take_trial(knowledge, policy, time.time(), self._around)
                broadcast.grant_trial(learned.dag_id(self._context.folder), pause["next_trial"])

        if change:
            self._try(lambda: step(change.knowledge))
        return any(is_scout)

    def __exit__(self, failure: object, *_: object) -> None:
        change = self._change
        if change:
            _carefully(self._context.folder, lambda: change.__exit__(failure))


def pause_verdict(context: Context, notice: Mapping[str, Any]) -> str:
    """What a node that is ready may do: "go", "wait", or go as a "trial"."""
    policy, now = context.policy, time.time()
    if "since" not in notice:
        return "go"
    ends = notice["since"] + policy.limits["park"]
    if policy.breaker["enabled"] and now < min(notice["next_trial"], ends):
        return "wait"
    verdict = ["go"]

    def step() -> None:
        with Change(context.folder, policy) as knowledge:
            learn.tidy(knowledge, policy, now)
            is_due = breaker.take_trial(knowledge, policy, now, surroundings(context))
            if knowledge.pause:
                # An idle job is the better trial: it has not failed yet, and may be in our way.
                is_ours = is_due and not broadcast.grant_trial(learned.dag_id(context.folder), now)
                verdict[0] = "trial" if is_ours else "wait"

    return verdict[0] if _carefully(context.folder, step) else "trial"
