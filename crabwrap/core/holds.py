"""Reads a hold, as HTCondor and its sites word it: its cause, and whose fault it was."""

from __future__ import annotations

import re

from crabwrap.core.causes import CAUSES, CGROUP_HOLD
from crabwrap.core.shortages import (
    OWN_HOLD,
    POLICY_HOLDS,
    QUOTES_EXPRESSION,
    STARTD_HOLD,
    SYSTEM_HOLD,
    shortage_in,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.causes import Cause
    from crabwrap.core.outcome import Outcome


_BY_HOLD = {hold: cause for cause, traits in CAUSES.items() for hold in traits.holds}
_TRANSFERS = (12, 13)
# A person's, a credential, a policy that cannot be evaluated, the access point's log and hooks,
# its caps on transfers, and the user's account.
_NOT_THE_HOSTS = (1, 4, 5, 22, 23, 27, 32, 33, 48, 49)
_SHARED_FILE_HOLDS = (7, 8, 14)  # standard output, standard input and the working directory
# Whose files a hold's reason tells of. The first that fits counts.
_ENDS = {
    "access point": r"failure at (the )?access point|SHADOW at \S+ failed to write"
    r"|SHADOW at \S+ failed to send(?!.{0,2000}STARTER at \S+ failed to write)",
    "server": "using protocol|URL file|FILETRANSFER:",
    "worker": r"failure at (the )?execution point|STARTER at \S+ failed to|_condor_std",
}


def cause_of_hold(outcome: Outcome) -> Cause:
    code, reason = outcome.hold_code, outcome.hold_reason or ""
    listed = _BY_HOLD.get(f"{code}:{outcome.hold_subcode}") or _BY_HOLD.get(str(code))
    if code in _TRANSFERS:
        listed = _direction(reason) or listed
    # It crashed before it wrote a listed output, or its own on_exit_hold caught its end.
    is_unwritten = (
        listed == "output" and code in _TRANSFERS and failed_at(outcome) != "access point"
    )
    has_ended = is_unwritten or code in (OWN_HOLD, SYSTEM_HOLD)
    if has_ended and (outcome.signal or outcome.code):
        return "signal" if outcome.signal else "exit"
    if code is not None and code not in POLICY_HOLDS:
        return listed or "held"
    if is_on_exit(reason) or (has_ended and outcome.code == 0):
        is_signal = with_end_in_words(outcome).signal
        return "held" if outcome.code == 0 else "signal" if is_signal else "exit"
    return shortage_in(outcome, reason, listed) or ("memory" if code == CGROUP_HOLD else "held")


def is_on_exit(reason: str) -> bool:
    return "onexithold" in reason.lower().replace("_", "")


def with_end_in_words(outcome: Outcome) -> Outcome:
    """A plain job's log has no exit code for an on_exit_hold, but the reason may tell it."""
    reason = outcome.hold_reason or ""
    told = re.search(r"(?i)\b(signal|code|exit status) ([1-9][0-9]{0,2})\b", reason)
    is_known = outcome.code is not None or outcome.signal
    if is_known or not (told and is_on_exit(reason)) or re.search(QUOTES_EXPRESSION, reason):
        return outcome
    end = {"signal" if told[1].lower() == "signal" else "exit_code": int(told[2])}
    return outcome.replace(**end, abort_on=None)  # mere words must not end a DAG


def _direction(reason: str) -> Cause | None:
    """Before HTCondor 10, a transfer's code told the sender's fault from the receiver's."""
    if re.search(r"^Transfer output|STARTER at \S+ failed to send", reason):
        return "input" if reason.startswith("Transfer input") else "output"
    is_input = re.search(
        r"^Transfer input|SHADOW at \S+ failed to send|ER at \S+ failed to wr", reason
    )
    return "input" if is_input else None


def failed_at(outcome: Outcome) -> str | None:
    """For a hold over a file: at the `access point`, the `worker`, or a URL's `server`."""
    end = end_in(outcome.hold_reason or "")
    return end or ("access point" if outcome.hold_code in _SHARED_FILE_HOLDS else None)


def end_in(reason: str) -> str | None:
    return next((end for end, words in _ENDS.items() if re.search(words, reason)), None)


def spares_host(outcome: Outcome) -> bool:
    """Whether the hold is for a fault of the user's or of the access point's."""
    code, subcode, end = outcome.hold_code, outcome.hold_subcode, failed_at(outcome)
    if code in _TRANSFERS:
        is_missing_or_unwritten = subcode == 2 and (end is None or outcome.code == 0)
        return end == "access point" or is_missing_or_unwritten
    if end:
        return end == "access point"
    return code in _NOT_THE_HOSTS or (code, subcode) == (STARTD_HOLD, 101)


def host_in(reason: str) -> str | None:
    """A job that never started has its host only in such a text."""
    slot = re.search(r"\bslot\w*@(?:[\w.-]+@)*([\w.-]*\w)", reason)
    return slot[1][:255] if slot else None


def missing_path(outcome: Outcome) -> tuple[str, bool] | None:
    """What the access point lacks, and whether that is a folder to write in, or a file to read."""
    code, reason = outcome.hold_code, outcome.hold_reason or ""
    if outcome.hold_subcode != 2 or failed_at(outcome) in ("worker", "server"):
        return None
    if code in _TRANSFERS and cause_of_hold(outcome) == "input":
        found = re.search(r"reading from (?:file )?(.{1,1000}?): \(errno 2\)", reason)
    elif code == 12:
        found = re.search(r"(?:writing|write) to file (.{1,1000})/[^/]*: \(errno 2\)", reason)
    else:
        found = re.search(
            {
                7: r"Failed to open '(.{1,1000})/[^/]*' as standard",
                8: r"Failed to open '(.{1,1000})' as standard",
                14: r"working directory (.{1,1000}): No such",
            }.get(code or 0, "(?!)"),
            reason,
        )
    return (found[1], cause_of_hold(outcome) != "input") if found else None
