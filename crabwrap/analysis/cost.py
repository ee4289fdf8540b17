"""What attempts cost."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from crabwrap.core.outcome import Outcome


class Run(NamedTuple):
    """One start of a job on a host, which has ended."""

    host: str | None
    site: str | None
    core_seconds: float
    cause: str | None = None  # why it did not finish its node
    is_wasted: bool = False  # a checkpoint keeps a failed run's work
    tells_of_host: bool = True  # False for a failure that no host can have caused


@dataclass
class Cost:
    """Of some runs, such as those on one host. Times are in core-seconds."""

    spent: float = 0
    wasted: float = 0
    runs: int = 0
    telling_runs: int = 0  # those that say something of their host
    failures: int = 0  # among those

    def add(self, run: Run) -> None:
        self.spent += run.core_seconds
        self.wasted += run.core_seconds * run.is_wasted
        self.runs += 1
        self.telling_runs += run.tells_of_host
        self.failures += run.tells_of_host and bool(run.cause)

    def take(self, other: Cost) -> None:
        for name, figure in vars(other).items():
            setattr(self, name, getattr(self, name) + figure)


def earlier_runs(outcome: Outcome) -> Iterator[Run]:
    """Those that ended in the queue, before the attempt's last."""
    for run in outcome.reruns:
        if isinstance(run, dict):  # release 1.0 stored whatever a program gave
            wall = run.get("wall_s")
            cost = wall if isinstance(wall, (int, float)) and 0 < wall < 1e15 else 0
            short_of, is_wasted = run.get("short_of"), not run.get("checkpointed")
            cause = str(short_of or ("requeued" if run.get("failed") else "evicted"))
            yield Run(
                run.get("host"),
                run.get("site"),
                cost * (outcome.cpus or 1),
                cause if is_wasted else None,
                is_wasted,
                tells_of_host=not short_of,
            )


def last_run(outcome: Outcome) -> Run:
    """As if it had succeeded. A job that names no cores had one."""
    return Run(outcome.host, outcome.site, (outcome.wall_s or 0) * (outcome.cpus or 1))


def core_seconds(outcome: Outcome) -> float:
    """Of the attempt and of its earlier runs in the queue."""
    earlier = sum(run.core_seconds for run in earlier_runs(outcome)) if outcome.reruns else 0
    return last_run(outcome).core_seconds + earlier


def core_unit(seconds: float) -> tuple[str, int]:
    """Core-hours, unless that would round a short DAG to nothing."""
    if seconds >= 3600 or not seconds:
        return "core-hours", 3600
    return ("core-minutes", 60) if seconds >= 120 else ("core-seconds", 1)


def show_cost(seconds: float) -> str:
    unit, length = core_unit(seconds)
    figure = f"{seconds / length:,.1f}".removesuffix(".0")
    return f"{figure} {unit.removesuffix('s') if figure == '1' else unit}"
