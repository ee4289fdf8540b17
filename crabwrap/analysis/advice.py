"""What to write in each kind's submit file, from what its jobs used.

The advice has to hold under plain DAGMan, where a job that runs short stays held. So a request
covers the largest need that was seen, where `thrifty` can afford to let a few jobs run again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil, log2

from crabwrap.analysis.usage import KindUsage, Ran, Shortage
from crabwrap.core.learn.knowledge import TERMS, median
from crabwrap.core.learn.sizing import is_trusted

_WORTH_LOWERING = 0.8  # of the request
_FEW = 0.05  # of a kind's nodes
_GB_HOUR = 1024 * 3600


@dataclass
class Advice:
    """On one request of one kind. Amounts are in MB, seconds or cores."""

    resource: str
    asked: float
    typical: float  # of the jobs that succeeded; 0 if none shows its use
    largest: float
    write: float  # the same as `asked`, if that should stay
    saves: float = 0  # GB-hours, or core-hours of cores; a raise may cost some instead
    is_doubtful: bool = False  # the jobs were too short for their use to be trusted
    is_guess: bool = False  # no job that ran out has finished since
    is_rare: bool = False  # too few need more for a raise to pay
    short: list[Shortage] = field(default_factory=list)  # one for each node that ran out
    over: int = 0  # jobs that used more than they had asked for, and were not stopped

    @property
    def leaks(self) -> list[Shortage]:
        """Those that ran out of a larger request too, and have never finished."""
        return [one for one in self.short if not one.need and one.request > self.asked]


@dataclass
class KindAdvice:
    name: str
    nodes: int
    requests: list[Advice]

    @property
    def weight(self) -> float:
        """What is at stake, in seconds of a core or of the 4 GB that go with one."""
        lost = sum(one.core_seconds for advice in self.requests for one in advice.short)
        worth = {"memory": 900, "disk": 144, "cpus": 3600, "runtime": 0}
        return lost + sum(max(a.saves, 0) * worth[a.resource] for a in self.requests)

    @property
    def has_edit(self) -> bool:
        return any(advice.write != advice.asked for advice in self.requests)


def advise(kinds: Sequence[KindUsage]) -> list[KindAdvice]:
    """The kinds with the most at stake come first."""
    found = [KindAdvice(kind.name, kind.nodes, list(_requests(kind))) for kind in kinds]
    shown = [kind for kind in found if kind.requests]
    return sorted(shown, key=lambda kind: (not kind.has_edit, -kind.weight, -kind.nodes, kind.name))


def _requests(kind: KindUsage) -> Iterator[Advice]:
    attempts = list(kind.attempts())
    for resource in ("memory", "cpus", "disk", "runtime"):
        advice = _figures(kind, resource, attempts)
        if not advice:
            continue
        (_choose_cores if resource == "cpus" else _choose)(advice, kind, attempts)
        if advice.write != advice.asked and resource != "runtime":
            held = sum(one.held for one in advice.short if one.request < advice.write)
            for ran in attempts:
                request = getattr(ran, resource)
                # One that was given more than the advice would need that again.
                is_own = request > max(advice.asked, advice.write) or not request
                held += 0 if is_own else (request - advice.write) * ran.wall_s
            advice.saves = held / (3600 if resource == "cpus" else _GB_HOUR)
        # Most jobs ask for no disk, and HTCondor makes a request up.
        if resource != "disk" or advice.short or advice.write != advice.asked:
            yield advice


def _figures(kind: KindUsage, resource: str, attempts: Sequence[Ran]) -> Advice | None:
    asked, short = kind.asked(resource), list(kind.shortages.get(resource, {}).values())
    used = f"{resource}_used"
    uses = [use for ran in attempts if ran.succeeded and (use := getattr(ran, used))]
    if not (asked and (uses or short)):
        return None
    seen = [*(getattr(ran, used) for ran in attempts), *(one.used for one in short)]
    advice = Advice(resource, asked, median(uses) if uses else 0, max(seen), asked, short=short)
    if resource == "memory":
        advice.over = sum(bool(r.succeeded and r.memory_used > r.memory > 0) for r in attempts)
    return advice


def _choose(advice: Advice, kind: KindUsage, attempts: Sequence[Ran]) -> None:
    resource, asked, terms = advice.resource, advice.asked, TERMS[advice.resource]
    done = [(getattr(ran, f"{resource}_used"), ran.wall_s) for ran in attempts if ran.succeeded]
    # The next job may need more than any so far, and the more so while those are few.
    margin = max(terms.margin, 1.1) + 0.4 / max(len(done), 1)
    largest = max((getattr(ran, f"{resource}_used") for ran in attempts), default=0)
    if not (advice.short or advice.over or (resource == "memory" and advice.typical > asked)):
        trusted = sum(wall_s for use, wall_s in done if is_trusted(use, wall_s))
        advice.is_doubtful = resource != "runtime" and 2 * trusted <= sum(s for _, s in done)
        less = _rounded(resource, max(largest * margin, terms.least))
        if less <= _WORTH_LOWERING * asked and not advice.is_doubtful:
            advice.write = less
        return

    stuck = [one for one in advice.short if not one.need and one.request <= asked]
    needs = [largest, *(one.need for one in advice.short), *(one.used for one in stuck)]
    advice.is_guess = bool(stuck) and not any(one.need for one in advice.short)
    if max(needs) <= asked and not stuck:
        return
    more = _rounded(resource, max(max(needs) * margin, 2 * asked * advice.is_guess, asked * margin))
    lost = sum(one.held + terms.core * one.core_seconds for one in advice.short)
    is_few = len(advice.short) + advice.over < _FEW * kind.nodes and advice.typical <= asked
    is_dear = resource != "runtime" and (more - asked) * sum(s for _, s in done) > lost
    advice.is_rare = is_few and is_dear
    advice.write = asked if advice.is_rare else more


def _choose_cores(advice: Advice, _: KindUsage, attempts: Sequence[Ran]) -> None:
    """The record has only a job's mean use. A tenth of a core over is its wrapper and its I/O."""
    times = [ran.wall_s for ran in attempts if ran.succeeded]
    advice.is_doubtful = advice.asked > 1 and median(times) < 60
    if advice.typical > advice.asked + 0.5:
        advice.write = ceil(advice.typical - 0.1)
    elif not advice.is_doubtful:
        advice.write = min(max(ceil(advice.largest - 0.1), 1), advice.asked)


def _rounded(resource: str, amount: float) -> int:
    """Up, by at most an eighth, to a figure that a person might have written."""
    if resource == "runtime":
        step = 3600 if amount > 8 * 3600 else 900 if amount > 2 * 3600 else 300
    else:
        step = max(int(2 ** (int(log2(amount)) - 3)), int(TERMS[resource].step))
    return ceil(amount / step) * step
