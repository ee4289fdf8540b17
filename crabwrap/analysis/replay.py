"""Decides recorded outcomes again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from crabwrap.core.decide import decide
from crabwrap.core.decision import Decision
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.history import History
from crabwrap.core.lines import read_line
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.policy import Policy
from crabwrap.loading.policy_file import PolicyLike, load_policy

if TYPE_CHECKING:
    from crabwrap.core.causes import Cause

_NO_HISTORY = History()


def replay(
    outcomes: Iterable[Outcome | Resubmit | Mapping[str, Any]], policy: PolicyLike, seed: int = 0
) -> list[Decision]:
    """One decision for each outcome, in order. A resubmit record gets none."""
    replayer = Replayer(load_policy(policy), seed)
    return [decision for line in _checked(outcomes) if (decision := replayer.take(line))]


def _checked(lines: Iterable[object]) -> Iterator[Outcome | Resubmit]:
    for number, line in enumerate(lines, 1):
        try:
            yield read_line(line)
        except CrabwrapError as error:
            raise CrabwrapError(f"outcome {number}: {error}") from None


class Replayer:
    """Its memory grows with the nodes, not with the lines."""

    def __init__(self, policy: Policy, seed: int = 0) -> None:
        self.policy, self._seed = policy, seed
        self._histories: dict[tuple[str, str], History] = {}
        self._readers = {rule.name for rule in policy.rules if rule.log or rule.log_has}
        self._blind = [rule.replace(log=None, log_has=()) for rule in policy.rules]
        self.unread = 0  # failures that a rule might have matched by their log, had they had one

    def take(self, line: Outcome | Resubmit, dag: str = "") -> Decision | None:
        node = dag, line.node
        history = self._histories.get(node, _NO_HISTORY)
        if isinstance(line, Resubmit):
            self._histories[node] = history.renewed(line)
            return None
        decision = decide(self.policy, history, line, self._seed)
        self._histories[node] = history.after(line, decision)
        if decision.cause and not line.log and self._readers and decision.action != "unreached":
            self.unread += self._lacks_log(line, decision.cause, decision.rule)
        return decision

    def _lacks_log(self, outcome: Outcome, cause: Cause, winner: str | None) -> bool:
        for rule in self._blind:
            if rule.name == winner:
                break
            is_listed = not rule.exit_codes or outcome.code in rule.exit_codes
            if rule.name in self._readers and is_listed and rule.admits(outcome, cause):
                return True
        return False
