"""What every reader of a source takes and gives."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Optional, Union

from crabwrap.core.decision import Decision
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.policy import Policy

# The DAG within the source ("" where there is only one), the line, and any recorded decision.
Entry = tuple[str, Union[Outcome, Resubmit], Optional[Decision]]

EVENT_START = re.compile(r"[0-9]{3} \(-?[0-9]+\.-?[0-9]+\.-?[0-9]+\) ")


@dataclass(frozen=True)
class Reading:
    label: str
    warn: Callable[[str], None]
    policy: Policy  # for its [pool] table

    def error(self, line: int, message: object) -> CrabwrapError:
        return CrabwrapError(f"{self.label}: line {line}: {message}")
