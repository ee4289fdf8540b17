"""Reads the reason of a hold or a removal, as HTCondor and its sites word them.

Figures beat words, and words beat subcodes: sites give subcodes meanings of their own, and a
policy's expression names every resource that it watches, whichever of them ran out.
"""

from __future__ import annotations

import re

from crabwrap.core.causes import CAUSES, CGROUP_HOLD, RESOURCES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.core.causes import Cause
    from crabwrap.core.outcome import Outcome

OWN_HOLD, STARTD_HOLD, SYSTEM_HOLD = 3, 21, 26
POLICY_HOLDS = (OWN_HOLD, STARTD_HOLD, SYSTEM_HOLD, CGROUP_HOLD)
NEAR = 0.9  # of a request: HTCondor only samples a job's use, and policies leave a margin
QUOTES_EXPRESSION = "expression '|WANT_HOLD =|[|][|]|&&"
# By which an expression watches each resource. To mention a request is not to watch it.
WATCHED_BY: dict[Cause, str] = {
    "memory": "MemoryUsage|SetSize|ImageSize",
    "disk": "DiskUsage",
    "runtime": r"time ?\(|CurrentTime|Wall|RunTime|ActivityTimer|ActivationTimer",
}
SPEAKER = "^Error from [^ ]*"  # which can be a host named highmemory

_BY_HOLD = {hold: cause for cause, traits in CAUSES.items() for hold in traits.holds}
_TRANSFERS = (12, 13)
# A person's, a credential, a policy that cannot be evaluated, files and hooks of the access point,
# its caps on transfers, and the user's account.
_NOT_THE_HOSTS = (1, 4, 5, 7, 8, 14, 22, 23, 27, 32, 33, 48, 49)
_AT_THE_ACCESS_POINT = r"failure at (the )?access point|SHADOW at \S+ failed to (send|write)"
# These name a resource, and are no shortage of what the job asked for.
NO_SHORTAGE = (
    "(gpu|cuda|device) memory|request(ed|s) too much [a-z]+|request[a-z_]+ exceeds|[a-z]+ quota"
)


def cause_of_hold(outcome: Outcome) -> Cause:
    code, reason = outcome.hold_code, outcome.hold_reason or ""
    listed = _BY_HOLD.get(f"{code}:{outcome.hold_subcode}") or _BY_HOLD.get(str(code))
    if code in _TRANSFERS:
        listed = _direction(reason) or listed
    # It crashed before it wrote a listed output, or its own on_exit_hold caught its end.
    has_ended = (code in _TRANSFERS and listed == "output") or code in (OWN_HOLD, SYSTEM_HOLD)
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
    told = re.search(r"(?i)\b(signal|code|status) ([1-9][0-9]{0,2})\b", reason)
    is_known = outcome.code is not None or outcome.signal
    if is_known or not (told and is_on_exit(reason)) or re.search(QUOTES_EXPRESSION, reason):
        return outcome
    return outcome.replace(
        **{"signal" if told[1].lower() == "signal" else "exit_code": int(told[2])}
    )


def _direction(reason: str) -> Cause | None:
    """Before HTCondor 10, a transfer's code told the sender's fault from the receiver's."""
    if re.search(r"^Transfer output|STARTER at \S+ failed to send", reason):
        return "input" if reason.startswith("Transfer input") else "output"
    is_input = re.search(
        r"^Transfer input|SHADOW at \S+ failed to send|ER at \S+ failed to wr", reason
    )
    return "input" if is_input else None


def shortage_in(outcome: Outcome, reason: str, listed: Cause | None = None) -> Cause | None:
    """What a policy says that the job ran out of. `listed` is what its subcode stands for."""
    reason, shares = re.sub(SPEAKER, "", reason), _shares(outcome)
    if re.search(QUOTES_EXPRESSION, reason):
        watched = [r for r, names in WATCHED_BY.items() if re.search(names, reason, re.I)]
        if outcome.wall_s is None and re.search(r"JobStatus *=[?]?= *[15]", reason):
            watched = [r for r in watched if r != "runtime"]  # it is about waiting
        if "||" not in reason and len(watched) == 1:
            return watched[0]  # nothing else can have set it off
        if watched:
            from crabwrap.core.comparisons import shares_of_limits

            shares.update(shares_of_limits(outcome, reason))
        return _likeliest([r for r in watched if shares.get(r, 1) >= NEAR], shares, listed)
    text = re.sub(NO_SHORTAGE, "", reason.lower())
    named = [c for c, traits in CAUSES.items() if traits.words and re.search(traits.words, text)]
    over = [resource for resource, share in shares.items() if share >= 1]
    if not named:
        is_vague = re.search("exceed|limit|too m", text) and not re.search(
            "[cg]pu|idle|start|quota", reason.lower()
        )
        return listed or (_likeliest(over, shares, None) if is_vague else None)
    possible = [resource for resource in named if shares.get(resource, 1) >= NEAR]
    if not possible and is_by_schedd(outcome) and over:
        possible = over
    return _likeliest(possible or named, shares, listed)


def is_by_schedd(outcome: Outcome) -> bool:
    """The schedd stops a job by the very figures that we have. A worker has fresher ones."""
    if outcome.exit_code is not None or outcome.signal or outcome.cause:
        return False
    return outcome.hold_code in (OWN_HOLD, SYSTEM_HOLD) or not outcome.is_held


def _shares(outcome: Outcome) -> dict[Cause, float]:
    """How much of each request the job used, where both are known."""
    return {
        resource: getattr(outcome, use) / getattr(outcome, request)
        for resource, request, use in RESOURCES
        if getattr(outcome, request) and getattr(outcome, use) is not None
    }


def _likeliest(
    resources: Sequence[Cause], shares: dict[Cause, float], listed: Cause | None
) -> Cause | None:
    """Few pools enforce disk, so a job is often over that when something else stops it."""
    shown = [resource for resource in resources if shares.get(resource, 0) >= NEAR]
    if listed and (listed in shown or (not shown and listed in resources) or not resources):
        return listed
    if shown:
        return min(shown, key=lambda resource: (shares[resource] < 1, resource == "disk"))
    return resources[0] if len(resources) == 1 else None


def spares_host(outcome: Outcome) -> bool:
    """Whether the hold is for a fault of the user's or of the access point's."""
    code, reason = outcome.hold_code, outcome.hold_reason or ""
    if code in _TRANSFERS:
        is_missing = outcome.hold_subcode == 2 and "execution point" not in reason
        is_unwritten = outcome.hold_subcode == 2 and outcome.code == 0
        return is_missing or is_unwritten or bool(re.search(_AT_THE_ACCESS_POINT, reason))
    if "_condor_std" in reason:  # in its scratch folder
        return False
    return code in _NOT_THE_HOSTS or (code, outcome.hold_subcode) == (STARTD_HOLD, 101)


def host_in(reason: str) -> str | None:
    """A job that never started has its host only in such a text."""
    slot = re.search(r"\bslot\w*@(?:[\w.-]+@)*([\w.-]*\w)", reason)
    return slot[1][:255] if slot else None


def memory_in(reason: str) -> tuple[int, int]:
    """The limit of a cgroup or a container, and the use that it saw. In MB, or 0."""
    found = (
        re.search(rf"(?i){words} ([0-9]{{1,9}}) ?(megabytes|MB)", reason)
        for words in ("memory limit of", "usage:")
    )
    limit, use = (int(each[1]) if each else 0 for each in found)
    return limit, use


def missing_path(outcome: Outcome) -> tuple[str, bool] | None:
    """What the access point lacks, and whether that is a folder to write in, or a file to read."""
    code, reason = outcome.hold_code, outcome.hold_reason or ""
    if outcome.hold_subcode != 2 or "failure at execution point" in reason.replace(" the ", " "):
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
