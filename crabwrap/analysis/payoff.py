"""Counts how often each kind of failure's n-th retry paid, and what it cost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from crabwrap.analysis.cost import core_seconds
from crabwrap.analysis.sources.entry import Entry
from crabwrap.core.causes import RESOURCES, cause_of, is_blameless
from crabwrap.core.outcome import Outcome
from crabwrap.core.policy import Policy, Rule

Node = tuple[int, str, str]  # its source's number, its DAG and its name


class Kind(NamedTuple):
    """Failures that one rule could tell from all others."""

    rule: str | None
    cause: str
    code: int | None  # the exit code, signal or hold code, for the causes that have one

    def __str__(self) -> str:
        return self.cause if self.code is None else f"{self.cause} {self.code}"


class Retry(NamedTuple):
    paid: bool  # it succeeded
    cost: float  # in core-seconds
    fair: bool  # it had the larger request and the delay that the rule would give it
    moved_host: bool | None  # None where the hosts are not known
    moved_site: bool | None


@dataclass
class Case:
    """One kind of failure in one submission of one node."""

    node: Node
    finished: bool  # the node succeeded in the end
    decided: bool  # by crabwrap, and not by a plain RETRY
    own_retries: int | None
    failures: int = 0
    retries: list[Retry] = field(default_factory=list)
    hosts: set[str | None] = field(default_factory=set)


@dataclass
class _Submission:
    """One that had a failure."""

    node: Node
    decided: bool
    failures: list[tuple[Outcome, Kind]] = field(default_factory=list)
    success: Outcome | None = None


class Payoffs:
    def __init__(self, policy: Policy, sources: Iterable[Iterable[Entry]], min_nodes: int) -> None:
        self.policy, self.min_nodes = policy, min_nodes
        self.cases: dict[Kind, list[Case]] = {}
        self.attempts = self.nodes = self.excused = self.repeats = 0
        self.good_hosts: set[str | None] = set()  # where some job succeeded
        self.hosts: set[str | None] = set()
        submissions = [one for n, entries in enumerate(sources) for one in self._read(n, entries)]
        self.black_holes = self._black_holes(submissions)
        for submission in submissions:
            self._count(submission)

    def _read(self, source: int, entries: Iterable[Entry]) -> Iterator[_Submission]:
        """Each is given at its first failure, and is whole once the entries end."""
        going: dict[Node, _Submission | None] = {}
        for dag, line, decision in entries:
            node = source, dag, line.node
            submission, going[node] = going.get(node), None
            if not isinstance(line, Outcome):
                continue
            self.attempts += 1
            self.hosts.add(line.host)
            cause = cause_of(line, self.policy.report.required)
            if cause is None:
                self.good_hosts.add(line.host)
                if submission:
                    submission.success = _slim(line)
                continue
            if not submission:
                submission = _Submission(node, decided=decision is not None)
                yield submission
            going[node] = submission
            if is_blameless(line, cause) or (decision and decision.free):
                self.excused += 1  # it spent no budget, so it says nothing about one
                continue
            rule = self.policy.match(line, cause)
            kind = Kind(rule.name if rule else None, cause, _code(line, cause, rule))
            submission.failures.append((_slim(line), kind))
        self.nodes += len(going)

    def _black_holes(self, submissions: list[_Submission]) -> dict[str, int]:
        """Hosts where nothing succeeded, and how many of their failed nodes did elsewhere."""
        victims: dict[str, set[Node]] = {}
        for submission in submissions:
            for failure, _ in submission.failures if submission.success else ():
                if failure.host and failure.host not in self.good_hosts:
                    victims.setdefault(failure.host, set()).add(submission.node)
        return {host: len(own) for host, own in victims.items() if len(own) >= self.min_nodes}

    def _without_repeats(self, submission: _Submission) -> Iterator[tuple[Outcome, Kind]]:
        """A plain RETRY goes back to a black hole again and again. A rule that moves would not."""
        avoided = set()
        for failure, kind in submission.failures:
            if failure.host in avoided:
                self.repeats += 1
                continue
            rule = self.policy.rule_named(kind.rule)
            if rule and rule.change_host and failure.host in self.black_holes:
                avoided.add(failure.host)
            yield failure, kind

    def _count(self, submission: _Submission) -> None:
        cases: dict[Kind, Case] = {}
        failures, success = list(self._without_repeats(submission)), submission.success
        retries = [*(failure for failure, _ in failures[1:]), success]
        for (failure, kind), retry in zip(failures, retries):
            if kind not in cases:
                cases[kind] = Case(
                    submission.node, bool(success), submission.decided, failure.own_retries
                )
                self.cases.setdefault(kind, []).append(cases[kind])
            case = cases[kind]
            case.failures += 1
            case.hosts.add(failure.host)
            if retry:
                case.retries.append(
                    Retry(
                        retry is success,
                        core_seconds(retry),
                        self._is_fair(self.policy.rule_named(kind.rule), failure, retry),
                        failure.host != retry.host if failure.host and retry.host else None,
                        failure.site != retry.site if failure.site and retry.site else None,
                    )
                )

    def _is_fair(self, rule: Rule | None, failure: Outcome, retry: Outcome) -> bool:
        if not rule:
            return True
        for resource, request, _ in RESOURCES:
            grew = (getattr(retry, request) or 0) > (getattr(failure, request) or 0)
            if rule.factor(resource) > 1 and not grew:
                return False
        delay = self.policy.delay if rule.delay is None else rule.delay
        if not delay or failure.time is None or retry.time is None:
            return True
        waited = retry.time - (retry.wall_s or 0) - failure.time
        return waited + 1 >= min(delay, self.policy.limits.delay)  # logs count whole seconds

    def blames_the_node(self, case: Case) -> bool:
        """Not so if it only ever failed on one host, where nothing has succeeded."""
        if len(case.hosts) > 1 or None in case.hosts or len(self.hosts) - (None in self.hosts) < 2:
            return True
        return case.hosts <= self.good_hosts


def _slim(outcome: Outcome) -> Outcome:
    return outcome.replace(log=None, findings={}, hold_reason=None, remove_reason=None)


def _code(outcome: Outcome, cause: str, rule: Rule | None) -> int | None:
    if cause == "exit":
        listed = rule.exit_codes if rule else ()
        if outcome.code in listed:
            return outcome.code
        return next((code for code in listed if code % 256 == outcome.code), outcome.code)
    return {"signal": outcome.signal, "held": outcome.hold_code}.get(cause)
