"""Tries the comparisons in a policy's expression on a job's own figures.

An expression such as `MemoryUsage > RequestMemory * 3/4 || DiskUsage > 20000000` has limits of its
own, which can lie above or below what the job asked for. So its use alone does not tell which of
them it met.
"""

from __future__ import annotations

import re

from crabwrap.core.shortages import NEAR, WATCHED_BY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from classad2 import ClassAd

    from crabwrap.core.causes import Cause
    from crabwrap.core.outcome import Outcome

_MOST = 40  # comparisons; a worker can write the text
_SEPARATORS = r"\|\||&&|[?:,']|WANT_HOLD ="
_ARITHMETIC = r"[\w .*/+()-]{1,150}"
_RUN_BEGAN = ("EnteredCurrentStatus", "JobCurrentStartDate", "JobCurrentStartExecutingDate")
_TRANSFER_S = 600  # the schedd's clock starts before the inputs are sent, and ours after


def watched_in(expression: str) -> list[Cause]:
    """The resources whose use it limits. `MemoryUsage < 5` is about too little, and sets none."""
    limiting = " ".join(sides[0] if sides else clause for clause, sides in _clauses(expression))
    return [resource for resource, names in WATCHED_BY.items() if re.search(names, limiting, re.I)]


def shares_of_limits(outcome: Outcome, expression: str) -> dict[Cause, float]:
    """For each resource that the figures settle: 1 at its limit, `NEAR` close to it, else 0."""
    comparisons = [sides for _, sides in _clauses(expression) if sides][:_MOST]
    as_seen, at_most = _ad_of(outcome, 1, 0), _ad_of(outcome, 1 / NEAR, _TRANSFER_S)
    shares: dict[Cause, float] = {}
    for resource, names in WATCHED_BY.items():
        # Our figures are rounded, so to equal a limit is to meet it.
        own = [f"{use} >= {limit}" for use, limit in comparisons if re.search(names, use, re.I)]
        nearly = [_value(text, at_most) for text in own]
        if any(_value(text, as_seen) is True for text in own):
            shares[resource] = 1
        elif True in nearly and resource != "runtime":
            shares[resource] = NEAR
        elif own and all(value is False for value in nearly):
            shares[resource] = 0
    return shares


def _clauses(expression: str) -> Iterator[tuple[str, tuple[str, str] | None]]:
    """Each with its larger and its smaller side, if it is a comparison of plain arithmetic."""
    for clause in re.split(_SEPARATORS, re.sub(r"(?i)time ?\(\)", "CurrentTime", expression)):
        parts = re.fullmatch(f"({_ARITHMETIC})([<>])=?({_ARITHMETIC})", clause)
        if parts and not re.search(r"\w ?\(", clause):
            left, right = _balanced(parts[1]), _balanced(parts[3])
            yield clause, (left, right) if parts[2] == ">" else (right, left)
        elif not re.search(r"(?i)undefined", clause):
            yield clause, None


def _balanced(side: str) -> str:
    """Splitting leaves it with the brackets of the clauses around it."""
    unclosed = side.count("(") - side.count(")")
    return "(" * -unclosed + side + ")" * unclosed


def _ad_of(outcome: Outcome, margin: float, later_s: float) -> ClassAd:
    """The attributes that the figures stand for, each in its own unit."""
    import classad2

    memory, disk = outcome.memory_used_mb, outcome.disk_used_mb
    slot_memory = outcome.slot_memory_mb or outcome.memory_mb
    slot_disk = outcome.slot_disk_mb or outcome.disk_mb
    figures = (
        (memory, margin, "MemoryUsage"),
        (memory, margin * 1024, "ResidentSetSize ResidentSetSize_RAW ProportionalSetSizeKb"),
        (outcome.memory_mb, 1, "RequestMemory"),
        (slot_memory, 1, "MemoryProvisioned Memory"),
        (disk, margin * 1024, "DiskUsage DiskUsage_RAW"),
        (outcome.disk_mb, 1024, "RequestDisk"),
        (slot_disk, 1024, "DiskProvisioned Disk"),
    )
    ad = {
        name: float(amount * unit)
        for amount, unit, names in figures
        for name in names.split()
        if amount is not None
    }
    if outcome.wall_s is not None:
        ad.update(dict.fromkeys(_RUN_BEGAN, 0), CurrentTime=outcome.wall_s * margin + later_s)
    return classad2.ClassAd(ad)


def _value(comparison: str, ad: ClassAd) -> bool | None:
    """None if it uses an attribute that we do not know."""
    import classad2

    try:
        value = classad2.ExprTree(re.sub(r"(?i)\b(MY|TARGET)\.", "", comparison)).eval(ad)
    except (classad2.ClassAdException, ValueError):
        return None
    return value if isinstance(value, bool) else None
