"""How sites that have a way of their own let a job ask for time. A policy can add to these."""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_HOUR = 3600
# By the job attribute that asks, as a policy's [ladders] would say them.
SHIPPED: Mapping[str, Mapping[str, Any]] = {
    "JobFlavour": {
        "site": "CERN",
        "reason": "SYSTEM_PERIODIC_REMOVE due to wall time exceeded",
        "steps": {
            "espresso": 1200,
            "microcentury": _HOUR,
            "longlunch": 2 * _HOUR,
            "workday": 8 * _HOUR,
            "tomorrow": 24 * _HOUR,
            "testmatch": 72 * _HOUR,
            "nextweek": 168 * _HOUR,
        },
    },
    "JobDurationCategory": {
        "site": "OSPool",
        "reason": r"allowed execute duration of (20|1\+16):00:00",
        "steps": {"Medium": 20 * _HOUR, "Long": 40 * _HOUR},
    },
    "JOB_EXPECTED_MAX_LIFETIME": {"site": "Fermilab", "reason": "HOLD +Run Time/limit"},
}


class Ladder(Record):
    attribute: str
    site: str = "the site"
    reason: str | None = None  # a regex for the site's words when it stops a job for its time
    steps: Mapping[str, float] = {}  # the attribute's values; with none, it holds seconds

    @property
    def rising(self) -> list[tuple[str, float]]:
        return sorted(self.steps.items(), key=lambda step: step[1])

    def seconds_of(self, value: str | None) -> float | None:
        """`value` is as a submit file has it."""
        name = (value or "").strip('" ').lower()
        return next((length for step, length in self.steps.items() if step.lower() == name), None)
