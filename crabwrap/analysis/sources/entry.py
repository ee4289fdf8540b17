"""What every reader of a source takes and gives."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Optional, Union

from crabwrap.condor.job import Job
from crabwrap.core.decision import Decision
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.policy import Policy

# The DAG within the source ("" where there is only one), the line, and any recorded decision.
Entry = tuple[str, Union[Outcome, Resubmit], Optional[Decision]]

EVENT_START = re.compile(r"[0-9]{3} \(-?[0-9]+\.-?[0-9]+\.-?[0-9]+\) ")


@dataclass
class OtherJobs:
    """What entries cannot hold, and a sum of hours needs. A reader fills it before it yields."""

    # Every job of each attempt of several, by their cluster. Its entry has only one of them.
    several: dict[int, list[Outcome]] = field(default_factory=dict)
    unfinished: list[Job] = field(default_factory=list)  # of the attempts that are under way
    # The clusters that the schedd ran itself, such as a sub-DAG's DAGMan. They hold no slot.
    in_schedd: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Reading:
    label: str
    warn: Callable[[str], None]
    policy: Policy  # for its [pool] table
    others: OtherJobs

    def error(self, line: int, message: object) -> CrabwrapError:
        return CrabwrapError(f"{self.label}: line {line}: {message}")
