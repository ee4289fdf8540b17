"""Counts how often each kind of failure's n-th retry paid, and what it cost."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from crabwrap.analysis.cost import core_seconds
from crabwrap.analysis.sources.entry import Entry
from crabwrap.core.cause import RESOURCES, cause_of, is_blameless
from crabwrap.core.outcome import Outcome
from crabwrap.core.policy import Policy, Rule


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

    node: tuple[int, str, str]
    failures: int = 0
    retries: list[Retry] = field(default_factory=list)
    hosts: set[str | None] = field(default_factory=set)
    finished: bool = False  # the node succeeded in the end
    own_retries: int | None = None
    decided: bool = False  # by crabwrap, and not by a plain RETRY


@dataclass
class _Submission:
    cases: dict[Kind, Case] = field(default_factory=dict)
    last: tuple[Outcome, Kind] | None = None


class Payoffs:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.cases: dict[Kind, list[Case]] = {}
        self.attempts = self.nodes = self.excused = 0
        self.good_hosts: set[str | None] = set()  # where some job succeeded
        self.hosts: set[str | None] = set()
        self._sources = 0

    def add(self, entries: Iterable[Entry]) -> None:
        """One source's."""
        self._sources += 1
        going: dict[tuple[int, str, str], _Submission | None] = {}
        for dag, line, decision in entries:
            node = self._sources, dag, line.node
            submission, going[node] = going.get(node), None
            if not isinstance(line, Outcome):
                continue
            self.attempts += 1
            self.hosts.add(line.host)
            cause = cause_of(line, self.policy.report["required"])
            if cause is None:
                self.good_hosts.add(line.host)
                if submission:
                    self._follow(submission, line, paid=True)
                continue
            going[node] = submission = submission or _Submission()
            if is_blameless(line, cause) or (decision and decision.free):
                self.excused += 1  # it spent no budget, so it says nothing about one
                continue
            self._follow(submission, line, paid=False)
            self._fail(submission, node, line, cause).decided = decision is not None
        self.nodes += len(going)

    def _fail(
        self, submission: _Submission, node: tuple[int, str, str], outcome: Outcome, cause: str
    ) -> Case:
        rule = self.policy.match(outcome, cause)
        kind = Kind(rule.name if rule else None, cause, _code(outcome, cause, rule))
        case = submission.cases.get(kind)
        if not case:
            case = submission.cases[kind] = Case(node, own_retries=outcome.own_retries)
            self.cases.setdefault(kind, []).append(case)
        case.failures += 1
        case.hosts.add(outcome.host)
        submission.last = outcome.replace(log=None, findings={}), kind
        return case

    def _follow(self, submission: _Submission, retry: Outcome, paid: bool) -> None:
        if not submission.last:
            return
        failure, kind = submission.last
        submission.cases[kind].retries.append(
            Retry(
                paid,
                core_seconds(retry),
                self._is_fair(self.policy.rule_named(kind.rule), failure, retry),
                failure.host != retry.host if failure.host and retry.host else None,
                failure.site != retry.site if failure.site and retry.site else None,
            )
        )
        if paid:
            for case in submission.cases.values():
                case.finished = True

    def _is_fair(self, rule: Rule | None, failure: Outcome, retry: Outcome) -> bool:
        if not rule:
            return True
        for resource, request, _ in RESOURCES:
            grew = (getattr(retry, request) or 0) > (getattr(failure, request) or 0)
            if getattr(rule, f"{resource}_factor") > 1 and not grew:
                return False
        delay = self.policy.delay if rule.delay is None else rule.delay
        if not delay or failure.time is None or retry.time is None:
            return True
        waited = retry.time - (retry.wall_s or 0) - failure.time
        return waited + 1 >= min(delay, self.policy.limits["delay"])  # logs count whole seconds

    def blames_the_node(self, case: Case) -> bool:
        """Not so if it only ever failed on one host, where nothing has succeeded."""
        if len(case.hosts) > 1 or None in case.hosts or len(self.hosts) - (None in self.hosts) < 2:
            return True
        return case.hosts <= self.good_hosts


def _code(outcome: Outcome, cause: str, rule: Rule | None) -> int | None:
    if cause == "exit":
        listed = rule.exit_codes if rule else ()
        if outcome.code in listed:
            return outcome.code
        return next((code for code in listed if code % 256 == outcome.code), outcome.code)
    return {"signal": outcome.signal, "held": outcome.hold_code}.get(cause)
