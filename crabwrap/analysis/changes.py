"""What a policy would have decided differently, and what that would have saved and lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from crabwrap.analysis.cost import core_seconds
from crabwrap.analysis.replay import Replayer
from crabwrap.analysis.sources.entry import Entry
from crabwrap.core.causes import RESOURCES, cause_of
from crabwrap.core.decision import Decision
from crabwrap.core.outcome import Outcome

# What a decision does. Its rule's name and its wording can change while these do not.
_EFFECTS = ("action", "code")
_NEXT_ATTEMPT = ("delay_s", "memory_mb", "disk_mb", "runtime_s", "avoid_hosts", "avoid_sites")
MOST_NAMED = 10


@dataclass(frozen=True)
class Change:
    dag: str
    attempt: int  # counted from 1
    outcome: Outcome
    was: Decision
    now: Decision
    fields: list[str]


@dataclass
class Comparison:
    """The totals over all that `changes` has been through."""

    decisions: int = 0
    changed: int = 0
    runs_saved: int = 0
    core_seconds_saved: float = 0
    successes_lost: int = 0
    lost_nodes: list[str] = field(default_factory=list)  # the first few
    successes_gained: int = 0  # that the other policy would not have reached
    passed: int = 0  # failures that would count as successes
    # What history cannot tell.
    retries_never_made: int = 0
    retries_altered: int = 0
    aborts: int = 0
    untimed: int = 0
    inferred: bool = False

    def changes(
        self, entries: Iterable[Entry], new: Replayer, old: Replayer | None = None
    ) -> Iterator[Change]:
        """Against `old`, else the recorded decisions, else what happened next to each node."""
        attempts: dict[tuple[str, str], int] = {}
        passed: set[tuple[str, str]] = set()  # the nodes that `new` has called done
        for dag, outcome, was, now in self._pairs(entries, new, old):
            node = dag, outcome.node
            attempts[node] = attempts.get(node, 0) + 1
            self.decisions += 1
            if now.action == "succeed":
                passed.add(node)
            elif now.action != "unreached":
                passed.discard(node)
            fields = _differences(was, now)
            if fields:
                self._count(outcome, was, now, node in passed)
                yield Change(dag, attempts[node], outcome, was, now, fields)

    def _pairs(
        self, entries: Iterable[Entry], new: Replayer, old: Replayer | None
    ) -> Iterator[tuple[str, Outcome, Decision, Decision]]:
        unfollowed: dict[tuple[str, str], tuple[Outcome, Decision]] = {}
        for dag, line, recorded in entries:
            now, was = new.take(line, dag), old.take(line, dag) if old else recorded
            if (dag, line.node) in unfollowed:
                earlier, decided = unfollowed.pop((dag, line.node))
                following = line if isinstance(line, Outcome) else None
                yield dag, earlier, _as_it_went(earlier, decided, following), decided
            if not now or not isinstance(line, Outcome):
                continue
            if was:
                yield dag, line, was, now
            elif cause_of(line) is None and now.cause is None:
                yield dag, line, _as_it_went(line, now, None), now
            else:
                self.inferred = True
                unfollowed[dag, line.node] = line, now
        for (dag, _), (last, decided) in unfollowed.items():
            yield dag, last, _as_it_went(last, decided, None), decided

    def _count(self, outcome: Outcome, was: Decision, now: Decision, is_done: bool) -> None:
        self.changed += 1
        if (now.action == "unreached") != (was.action == "unreached"):
            sign = 1 if now.action == "unreached" else -1
            self.runs_saved += sign
            self.core_seconds_saved += sign * core_seconds(outcome)
            self.untimed += outcome.wall_s is None
        if was.action == "succeed" and not is_done:
            self.successes_lost += 1
            self.lost_nodes = [*self.lost_nodes, outcome.node][:MOST_NAMED]
        if now.action == "succeed" and was.action != "succeed" and now.cause:
            self.passed += 1
        elif now.action == "succeed" and was.action == "unreached":
            self.successes_gained += 1
        elif now.action == "abort" and was.action != "abort":
            self.aborts += 1
        elif now.action == "retry" and was.action == "retry":
            self.retries_altered += 1
        elif now.action == "retry" and was.action != "unreached":
            self.retries_never_made += 1


def _differences(was: Decision, now: Decision) -> list[str]:
    if "unreached" in (was.action, now.action):
        return ["action"] if was.action != now.action else []
    names = _EFFECTS + _NEXT_ATTEMPT if was.action == now.action == "retry" else _EFFECTS
    return [name for name in names if (getattr(was, name) or 0) != (getattr(now, name) or 0)]


def _as_it_went(outcome: Outcome, now: Decision, following: Outcome | None) -> Decision:
    """A stand-in for a decision that nobody recorded: like `now`, but for what the past shows."""
    was = now.replace(rule=None, reason="")
    if following:
        was.action = "retry"
        for resource, request, _ in RESOURCES:
            asked = getattr(following, request)
            if resource in now.grown and asked and asked < getattr(now, request):
                setattr(was, request, asked)
    elif cause_of(outcome) is None:
        was.action = "succeed"
    elif now.action in ("retry", "succeed", "unreached") and now.free != "blameless":
        was.action = "fail"
    return was
