"""Tries the comparisons in a policy's expression on a job's own figures.

An expression such as `MemoryUsage > RequestMemory * 3/4 || DiskUsage > 20000000` has limits of its
own, which can lie above or below what the job asked for. So its use alone does not tell which of
them it met.
"""

from __future__ import annotations

import re

from crabwrap.core.record import Record
from crabwrap.core.shortages import NEAR, WATCHED_BY, WHILE_WAITING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from classad2 import ClassAd

    from crabwrap.core.causes import Cause
    from crabwrap.core.outcome import Outcome

_MOST = 40  # alternatives, and clauses in each; a worker can write the text
_ARITHMETIC = r"[\w .*/+()-]{1,150}"
_ROUNDING = r"\b(int|real|floor|ceiling|round)\("  # the only functions that we let it call
_RUN_BEGAN = ("EnteredCurrentStatus", "JobCurrentStartDate", "JobCurrentStartExecutingDate")
_TRANSFER_S = 600  # the schedd's clock starts before the inputs are sent, and ours after


class _Alternative(Record):
    """Clauses joined by &&: one way in which the expression can become true."""

    limited: Sequence[Cause]
    comparisons: Sequence[str]  # those of plain arithmetic


def watched_in(expression: str) -> list[Cause]:
    """The resources whose use it limits."""
    limited = {resource for each in _alternatives(expression) for resource in each.limited}
    return [resource for resource in WATCHED_BY if resource in limited]


def shares_of_limits(outcome: Outcome, expression: str) -> dict[Cause, float]:
    """For each resource that the figures settle: 1 at its limit, `NEAR` close to it, else 0."""
    as_seen, at_most = _ad_of(outcome, 1, 0), _ad_of(outcome, 1 / NEAR, _TRANSFER_S)
    found: dict[Cause, list[float | None]] = {}
    for each in _alternatives(expression):
        seen, most = ([_value(text, ad) for text in each.comparisons] for ad in (as_seen, at_most))
        share: float | None = None
        if (False, False) in zip(seen, most):
            share = 0
        elif seen and all(seen):
            share = 1
        elif most and all(most) and each.limited != ["runtime"]:
            share = NEAR
        for resource in each.limited:
            found.setdefault(resource, []).append(share)
    return {
        resource: max(share or 0 for share in shares)
        for resource, shares in found.items()
        if any(shares) or None not in shares
    }


def _alternatives(expression: str) -> Iterator[_Alternative]:
    """Brackets are passed over, so `A && (B || C)` gives `A && B`, and `C`."""
    expression = re.sub(r"(?i)time ?\(\)", "CurrentTime", expression)
    for text in re.split(r"\|\||[?:,']|WANT_HOLD =", expression)[:_MOST]:
        bounded, comparisons = "", []
        for clause in text.split("&&")[:_MOST]:
            if sides := _sides_of(clause):
                # Only the larger side is bounded: `MemoryUsage < 5` is about too little.
                bounded += f" {sides[0]}"
                comparisons.append(" >= ".join(sides))  # since our figures are rounded
            elif not re.search(r"(?i)undefined", clause):
                bounded += f" {clause}"
        limited = [r for r, names in WATCHED_BY.items() if re.search(names, bounded, re.I)]
        # Beside a limit on memory or disk, one on time only gives the job a while to settle.
        if len(limited) > 1 or re.search(WHILE_WAITING, text):
            limited = [resource for resource in limited if resource != "runtime"]
        yield _Alternative(limited=limited, comparisons=comparisons)


def _sides_of(clause: str) -> tuple[str, str] | None:
    """The larger and the smaller, if it compares plain arithmetic."""
    parts = re.fullmatch(f"({_ARITHMETIC})([<>])=?({_ARITHMETIC})", clause)
    if not parts or re.search(r"\w ?\(", re.sub(_ROUNDING, "(", clause)):
        return None
    left, right = _balanced(parts[1]), _balanced(parts[3])
    return (left, right) if parts[2] == ">" else (right, left)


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

    # Recipes keep the request in an attribute of their own, such as InitialRequestMemory.
    text = re.sub(r"(?i)\b(MY|TARGET)\.|\b[a-z]+(?=Request(Memory|Disk)\b)", "", comparison)
    try:
        value = classad2.ExprTree(text).eval(ad)
    except (classad2.ClassAdException, ValueError):
        return None
    return value if isinstance(value, bool) else None
