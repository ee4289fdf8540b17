"""Which jobs of a node of several have finished, so that a retry need not run them again.

DAGMan can only submit the whole description again. So each job keeps its number and its item, and
those that have finished are submitted as no-ops. To skip a job wrongly would turn a failure into a
success, so a finished job is kept only while all of this holds:

- The jobs do the same as before. PRE compares the `basis`, a digest of all that they share,
  and the finished jobs' input files.
- Each skipped job has the item that it finished with. Only HTCondor knows what `queue` yields, and
  only as it submits. So POST compares that, and does not count the skipped jobs if it differs.
- Nobody has had a turn to undo their work: not the node's own PRE or POST, and not a person.

The last has one exception. Where we took a job out of the queue, plain DAGMan would have kept it
until a person released it. The retry stands for that release. So it keeps the finished jobs
through a resubmit too, and the node's own PRE does not run before it.
"""

from __future__ import annotations

import re

from crabwrap.core.outcome import USES
from crabwrap.core.text import counted, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping

    from crabwrap.core.decision import Action
    from crabwrap.core.node import Node
    from crabwrap.core.outcome import Finished, Outcome

_MOST_NAMED = 8  # runs of numbers, in a sentence


def as_ranges(numbers: Iterable[int]) -> str:
    """Such as "0-2,5"."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)


def numbers_in(ranges: object) -> set[int]:
    """Empty for anything that `as_ranges` did not write: a history can come from outside."""
    parts = [re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", p) for p in str(ranges).split(",")]
    runs = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
    return set().union(*runs) if len(runs) == len(parts) else set()


def stands_for_release(outcome: Outcome) -> bool:
    """Whether it was we who took the job out. Our removal from hold leaves no reason."""
    if outcome.remove_reason is None:
        return outcome.is_held
    return outcome.remove_reason.startswith("crabwrap ")


def is_undisturbed(node: Node, run: int) -> bool:
    """Whether its next attempt follows the last by itself, with no person in between."""
    return node.last_attempt is not None and node.last_attempt.run == run


def to_skip(node: Node, run: int) -> Finished:
    """What the next attempt may skip, if its basis is still the same."""
    attempts = node.attempts
    if not attempts or attempts[-1].decision.cause is None:
        return {}
    outcome = attempts[-1].outcome
    is_kept = outcome.post_code is None and (
        is_undisturbed(node, run) or stands_for_release(outcome)
    )
    return outcome.finished_jobs if is_kept and outcome.finished_jobs.get("done") else {}


def were_rightly_skipped(skipped: Finished, items: Mapping[int, str]) -> bool:
    """`items` has the item of each job that was submitted."""
    return skipped.get("items") == _digest_of(numbers_in(skipped.get("done")), items)


def _digest_of(procs: Collection[int], items: Mapping[int, str]) -> str:
    return digest(repr([(proc, items.get(proc)) for proc in sorted(procs)]), 16)


def record_of(done: Collection[int], items: Mapping[int, str], basis: str) -> Finished:
    """Empty if no job is left: whatever failed the node then, a retry has to run something."""
    left = items.keys() - set(done)
    if not (done and left):
        return {}
    return {
        "done": as_ranges(done),
        "left": as_ranges(left),
        "items": _digest_of(done, items),
        "basis": basis,
    }


def largest_use(outcomes: Iterable[Outcome], earlier: Finished) -> dict[str, float]:
    most = dict(earlier.get("use", {}))
    for outcome in outcomes:
        for name in USES:
            most[name] = max(most.get(name, 0), getattr(outcome, name) or 0)
    return {name: amount for name, amount in most.items() if amount}


def with_use_of(finished: Finished, outcome: Outcome, names: Iterable[str] = USES) -> Outcome:
    """A node's jobs share one request, so its use is the largest of theirs."""
    use = finished.get("use")
    figures = [(name, use.get(name)) for name in names] if isinstance(use, dict) else []
    more = {
        name: amount
        for name, amount in figures
        if isinstance(amount, (int, float)) and (getattr(outcome, name) or 0) < amount < 1e15
    }
    return outcome.replace(**more)


def in_words(outcome: Outcome, action: Action) -> str | None:
    """Which jobs run again, for the reason of a decision on a failure."""
    finished = outcome.finished_jobs
    if action == "succeed":
        return None
    if why := finished.get("why_all"):
        return f"All its jobs have to run again, since {why}."
    done, left = numbers_in(finished.get("done")), numbers_in(finished.get("left"))
    if not (done and left):
        return None
    if outcome.post_code is not None:
        return "All its jobs have to run again, since its own POST has run."
    if action != "retry" and not stands_for_release(outcome):
        return "A resubmit runs all its jobs again."
    runs = as_ranges(left).split(",")
    named = ", ".join(runs[:_MOST_NAMED]) + " and more" * (len(runs) > _MOST_NAMED)
    which = f"job {named} has" if len(left) == 1 else f"jobs {named} have"
    return f"Only {which} to run again: {counted(len(done), 'other')} finished."
