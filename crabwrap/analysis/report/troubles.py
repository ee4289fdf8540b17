"""The nodes that failed at least once or are held up, and what became of each attempt."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

from crabwrap.analysis.report.hours import with_code
from crabwrap.analysis.standing import NodeStatus
from crabwrap.core.decision import Decision
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.wording import failure_line, what_happened

if TYPE_CHECKING:
    from crabwrap.core.causes import Cause

# What followed an attempt. Only a DAG's status can tell "retry", "person" and "last" apart.
Result = Literal["succeeded", "ran-again", "retry", "person", "last", "unknown"]
RESULTS: tuple[Result, ...] = get_args(Result)
# The states of `status`, the worst first, and one for a node that the DAG's newest run lacks.
STOPPED = ("failed", "parked", "held", "waiting")
GONE = "gone"
STATES = (*STOPPED, "futile", "idle", "running", "pending", GONE, "succeeded")
CUT = "[… cut: the log has more above]"
MOST_STEPS = 12  # of one node: the first two, and the latest
_LOG_CHARS = 1500  # of one attempt
_AMPLE_STEPS = 20_000  # of all nodes: about as many as a page holds
_RARE = 20  # failures of one cause
_LATEST_TIME = 2**33  # in the year 2242
_AFTER_A_FAILURE: dict[str, Result] = {
    **dict.fromkeys(("waiting", "idle", "pending"), "retry"),
    **dict.fromkeys(("running", "succeeded"), "ran-again"),
    **dict.fromkeys(("parked", "held"), "person"),
    **dict.fromkeys(("failed", "futile"), "last"),
}


@dataclass
class Step:
    number: int  # of the attempt, from 1
    line: Outcome | Resubmit
    decision: Decision | None = None
    cause: Cause | None = None


@dataclass
class Trouble:
    dag: str
    name: str
    attempts: int = 0
    state: str = "failed"
    reason: str = ""  # for that state, as `status` has it
    error: str = ""  # of its latest failure
    causes: list[str] = field(default_factory=list)  # of its failures, the latest last
    tags: list[str] = field(default_factory=list)  # their hosts, sites and kind, for the search
    wasted: float = 0
    retried: float = 0  # what its attempts after the first failure wasted
    steps: list[Step] = field(default_factory=list)
    is_abridged: bool = False  # it has lost steps, since the other nodes have so many
    is_open: bool = False  # no attempt has followed its latest failure
    ended: float | None = None  # its latest attempt
    last_result: Result | None = None  # of an open failure, once all attempts are read


class Timeline:
    """How many attempts ended in each second, by their result."""

    def __init__(self) -> None:
        self.ends: dict[Result, Counter[int]] = {result: Counter() for result in RESULTS}
        self.untimed = 0

    def add(self, result: Result, time: float | None) -> None:
        if time and 0 < time <= _LATEST_TIME:
            self.ends[result][int(time)] += 1
        else:
            self.untimed += 1


class Follower:
    """Follows the nodes of one subject through its attempts."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._steps = timeline, 0
        self._failures: Counter[str | None] = Counter()
        self._clean: Counter[tuple[str, str]] = Counter()  # successes before any failure
        self._troubles: dict[tuple[str, str], Trouble] = {}

    @property
    def nodes(self) -> int:
        return len(self._clean) + len(self._troubles)

    def resubmitted(self, dag: str, line: Resubmit) -> None:
        if trouble := self._troubles.get((dag, line.node)):
            self._keep(trouble, Step(trouble.attempts, line))
            trouble.state = "pending" if trouble.is_open else trouble.state

    def attempted(
        self,
        dag: str,
        outcome: Outcome,
        decision: Decision | None,
        cause: Cause | None,
        lost: float,
    ) -> None:
        """`lost` is the core-seconds that the attempt wasted."""
        if not cause:
            self._timeline.add("succeeded", outcome.time)
            if (dag, outcome.node) not in self._troubles:
                self._clean[dag, outcome.node] += 1
                return
        trouble = self._trouble(dag, outcome.node)
        if trouble.is_open:
            self._timeline.add("ran-again", trouble.ended)
            trouble.retried += lost
        trouble.attempts += 1
        trouble.wasted += lost
        trouble.state = "failed" if cause else "succeeded"
        if cause:
            error = failure_line(outcome.replace(cause=cause))
            trouble.error = error or what_happened(outcome, cause)
            named = with_code(outcome, cause)
            trouble.causes = [*(other for other in trouble.causes if other != named), named]
            tags = filter(None, (*trouble.tags, outcome.host, outcome.site, outcome.work_name))
            trouble.tags = list(dict.fromkeys(tags))
        if outcome.log:
            outcome = outcome.replace(log=tail_of(outcome.log, _LOG_CHARS))
        trouble.is_open, trouble.ended = bool(cause), outcome.time
        self._keep(trouble, Step(trouble.attempts, outcome, decision, cause))

    def _keep(self, trouble: Trouble, step: Step) -> None:
        """Bounds our memory. Once steps are ample, a node keeps only a failure that is its last.

        At twice as many, only a failure of a rare cause is kept.
        """
        self._failures[step.cause] += 1
        self._steps -= len(trouble.steps)
        steps = [*trouble.steps, step]
        if self._steps >= _AMPLE_STEPS:
            has_room = self._steps < 2 * _AMPLE_STEPS or self._failures[step.cause] <= _RARE
            trouble.steps = [step] if step.cause and has_room else []
            trouble.is_abridged |= len(trouble.steps) < len(steps)
        else:
            trouble.steps = steps if len(steps) <= MOST_STEPS else [*steps[:2], *steps[3:]]
        self._steps += len(trouble.steps)

    def _trouble(self, dag: str, name: str) -> Trouble:
        if (dag, name) not in self._troubles:
            self._troubles[dag, name] = Trouble(dag, name, self._clean.pop((dag, name), 0))
        return self._troubles[dag, name]

    def with_status(self, nodes: Iterable[tuple[str, NodeStatus]]) -> list[Trouble]:
        """Ends a DAG's attempts. `status` has the last word on each node, which follows its DAG."""
        for trouble in self._troubles.values():
            trouble.state = GONE
        for dag, node in nodes:
            if node.state in STOPPED or (dag, node.name) in self._troubles:
                trouble = self._trouble(dag, node.name)
                trouble.state, trouble.reason = node.state, node.reason
                if node.state == "held" or not trouble.error:
                    trouble.error = node.reason or trouble.error
        return self._ended(_AFTER_A_FAILURE)

    def without_status(self) -> list[Trouble]:
        """Ends a history, which cannot tell whether a failed node will run again."""
        return self._ended({"pending": "retry"})

    def _ended(self, results: dict[str, Result]) -> list[Trouble]:
        for trouble in self._troubles.values():
            if trouble.is_open:
                trouble.last_result = results.get(trouble.state, "unknown")
                self._timeline.add(trouble.last_result, trouble.ended)
        return list(self._troubles.values())


def tail_of(log: str, most: int) -> str:
    """Whole lines under a mark. A last line that is too long by itself loses its start."""
    log = log.rstrip()
    if len(log) <= most:
        return log
    lines = log[-most - 1 :].partition("\n")[2]
    return f"{CUT}\n{lines or '…' + log[-most:]}"


def in_turns(troubles: Iterable[Trouble]) -> list[Trouble]:
    """Each state and cause takes its turn, so that a rare one is not crowded out."""
    turns: Counter[tuple[str, ...]] = Counter()
    ranked = []
    for trouble in sorted(troubles, key=lambda t: (-t.wasted, -t.attempts)):
        sort = trouble.state, *trouble.causes[-1:]
        turns[sort] += 1
        # Past the first few of each sort, the nodes that have not succeeded come first.
        ranked.append(
            ((turns[sort] > _RARE and trouble.state == "succeeded", turns[sort]), trouble)
        )
    return [trouble for _, trouble in sorted(ranked, key=lambda pair: pair[0])]
