"""What a job ran out of, where a policy of its own or of its site's has stopped it.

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
    "memory": "(?<!GPUs)MemoryUsage|SetSize|ImageSize",
    "disk": "DiskUsage",
    "runtime": r"time ?\(|CurrentTime|Wall|RunTime|ActivityTimer|ActivationTimer",
}
WHILE_WAITING = "JobStatus *=[?]?= *[15]"  # idle or held: a limit on time is then none on the run
SPEAKER = "^Error from [^ ]*"  # which can be a host named highmemory
# These name a resource, and are no shortage of what the job asked for.
NO_SHORTAGE = (
    "(gpus?|cuda|device).?memory|request(ed|s) too much [a-z]+|request[a-z_]+ exceeds|[a-z]+ quota"
    "|(proxy|token|glidein|pilot) lifetime|for the duration"
)
_TOO_LITTLE_USE = (
    r"\b(below|less than|used only|only used|too little|underu|lower your|wast|low on)"
)
_TOO_MUCH_USE = r"exceed|\bover |too (much|high)|more than|limit|out of"


def shortage_in(outcome: Outcome, reason: str, listed: Cause | None = None) -> Cause | None:
    """What a policy says that the job ran out of. `listed` is what its subcode stands for."""
    reason = re.sub(SPEAKER, "", reason)
    read = _shortage_in_expression if re.search(QUOTES_EXPRESSION, reason) else _shortage_in_words
    return read(outcome, reason, listed)


def _shortage_in_expression(outcome: Outcome, reason: str, listed: Cause | None) -> Cause | None:
    from crabwrap.core.comparisons import shares_of_limits, watched_in

    limited, shares = watched_in(reason), _shares(outcome)
    if outcome.wall_s is None and re.search(WHILE_WAITING, reason):
        limited = [resource for resource in limited if resource != "runtime"]
    if "||" not in reason and len(limited) == 1:
        return limited[0]  # nothing else can have set it off
    for resource, share in (shares_of_limits(outcome, reason) if limited else {}).items():
        shares[resource] = share if is_by_schedd(outcome) else max(share, shares.get(resource, 0))
    # However the expression is turned, what it mentions and the job has used up may be meant.
    possible = [
        resource
        for resource, names in WATCHED_BY.items()
        if shares.get(resource, resource in limited) >= NEAR and re.search(names, reason, re.I)
    ]
    return _likeliest(possible, shares, listed)


def _shortage_in_words(outcome: Outcome, reason: str, listed: Cause | None) -> Cause | None:
    text, shares = re.sub(NO_SHORTAGE, "", reason.lower()), _shares(outcome)
    named = [c for c, traits in CAUSES.items() if traits.words and re.search(traits.words, text)]
    over = [resource for resource, share in shares.items() if share >= 1]
    if not named:
        is_vague = re.search("exceed|limit|too m", text) and not re.search(
            "[cg]pu|idle|start|quota", reason.lower()
        )
        return listed or (_likeliest(over, shares, None) if is_vague else None)
    is_shown = any(shares.get(resource, 0) >= NEAR for resource in named)
    if re.search(_TOO_LITTLE_USE, text) and not (is_shown or re.search(_TOO_MUCH_USE, text)):
        return listed or (named[0] if outcome.hold_code == CGROUP_HOLD else None)
    possible = [resource for resource in named if shares.get(resource, 1) >= NEAR]
    if not possible and is_by_schedd(outcome):
        possible = over
    return _likeliest(possible or named, shares, listed)


def fixed_limit_signs(resource: Cause) -> tuple[str, str]:
    """Two regexes for an expression: it compares the use with a number, and it reads the request.

    No raise moves a limit for which only the first holds.
    """
    number = "[ )]*>=?[ (]*[0-9][0-9.E+*/ ()]*('|&&|[|]|$)"
    return f"({WATCHED_BY[resource]})[a-z_]*{number}", f"Request{resource}|{resource}Provisioned"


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


def memory_in(reason: str) -> tuple[int, int]:
    """The limit of a cgroup or a container, and the use that it saw. In MB, or 0."""
    found = (
        re.search(rf"(?i){words} ([0-9]{{1,9}}) ?(megabytes|MB)", reason)
        for words in ("memory limit of", "usage:")
    )
    limit, use = (int(each[1]) if each else 0 for each in found)
    return limit, use
