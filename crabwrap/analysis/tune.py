"""Proposes policy edits from what retries paid, keeping every retry that a success needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from crabwrap.analysis.cost import show_cost
from crabwrap.analysis.payoff import Case, Kind, Payoffs
from crabwrap.core.policy import Policy, Rule
from crabwrap.core.text import counted, some
from crabwrap.loading.schema import schema

MIN_NODES = 5
_PAYS_WELL = 0.25  # the share of last retries that must succeed, to earn one more
_CONDITION = {"exit": "exit_codes", "signal": "signals", "held": "hold_codes"}
_MOST_RETRIES = schema()["$defs"]["retries"]["maximum"]


@dataclass
class Proposal:
    rules: list[Rule] = field(default_factory=list)  # in order, down to the last that changed
    reasons: dict[str, list[str]] = field(default_factory=dict)  # by rule; "" is the policy's own
    max_retries: int | None = None
    notes: list[str] = field(default_factory=list)


def propose(payoffs: Payoffs) -> Proposal:
    policy, proposal = payoffs.policy, Proposal()
    rules = list(policy.rules)
    for kind in sorted(
        payoffs.cases, key=lambda kind: (kind.cause, kind.code or 0, str(kind.rule))
    ):
        rule = policy.rule_named(kind.rule)
        if not _is_nameable(kind) or (rule and rule.action in ("succeed", "abort")):
            continue
        judge = _Judge(payoffs, kind, rule)
        found = [*judge.budget(), *judge.moves()]
        edits = {key: value for edit, _ in found for key, value in edit.items()}
        if not edits:
            proposal.notes += [f"{kind}: {why}" for _, why in found]
            continue
        alone = sum(other.rule == kind.rule for other in payoffs.cases) == 1
        if judge.in_effect != judge.allowed:
            edits.setdefault("max_retries", min(judge.in_effect, _MOST_RETRIES))
        edited = _place(rules, kind, rule, edits, alone)
        proposal.reasons[edited.name] = [why for _, why in found]
        overall = edits.get("max_retries", 0)
        if overall > max(policy.max_retries, proposal.max_retries or 0):
            proposal.max_retries = overall
            proposal.reasons[""] = [f"Raised from {policy.max_retries}, for rule {edited.name}."]
    proposal.notes += _black_holes(payoffs)
    # A file's rules come before those it extends, so the earlier ones must be there too.
    changed = [n for n, rule in enumerate(rules) if rule.name in proposal.reasons]
    proposal.rules = rules[: max(changed, default=-1) + 1]
    return proposal


def _black_holes(payoffs: Payoffs) -> Iterator[str]:
    bad = [f"{host} ({nodes:,})" for host, nodes in sorted(payoffs.black_holes.items())]
    if bad:
        is_on = payoffs.policy.quarantine.enabled
        cure = "The policy's [quarantine] is on." if is_on else "Turn on [quarantine] for that."
        yield (
            "No job succeeded on these hosts, which failed this many nodes that succeeded"
            f" elsewhere: {some(bad, 5)}. {cure}"
        )
    if payoffs.repeats:
        yield (
            f"Left out of the figures: {counted(payoffs.repeats, 'failure')} of nodes that went"
            " back to such a host, as change_host would not let them. A replay cannot move a job,"
            " so it may count their successes as lost."
        )


def _is_nameable(kind: Kind) -> bool:
    """Whether a rule can match this kind and no other. No rule applies to a failed submit."""
    if kind.cause not in _CONDITION:
        return kind.cause != "submit"
    if kind.code is None:
        return False
    return {"signal": 0 < kind.code < 128, "held": kind.code >= 0}.get(kind.cause, True)


def _place(
    rules: list[Rule], kind: Kind, rule: Rule | None, edits: dict[str, Any], alone: bool
) -> Rule:
    """Edit the rule if it is about this kind alone. Else put a narrower copy just ahead of it."""
    key = "causes" if kind.code is None else _CONDITION[kind.cause]
    value = kind.cause if kind.code is None else kind.code
    only = [str(value) if key == "hold_codes" else value]
    at = rules.index(rule) if rule else len(rules)
    if rule and alone and list(getattr(rule, key)) == only:
        rules[at] = rule.replace(**edits)
        return rules[at]
    name, taken = str(kind).replace(" ", "-"), {other.name.casefold() for other in rules}
    while name in taken:
        name += "-tuned"
    narrow: dict[str, Any] = {"causes": [kind.cause], key: only}
    if rule and key == "hold_codes" and rule.hold_codes:  # which may name subcodes
        narrow[key] = [code for code in rule.hold_codes if code.partition(":")[0] == only[0]]
    rules.insert(at, (rule or Rule(name=name)).replace(name=name, **narrow, **edits))
    return rules[at]


def _nodes(cases: Sequence[Case]) -> int:
    return len({case.node for case in cases})


Finding = tuple[dict[str, Any], str]  # an edit, perhaps none, and the count behind it


class _Judge:
    """Weighs one kind of failure."""

    def __init__(self, payoffs: Payoffs, kind: Kind, rule: Rule | None) -> None:
        self.payoffs, self.rule, self.min_nodes = payoffs, rule, payoffs.min_nodes
        self.cases = payoffs.cases[kind]
        self.finished = [case for case in self.cases if case.finished]
        self.needed = max((case.failures for case in self.finished), default=0)
        self.allowed = _allowed(payoffs.policy, rule)
        # A node's own RETRY is the catch-all's budget, and a plain run's retries came from one.
        self.in_effect = self.allowed
        if not rule or (rule.is_catch_all and rule.action == "retry"):
            self.in_effect = max(map(self._own_budget, self.cases))

    def _own_budget(self, case: Case) -> int:
        if case.own_retries is not None:
            return case.own_retries
        return self.allowed if case.decided else max(self.allowed, len(case.retries))

    def budget(self) -> Iterator[Finding]:
        found = self._fewer() or self._more() or self._one_more() or self._too_few()
        if found:
            yield found

    def _retry(self, budget: int) -> dict[str, Any]:
        edit: dict[str, Any] = {"max_retries": min(budget, _MOST_RETRIES)}
        if self.rule and self.rule.action != "retry":
            edit["action"] = "retry"
        return edit

    def _fewer(self) -> Finding | None:
        # A failure that sometimes mends keeps one retry more than any node has needed.
        budget = self.needed + bool(self.needed)
        if budget >= self.in_effect:
            return None
        futile = [
            (case, retry)
            for case in self.cases
            if not case.finished and self.payoffs.blames_the_node(case)
            for retry in case.retries[budget : case.failures - 1]
            if retry.fair
        ]
        cases, retries = [case for case, _ in futile], [retry for _, retry in futile]
        if _nodes(cases) < self.min_nodes or len(retries) < 2 * self.min_nodes:
            return None
        counts = (
            f"{counted(len(retries), 'retry', 'retries')} of {counted(_nodes(cases), 'node')}"
            f"{f' past retry {budget}' if budget else ''} failed the same way,"
            f" and cost {show_cost(sum(retry.cost for retry in retries))}."
        )
        mended = f"{counted(_nodes(self.finished), 'node')} recovered, all by retry {self.needed}."
        return self._retry(budget), f"{counts} {mended if self.finished else 'No node recovered.'}"

    def _cut_short(self) -> list[Case]:
        """The successes that the rule's budget would not reach."""
        return [
            case
            for case in self.finished
            if case.failures > self.allowed and case.failures > (case.own_retries or 0)
        ]

    def _more(self) -> Finding | None:
        late = _nodes(self._cut_short())
        if late < self.min_nodes:
            return None
        return self._retry(self.needed), (
            f"{counted(late, 'node')} succeeded only after more than"
            f" {counted(self.allowed, 'retry', 'retries')}, the last at retry {self.needed}."
        )

    def _one_more(self) -> Finding | None:
        """Where the last retry still paid well, and nodes were left."""
        last = self.in_effect
        tried = [case for case in self.cases if last and len(case.retries) == last]
        paid = [case for case in tried if case.retries[-1].paid]
        left = [case for case in tried if case.failures > last]
        if (
            min(_nodes(paid), _nodes(left)) < self.min_nodes
            or len(paid) < _PAYS_WELL * len(tried)
            or self.needed > last
        ):
            return None
        return self._retry(last + 1), (
            f"Retry {last}, the last, paid {len(paid):,} of {len(tried):,} times, and"
            f" {counted(_nodes(left), 'node')} then failed."
            " History cannot tell whether one more would pay."
        )

    def _too_few(self) -> Finding | None:
        late = _nodes(self._cut_short())
        if not late:
            return None
        return {}, (
            f"{counted(late, 'node')} succeeded after more retries than the rule's {self.allowed}:"
            " too few to propose more."
        )

    def moves(self) -> Iterator[Finding]:
        if not self.rule or self.rule.action != "retry":
            return
        for place in ("host", "site"):
            if getattr(self.rule, f"change_{place}"):
                continue
            (moved, moved_paid, nodes), (stayed, stayed_paid, others) = (
                self._first_retries(place, away) for away in (True, False)
            )
            enough = min(nodes, others, moved_paid) >= self.min_nodes
            if enough and moved_paid / moved >= 2 * stayed_paid / stayed:
                yield (
                    {f"change_{place}": True},
                    f"A first retry paid {moved_paid:,} of {moved:,} times at another {place},"
                    f" and {stayed_paid:,} of {stayed:,} at the same.",
                )

    def _first_retries(self, place: str, away: bool) -> tuple[int, int, int]:
        """How many were made, how many paid, and of how many nodes."""
        cases = [
            case
            for case in self.cases
            if case.retries and getattr(case.retries[0], f"moved_{place}") is away
        ]
        return len(cases), sum(case.retries[0].paid for case in cases), _nodes(cases)


def _allowed(policy: Policy, rule: Rule | None) -> int:
    if not rule or rule.action != "retry":
        return 0
    return (
        policy.max_retries
        if rule.max_retries is None
        else min(rule.max_retries, policy.max_retries)
    )
