"""Names the kind of a failure, so that users never have to know hold codes."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.outcome import Outcome

# Each resource's cause, its request, and its use.
RESOURCES = (
    ("memory", "memory_mb", "memory_used_mb"),
    ("disk", "disk_mb", "disk_used_mb"),
    ("runtime", "runtime_s", "wall_s"),
)
OUT_OF = ("memory", "disk", "runtime")

# The remove reasons of crabwrap's own periodic_remove.
FROM_HOLD = "crabwrap removed the job from hold"
OUT_OF_PATIENCE = "crabwrap removed the job, which none of its remaining sites would run"

_BY_HOLD_CODE = {12: "output", 13: "input", 32: "input", 33: "output", 46: "runtime", 47: "runtime"}
_BY_POLICY_SUBCODE = {102: "memory", 103: "runtime", 104: "disk"}
_POLICY_HOLDS = (3, 21, 26, 34)  # by the job, the startd, the schedd, the cgroup
_WORDS = {
    "memory": r"memory|\brss\b|residentset|\boom\b",
    "disk": r"disk|kb of space|scratch space",
    "runtime": (
        r"wall.?(time|clock)|run.?time|execut\w* time|duration|lifetime|(?<!idle )time limit"
    ),
}


def cause_of(outcome: Outcome, report_required: bool = False) -> str | None:
    """The first cause that applies, or None for a success."""
    learned = outcome.learned
    if learned.get("excused") and (
        outcome.host in learned.get("bad_hosts", ()) or outcome.site in learned.get("bad_sites", ())
    ):
        return "host"
    if outcome.cause:
        return outcome.cause
    if outcome.pre_code:
        return "script"
    no_report = report_required and outcome.report_code is None
    if outcome.post_code == 0:
        return "no-report" if no_report else None
    if outcome.hold_code is not None or outcome.hold_reason is not None:
        return _cause_of_hold(outcome)
    if outcome.remove_reason is not None:
        by_policy = "by user" not in outcome.remove_reason
        return (by_policy and _resource_named(outcome, outcome.remove_reason)) or "removed"
    if outcome.post_code:
        return "script"
    if outcome.exit_code is None and not outcome.signal and not outcome.report_code:
        return "lost"
    if no_report:
        return "no-report"
    if outcome.signal:
        return "signal"
    return "exit" if outcome.code else None


def _cause_of_hold(outcome: Outcome) -> str:
    code, reason = outcome.hold_code, outcome.hold_reason or ""
    # A job that crashed before it wrote a listed output is held for the missing file.
    if code == 12 and (outcome.signal or outcome.code):
        return "signal" if outcome.signal else "exit"
    if code in _BY_HOLD_CODE:
        return _BY_HOLD_CODE[code]
    if code in (21, 34) and outcome.hold_subcode in _BY_POLICY_SUBCODE:
        return _BY_POLICY_SUBCODE[outcome.hold_subcode]
    if code is None or code in _POLICY_HOLDS:
        return _resource_named(outcome, reason) or ("memory" if code == 34 else "held")
    return "held"


def _resource_named(outcome: Outcome, reason: str) -> str | None:
    named = [cause for cause, words in _WORDS.items() if re.search(words, reason.lower())]
    if len(named) > 1:  # the reason quotes a whole policy expression: let the figures tell
        named = [
            cause
            for cause, request, use in RESOURCES
            if cause in named
            and 0 < (getattr(outcome, request) or 0) <= (getattr(outcome, use) or 0)
        ]
    return named[0] if named else None


def is_blameless(outcome: Outcome, cause: str | None) -> bool:
    """Whether the attempt says nothing about the node: lost, or removed on account of others."""
    reason = outcome.remove_reason or ""
    return cause == "lost" or (
        cause in ("removed", "held")
        and (
            "OtherJobRemoveRequirements" in reason
            or reason.startswith(("DAG Abort:", "DAG Removed:", OUT_OF_PATIENCE))
        )
    )
