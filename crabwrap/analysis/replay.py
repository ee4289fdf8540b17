"""Decides recorded outcomes again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from crabwrap.core.decide import decide
from crabwrap.core.decision import Decision
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.history import History
from crabwrap.core.outcome import Outcome, Resubmit, read_line
from crabwrap.core.policy import Policy
from crabwrap.store.policy_file import PolicyLike, load_policy

_NO_HISTORY = History()


def replay(
    outcomes: Iterable[Outcome | Resubmit | Mapping[str, Any]], policy: PolicyLike, seed: int = 0
) -> list[Decision]:
    """One decision for each outcome, in order. A resubmit record gets none."""
    return [decision for _, decision in decided(_checked(outcomes), load_policy(policy), seed)]


def _checked(lines: Iterable[object]) -> Iterator[Outcome | Resubmit]:
    for number, line in enumerate(lines, 1):
        try:
            yield read_line(line)
        except CrabwrapError as error:
            raise CrabwrapError(f"outcome {number}: {error}") from None


def decided(
    lines: Iterable[Outcome | Resubmit], policy: Policy, seed: int = 0
) -> Iterator[tuple[Outcome, Decision]]:
    """Memory grows with the nodes, not with the lines."""
    histories: dict[str, History] = {}
    for line in lines:
        history = histories.get(line.node, _NO_HISTORY)
        if isinstance(line, Resubmit):
            histories[line.node] = history.renewed(line)
        else:
            decision = decide(policy, history, line, seed)
            histories[line.node] = history.after(line, decision)
            yield line, decision
