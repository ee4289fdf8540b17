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
# A person's, a credential, a policy that cannot be evaluated, the access point's log and hooks,
# its caps on transfers, and the user's account.
_NOT_THE_HOSTS = (1, 4, 5, 22, 23, 27, 32, 33, 48, 49)
_SHARED_FILE_HOLDS = (7, 8, 14)  # standard output, standard input and the working directory
# Whose files a hold's reason tells of. The first that fits counts.
_ENDS = {
    "access point": r"failure at (the )?access point|SHADOW at \S+ failed to (send|write)",
    "server": "using protocol|URL file|FILETRANSFER:",
    "worker": r"failure at (the )?execution point|STARTER at \S+ failed to|_condor_std",
}
# These name a resource, and are no shortage of what the job asked for.
NO_SHORTAGE = (
    "(gpus?|cuda|device).?memory|request(ed|s) too much [a-z]+|request[a-z_]+ exceeds|[a-z]+ quota"
    "|(proxy|token|glidein|pilot) lifetime|for the duration|low on [a-z]+"
)
_TOO_LITTLE_USE = r"\b(below|less than|used only|only used|too little|underu|lower your|wast)"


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
    reason = re.sub(SPEAKER, "", reason)
    read = _shortage_in_expression if re.search(QUOTES_EXPRESSION, reason) else _shortage_in_words
    return read(outcome, reason, listed)


def _shortage_in_expression(outcome: Outcome, reason: str, listed: Cause | None) -> Cause | None:
    from crabwrap.core.comparisons import shares_of_limits, watched_in

    watched, states = watched_in(reason), set(re.findall(r"JobStatus *=[?]?= *(\d)", reason))
    if states & {"1", "5"} and (outcome.wall_s is None or "2" not in states):
        watched = [r for r in watched if r != "runtime"]  # it is about waiting
    if "||" not in reason and len(watched) == 1:
        return watched[0]  # nothing else can have set it off
    shares = {**_shares(outcome), **(shares_of_limits(outcome, reason) if watched else {})}
    return _likeliest([r for r in watched if shares.get(r, 1) >= NEAR], shares, listed)


def _shortage_in_words(outcome: Outcome, reason: str, listed: Cause | None) -> Cause | None:
    text, shares = re.sub(NO_SHORTAGE, "", reason.lower()), _shares(outcome)
    named = [c for c, traits in CAUSES.items() if traits.words and re.search(traits.words, text)]
    over = [resource for resource, share in shares.items() if share >= 1]
    if not named:
        is_vague = re.search("exceed|limit|too m", text) and not re.search(
            "[cg]pu|idle|start|quota", reason.lower()
        )
        return listed or (_likeliest(over, shares, None) if is_vague else None)
    if possible := [resource for resource in named if shares.get(resource, 1) >= NEAR]:
        return _likeliest(possible, shares, listed)
    # The figures show none of what it names to be used up.
    if re.search(_TOO_LITTLE_USE, text):
        return None
    if is_by_schedd(outcome) and (over or " or " in text):
        return _likeliest(over, shares, listed)
    return _likeliest(named, shares, listed)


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
