"""The amounts with which a schedd's submit requirements compare a job's requests.

DAGMan cannot retry a job that the schedd refuses. A lowered request that stays on the same side of
each such amount passes, if the job's own does.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from math import prod

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]+)?"
_AMOUNT = rf"({_NUMBER}(?:\s*\*\s*{_NUMBER})*)"


def thresholds_in(settings: Mapping[str, str]) -> dict[str, list[float]]:
    """By job attribute, in its unit."""
    text = "\n".join(value for key, value in settings.items() if not key.endswith("_REASON"))
    found = {}
    for name in ("RequestMemory", "RequestDisk"):
        amounts = re.findall(rf"(?i){name}[\s)]*[<>]=?[\s(]*{_AMOUNT}", text)
        amounts += re.findall(rf"(?i){_AMOUNT}[\s)]*[<>]=?[\s(]*(?:my\.)?{name}", text)
        if amounts:
            found[name] = sorted({prod(map(float, each.split("*"))) for each in amounts})
    return found
