"""What attempts cost."""

from __future__ import annotations

from crabwrap.core.outcome import Outcome


def core_seconds(outcome: Outcome) -> float:
    """Of the attempt and of its earlier runs in the queue. A job that names no cores had one."""
    wall = outcome.wall_s or 0
    for run in outcome.reruns:
        earlier = run.get("wall_s") if isinstance(run, dict) else None
        if isinstance(earlier, (int, float)) and 0 < earlier < 1e15:
            wall += earlier
    return wall * (outcome.cpus or 1)


def core_unit(seconds: float) -> tuple[str, int]:
    """Core-hours, unless that would round a short DAG to nothing."""
    if seconds >= 3600 or not seconds:
        return "core-hours", 3600
    return ("core-minutes", 60) if seconds >= 120 else ("core-seconds", 1)


def show_cost(seconds: float) -> str:
    unit, length = core_unit(seconds)
    return f"{seconds / length:,.1f}".removesuffix(".0") + f" {unit}"
