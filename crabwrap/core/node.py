"""A node's life: every state that it can be in, and every way from one to another.

The rule
--------
A node changes state only by an event, and only as `TRANSITIONS` says. The hooks, the API and the
commands never set a state. They load a `Node`, call the method for what has happened, and store the
`Node` that it returns. An event that the table does not allow is a bug of ours, and raises.

    ready       DAGMan may start an attempt.
    started     PRE has prepared an attempt, and nobody has settled it. Its job may be waiting to be
                submitted, be in the queue, or have ended unseen: `pending` says how to find it.
    waiting     The last attempt failed and is retried, perhaps after a delay.
    parked      The last attempt failed, and a person has to mend something first.
    failed      It gets no more attempts in this run.
    succeeded   It never runs again.

The usual life is ready -prepare-> started -succeed-> succeeded, with a loop of
started -retry-> waiting -prepare-> started for each failure that is retried.

Why the table has more than that
--------------------------------
DAGMan can be killed at any point and then repeat a hook, or never run POST at all. So only settling
ends an attempt, whoever comes by to do it, and the node that results is stored in one write. Until
then the node stays `started`, and cannot be prepared again: no attempt is lost or doubled.

An attempt can also end with no job (the node's own PRE fails), and a program can settle one that it
never prepared. So `ready` and `waiting` take the four decisions too.

`entries` is the node's past, to which events only add. Budgets and requests are a fold over it.
"""

from __future__ import annotations

from crabwrap.core.decision import ABORT, DEFER, FAIL, GO_ON, RETRY, SKIP
from crabwrap.core.history import History
from crabwrap.core.outcome import Resubmit
from crabwrap.core.record import Record
from crabwrap.core.units import show_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Literal

    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Action, Decision
    from crabwrap.core.evidence import Evidence
    from crabwrap.core.outcome import Finished, Outcome
    from crabwrap.core.policy import Policy

    State = Literal["ready", "started", "waiting", "parked", "failed", "succeeded"]
    NodeEvent = Literal[
        "prepare",  # PRE has written the attempt's submit text
        "withdraw",  # DAGMan never submitted that, so it was no attempt
        "gather",  # the job's outcome is kept, while the node's own POST runs
        "succeed", "retry", "park", "fail",  # the attempt is settled, with this decision
        "skip",  # the node's own PRE_SKIP
        "expire",  # nobody came for a parked node within limits.park
        "give up",  # its retry waited while others tried theirs, and none recovered
        "resubmit",  # a person starts the node again, by name or with all the failed ones
        "reopen",  # a job has run though the node had stopped: someone started it without PRE
    ]  # fmt: skip

_SETTLING: dict[NodeEvent, State] = {
    "gather": "started",
    "succeed": "succeeded",
    "retry": "waiting",
    "park": "parked",
    "fail": "failed",
}
TRANSITIONS: dict[State, dict[NodeEvent, State]] = {
    "ready": {"prepare": "started", "skip": "succeeded", "resubmit": "ready", **_SETTLING},
    "started": {"withdraw": "ready", "resubmit": "started", **_SETTLING},
    "waiting": {
        "prepare": "started",
        "skip": "succeeded",
        "give up": "failed",
        "resubmit": "ready",
        **_SETTLING,
    },
    "parked": {"resubmit": "ready", "expire": "failed", "reopen": "ready"},
    "failed": {"resubmit": "ready", "reopen": "ready"},
    "succeeded": {"reopen": "ready"},
}
_EVENT_OF: dict[Action, NodeEvent] = {"succeed": "succeed", "retry": "retry", "park": "park"}


class Pending(Record):
    """An attempt that is not settled: all that is needed to settle it, should its POST not run."""

    token: str = ""  # which its jobs carry; empty if PRE did not prepare it
    time: float = 0  # a log or report older than this is an earlier attempt's
    no_log: str | None = None  # why a failure of its jobs would bring no log
    runner: bool = False  # whether its jobs run under the runner
    # Where to look for its jobs.
    run: int | None = None  # the number of the DAG's run
    dagman: int | None = None  # the cluster of that run's DAGMan
    offset: int = 0  # the size of the event log before they were submitted
    # What PRE was told: see attempt/context.py.
    dag_node: str | None = None
    directory: str | None = None
    plan: str | None = None
    submit: str | None = None
    macros: Mapping[str, str] = {}
    home: str | None = None  # where the state folder was
    work: str | None = None  # its kind
    work_name: str | None = None
    identity: str | None = None  # that kind's, in the user's experience
    input_mb: float | None = None
    asked: Mapping[Cause, float] = {}  # by its submit file
    lowerable: Sequence[Cause] = ()
    pinned: bool | None = None
    several: Finished = {}  # if it may have several jobs: their basis, and those that it skips
    # From `gather` on. The node's own POST may move the logs away, and then defer or be killed.
    outcome: Outcome | None = None
    evidence: Evidence | None = None
    known: Mapping[str, str] = {}  # the values of that POST's macros

    def complete(self, outcome: Outcome) -> None:
        """Adds what only PRE knew, where the outcome does not say otherwise."""
        ours = {f"own_{resource}_mb": amount for resource, amount in self.asked.items()}
        names = ("work", "work_name", "input_mb", "lowerable", "pinned")
        for name, value in {**ours, **{name: getattr(self, name) for name in names}}.items():
            if value and not getattr(outcome, name):
                setattr(outcome, name, value)


class Attempt(Record):
    """An entry for an attempt that is settled."""

    outcome: Outcome
    decision: Decision
    decided: float  # when
    run: int
    signature: str | None = None  # the same for failures that look alike


class Renewal(Record):
    """An entry for a resubmit."""

    resubmit: Resubmit
    run: int
    had_failed: bool | None = None  # which a parked node does too, in the end
    found: str | None = None  # the file or folder whose arrival did it, with no command given


class Answer(Record):
    """What PRE tells DAGMan, and why."""

    exit_code: int
    reason: str = ""
    not_before: float | None = None  # the end of a wait, if it has one


class Node(Record):
    """Nothing changes one: each event returns a new one."""

    name: str
    state: State = "ready"
    reason: str = ""
    entries: Sequence[Attempt | Renewal] = ()
    pending: Pending | None = None  # exactly while it is started
    not_before: float | None = None  # the end of its retry's delay
    script_due: float | None = None  # when its own deferred script may run again
    renewals: int = 0  # how many resubmits of the whole DAG it has taken in
    is_scout: bool = False  # its retry goes ahead of new nodes: see learn/hopeless.py
    awaits: str | None = None  # what the DAG has to find out before its retry: see learn/door.py

    def allows(self, event: NodeEvent) -> bool:
        return event in TRANSITIONS[self.state]

    def _on(self, event: NodeEvent, **changes: object) -> Node:
        if not self.allows(event):
            raise RuntimeError(f"{self.name} is {self.state}, and cannot {event}")
        state = TRANSITIONS[self.state][event]
        kept = self.pending if state == "started" else None
        cleared = {"pending": kept, "not_before": None, "script_due": None, "awaits": None}
        return self.replace(state=state, **{**cleared, **changes})

    # The events.

    def prepared(self, pending: Pending) -> Node:
        return self._on("prepare", pending=pending)

    def withdrawn(self) -> Node:
        return self._on("withdraw")

    def gathered(self, outcome: Outcome, evidence: Evidence, known: Mapping[str, str]) -> Node:
        pending = self.pending or Pending()
        kept = pending.replace(outcome=outcome, evidence=evidence, known=known)
        return self._on("gather", pending=kept)

    def decided(
        self, policy: Policy, outcome: Outcome, now: float, run: int, signature: str | None = None
    ) -> Node:
        """Settled by the policy, and by whatever the outcome says that the DAG has learned."""
        from crabwrap.core.decide import decide

        decision = decide(policy, self.history, outcome).in_full()
        return self.settled(
            Attempt(outcome=outcome, decision=decision, decided=now, run=run, signature=signature)
        )

    def settled(self, attempt: Attempt, is_scout: bool = False) -> Node:
        decision = attempt.decision
        # A job's success stands, even if the node's own ABORT-DAG-ON 0 now ends the DAG.
        event = _EVENT_OF.get(decision.action, "fail") if decision.cause else "succeed"
        return self._on(
            event,
            entries=[*self.entries, attempt],
            reason=decision.reason,
            not_before=attempt.decided + decision.delay_s if decision.delay_s else None,
            is_scout=is_scout,
        )

    def skipped(self, code: int) -> Node:
        return self._on("skip", reason=f"Its own PRE_SKIP {code} skipped the job.")

    def given_up(self) -> Node:
        why = (
            "The siblings that tried all failed alike, so it looks like a bug, and the node fails."
        )
        return self._on("give up", reason=f"{self.reason} {why}")

    def deferred(self, until: float) -> Node:
        """One of its own scripts has asked to be run again later. The state stays."""
        return self.replace(script_due=until)

    def resubmitted(self, resubmit: Resubmit, run: int, event: NodeEvent = "resubmit") -> Node:
        entries = list(self.entries)
        last = entries[-1] if entries else None
        if isinstance(last, Renewal):  # it has not run since: the same resubmit, with more said
            resubmit, entries = last.resubmit.amended(resubmit), entries[:-1]
        had_failed = self.state == "failed" or (isinstance(last, Renewal) and last.had_failed)
        entries.append(Renewal(resubmit=resubmit, run=run, had_failed=had_failed or None))
        return self._on(event, entries=entries, reason="Resubmitted.")

    def supplied(self, path: str, run: int, now: float) -> Node:
        """A person has put in place what it was parked for, which is as good as a resubmit."""
        renewal = Renewal(resubmit=Resubmit(node=self.name, time=now), run=run, found=path)
        return self._on("resubmit", entries=[*self.entries, renewal], reason=f"{path} is there.")

    def reopened(self, run: int, now: float) -> Node:
        """Call this before settling an attempt that PRE may not have seen."""
        if not self.allows("reopen"):
            return self
        return self.resubmitted(Resubmit(node=self.name, time=now), run, "reopen")

    def caught_up(self, policy: Policy, renewals: int, run: int, now: float) -> Node:
        """Take in what needs no hook to happen: a resubmit of the whole DAG, and the park limit."""
        if self.state == "started":
            return self  # its attempt came first, and has to be settled first
        node = self.replace(renewals=renewals) if self.renewals < renewals else self
        if self.is_renewed_by(renewals):
            return node.resubmitted(Resubmit(node=self.name, time=now), run)
        last, limit = self.last_attempt, policy.limits.park
        if last and self.allows("expire") and now >= last.decided + limit:
            why = f"Nobody resubmitted it in {show_time(limit)}, so it failed."
            return node._on("expire", reason=f"{self.reason} {why}")
        return node

    # What to tell DAGMan.

    def before_job(self, policy: Policy, run: int, now: float, is_news: bool) -> Answer | None:
        """None if an attempt may start. `is_news` says that this PRE has just settled the last."""
        if self.state not in ("succeeded", "failed"):
            return self.wait(policy, now)
        last = self.last_attempt
        # An abort that an earlier run has obeyed does not end this one too.
        if last and last.decision.action == "abort" and (is_news or last.run == run):
            return Answer(exit_code=ABORT, reason=self.reason)
        return Answer(exit_code=SKIP if self.state == "succeeded" else FAIL, reason=self.reason)

    def wait(self, policy: Policy, now: float) -> Answer | None:
        """What keeps a node that has not ended from starting an attempt, if anything does."""
        if self.script_defers(now):
            reason = "Its own script defers."
            return Answer(exit_code=DEFER, reason=reason, not_before=self.script_due)
        if self.state == "started":
            return Answer(exit_code=DEFER, reason="Its last attempt is not over.")
        due = self._due(policy)
        if self.state == "parked" or (due and now < due):
            return Answer(exit_code=DEFER, reason=self.reason, not_before=due)
        return None

    def without_job(self, pre_failed: bool) -> int:
        """With -AlwaysRunPost, POST also follows a PRE that failed, and must not undo its word."""
        if self.last_attempt and self.last_attempt.decision.action == "abort":
            return ABORT
        if self.state == "succeeded" and not pre_failed:
            return GO_ON
        return RETRY if self.state in ("waiting", "parked") else FAIL

    def _due(self, policy: Policy) -> float | None:
        """The end of its delay. An edit of the policy can shorten that."""
        last = self.last_attempt
        if not (self.not_before and last) or last.decision.policy == policy.hash:
            return self.not_before
        from crabwrap.core.decide import decide

        again = decide(policy, _folded(self.entries[:-1]), last.outcome)
        return min(self.not_before, last.decided + again.delay_s)

    # Its past.

    @property
    def history(self) -> History:
        return _folded(self.entries)

    @property
    def attempts(self) -> list[Attempt]:
        return [entry for entry in self.entries if isinstance(entry, Attempt)]

    @property
    def last_attempt(self) -> Attempt | None:
        """The newest entry, unless that is a resubmit."""
        last = self.entries[-1] if self.entries else None
        return last if isinstance(last, Attempt) else None

    @property
    def was_parked(self) -> bool:
        """Whether DAGMan, told to retry, still polls it: then a resubmit needs no new run."""
        attempts = self.attempts
        if not attempts or self.state == "failed" or getattr(self.entries[-1], "had_failed", None):
            return False
        return attempts[-1].decision.action == "park"

    @property
    def awaited_path(self) -> tuple[str, bool] | None:
        """What it is parked for, as `holds.missing_path` gives it.

        Not if it has just gone on by itself for that same path: then only we can see it.
        """
        last = self.last_attempt
        if not (self.state == "parked" and last and last.outcome.hold_subcode == 2):
            return None
        from crabwrap.core.holds import missing_path

        missing = missing_path(last.outcome)
        renewals = [entry for entry in self.entries if isinstance(entry, Renewal)]
        return None if missing and renewals and renewals[-1].found == missing[0] else missing

    @property
    def lacked_log(self) -> bool:
        """Whether a job of its has failed by itself, and left no log."""
        return any(
            attempt.decision.cause in ("exit", "signal") and not attempt.outcome.log
            for attempt in self.attempts
        )

    @property
    def has_unproven_request(self) -> bool:
        """Whether we raised its request, with nobody knowing if any machine has that much."""
        for entry in reversed(self.entries):
            if isinstance(entry, Renewal):
                break
            if entry.outcome.host:
                is_raised = entry.decision.cause in entry.decision.grown
                return is_raised and entry.outcome.learned.get("largest") == 0
        return False

    @property
    def wait_keys(self) -> list[str]:
        """Those under which the DAG may hold its retry back: its kind, and what it awaits."""
        attempts = self.attempts
        work = [attempts[-1].outcome.work or ""] if attempts else []
        return [*work, *([self.awaits] if self.awaits else [])]

    def held_until(self, waits: Mapping[str, float]) -> float | None:
        """When to ask the DAG for its turn, given `learn.door.waits`. None if it need not."""
        return max((waits[key] for key in self.wait_keys if key in waits), default=None)

    def awaits_run_after(self, run: int) -> bool:
        """Whether it was resubmitted in a run whose DAGMan had given it up."""
        last = self.entries[-1] if len(self.entries) > 1 else None
        return isinstance(last, Renewal) and last.run == run and not self.was_parked

    def is_renewed_by(self, renewals: int) -> bool:
        """Whether the DAG's so-manyth resubmit starts it again."""
        return self.renewals < renewals and self.state in ("failed", "parked")

    def script_defers(self, now: float) -> bool:
        return self.script_due is not None and now < self.script_due

    def decision_on(self, run: int | None, cluster: int | str) -> Decision | None:
        """If that job is settled already."""
        for attempt in reversed(self.attempts):
            job_id = attempt.outcome.job_id or ""
            if attempt.run == run and job_id.partition(".")[0] == str(cluster):
                return attempt.decision
        return None


def _folded(entries: Sequence[Attempt | Renewal]) -> History:
    history = History()
    for entry in entries:
        if isinstance(entry, Renewal):
            history = history.renewed(entry.resubmit)
        else:
            history = history.after(entry.outcome, entry.decision)
    return history
