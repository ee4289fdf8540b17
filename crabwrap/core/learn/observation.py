"""What the mechanisms are fed: an attempt, and what else was going on at the time."""

from __future__ import annotations

import re

from crabwrap.core.causes import (
    CAUSES,
    LOWERED_IDLE,
    OUT_OF,
    RESOURCES,
    cause_of,
    is_blameless,
    was_killed,
)
from crabwrap.core.node import Renewal
from crabwrap.core.record import Record
from crabwrap.core.text import digest, shortened
from crabwrap.core.wording import error_line, failure_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Decision
    from crabwrap.core.node import Attempt
    from crabwrap.core.outcome import Facts, Outcome
    from crabwrap.core.policy import Policy, Rule
    from crabwrap.core.pool import Matches

_VARYING = r"""(?<!\w)'[^']*'|"[^"]*"|\S*[/@\d]\S*|\w+\.\w[\w.]*"""  # between nodes' errors
_PASSING = (
    "timed out", "timeout", "connection refused", "connection reset", "connection closed",
    "connection aborted", "connectionerror", "unreachable", "unavailable", "temporar", "try again",
    "cannot reach", "cannot connect", "could not connect", "can't connect", "unable to connect",
    "failed to connect", "could not resolve", "no route to host", "name or service not known",
    "is down", "too many requests", "too many connections", "bad gateway", "stale file handle",
    "transport endpoint", "input/output error", "license server", "licence server",
)  # fmt: skip
# These name a mistake in the program, whatever words they quote.
_BUGS = (
    "TypeError", "NameError", "AttributeError", "KeyError", "IndexError", "SyntaxError",
    "AssertionError", "ZeroDivisionError", "UnboundLocalError",
)  # fmt: skip
_IMPORTS = ("ImportError", "ModuleNotFoundError")  # a bug, or a file system that is down
WINDOW = 64  # of a kind's latest results
SAME_TIME_S = 2  # jobs that start together are logged this far apart
_MOST_EARLIER = 20
_MOST_COMPARED = 1000  # characters of an error line


class FailedRun(Record):
    """A run after which HTCondor started the same job again."""

    host: str
    site: str | None
    wall_s: float


class EarlierFailure(Record):
    signature: str | None
    rule: str | None
    host: str | None
    wall_s: float
    cause: Cause


class Observation(Record):
    """An attempt, as far as the DAG can learn from it."""

    node: str
    time: float
    wall_s: float = 0
    host: str | None = None
    site: str | None = None
    work: str = ""
    name: str = ""  # of its kind
    requests: Mapping[str, float] = {}  # by resource
    uses: Mapping[str, float] = {}
    asked: Mapping[str, float] = {}  # by the submit file, where that is known
    lowerable: Sequence[str] = ()
    too_little: Mapping[str, float] = {}  # the largest with which it failed, and then got more
    cpus: float = 1
    input_mb: float = 0
    reruns: Sequence[FailedRun] = ()
    earlier: Sequence[EarlierFailure] = ()  # the node's own, since its last resubmit
    mistakes: Sequence[EarlierFailure] = ()  # those on a lowered request, which are not among them
    # For a failure.
    cause: Cause | None = None
    rule: str | None = None
    signature: str = ""  # the same for failures that look alike
    text: str = ""  # the failure in one line, for people
    blameable: bool = False  # a host or an outage may be behind it
    held: bool = False
    suspected: Sequence[str] = ()  # the requests that we lowered, if they may be behind it
    refused: Sequence[str] = ()  # those, if the pool may have refused the job for them
    proof: Sequence[str] = ()  # hosts that a probe found bad
    has_line: bool = False  # whether it left an error line, without which it is like no other
    is_passing: bool = False  # that line names a fault which tends to pass
    is_bug: bool = False  # it names a mistake in the program
    has_own_retry: bool = False
    queued_s: float | None = None  # from its PRE to its end

    @property
    def began(self) -> float:
        return self.time - self.wall_s

    @property
    def alike(self) -> list[EarlierFailure]:
        return [f for f in self.earlier if self.cause and f.signature == self.signature]

    @property
    def repeats(self) -> list[EarlierFailure]:
        """Those alike, on whatever request. Such a failure is no news of the kind's health."""
        return [*self.alike, *(f for f in self.mistakes if f.signature == self.signature)]


class Running(Record):
    """A job in the queue whose memory request may be lowered."""

    asked: float
    used: float  # so far
    wall_s: float
    cpus: float = 1
    input_mb: float = 0


class Peer(Record):
    """A job in the event log that POST has not judged yet."""

    host: str
    site: str | None = None
    work: str | None = None  # unknown, if it was submitted long ago
    started: float
    wall_s: float  # so far
    failed: bool | None = None  # None while it runs

    def outlasts(self, failure_s: float) -> bool:
        """Whether it succeeded, or has run for longer than such a failure. Times are whole."""
        return self.failed is False or (self.failed is None and self.wall_s >= failure_s * 1.25 + 1)


class Surroundings(Record):
    """What else was going on when an attempt ended."""

    peers: Sequence[Peer] = ()
    since: float = 0  # the peers are all the jobs that started from then on
    matches: Matches | None = None  # for the attempt's own job
    has_asked: bool = False  # the collector, which may still not know

    def of_kind(self, work: str) -> list[Peer]:
        return [peer for peer in self.peers if peer.work == work]

    def limits(self, outcome: Outcome, cause: Cause) -> Facts:
        """How far the request that ran out can grow, and still match a machine."""
        if cause not in ("memory", "disk") or not (self.matches or self.has_asked):
            return {}
        other = (None, outcome.disk_mb) if cause == "memory" else (outcome.memory_mb, None)
        machines = self.matches.fitting(*other) if self.matches else ()
        return {"largest": max((getattr(m, f"{cause}_mb") for m in machines), default=0)}


ALONE = Surroundings()


def far_longer(wall_s: float) -> float:
    """A failure that takes this long is of another sort."""
    return 5 * wall_s + 10


def wants_matches(policy: Policy, outcome: Outcome) -> bool:
    """Whether learning needs to know which machines the job could run on."""
    cause = cause_of(outcome, policy.report.required)
    rule = policy.match(outcome, cause) if cause else None
    return ((rule and rule.set_cause) or cause) in ("memory", "disk", "host")


def observe(
    policy: Policy,
    before: Sequence[Attempt | Renewal],
    outcome: Outcome,
    now: float,
    recorded: Decision | None = None,
) -> Observation:
    """`before` is the node's past. An attempt with a `recorded` decision keeps its verdict."""
    # Release 1.0 stored whatever a program gave as reruns.
    reruns = [run for run in outcome.reruns if isinstance(run, dict) and run.get("failed")]
    seen = Observation(
        node=outcome.node,
        time=outcome.time or now,
        wall_s=outcome.wall_s or 0,
        host=outcome.host,
        site=outcome.site,
        work=outcome.work or "",
        name=outcome.work_name or "",
        requests={r: getattr(outcome, f) for r, f, _ in RESOURCES if getattr(outcome, f)},
        uses={r: getattr(outcome, f) for r, _, f in RESOURCES if getattr(outcome, f)},
        asked={r: own for r in ("memory", "disk") if (own := getattr(outcome, f"own_{r}_mb"))},
        lowerable=outcome.lowerable,
        too_little=_too_little(before),
        cpus=outcome.cpus or 1,
        input_mb=outcome.input_mb or 0,
        earlier=_earlier_failures(before),
        mistakes=_earlier_failures(before, were_lowered=True),
        reruns=[
            FailedRun(host=host, site=run.get("site"), wall_s=run.get("wall_s") or 0)
            for run in reruns
            if (host := run.get("host")) and not run.get("short_of")
        ],
    )
    # What was learned afterwards, such as that the host is bad, is no part of what was seen.
    cause = cause_of(outcome.replace(learned={}) if recorded else outcome, policy.report.required)
    if cause and (not recorded or recorded.cause):
        rule = None if recorded else policy.match(outcome, cause)
        seen.rule = rule.name if rule else recorded.rule if recorded else None
        verdict = recorded or rule
        seen.suspected = _suspected(outcome, cause, rule, recorded)
        if cause == "submit" or outcome.remove_reason == LOWERED_IDLE:
            seen.refused = outcome.lowered
        if seen.suspected or not (verdict and verdict.action == "succeed"):
            _add_failure(seen, outcome.replace(cause=cause), cause)
        if verdict and verdict.action == "park" and not (recorded and recorded.exhausted):
            seen.blameable = seen.is_passing = False  # it is for a person to mend
        # A rule may read a shortage in the log. It stays blameable: the host may be what is short.
        named = recorded.cause if recorded else rule and rule.set_cause
        if seen.cause and named and named in OUT_OF and not seen.suspected:
            seen.cause, seen.is_passing = named, False
    return seen


def _suspected(
    outcome: Outcome, cause: Cause, rule: Rule | None, recorded: Decision | None
) -> Sequence[str]:
    if not outcome.lowerable or is_blameless(outcome, cause):
        return ()
    from crabwrap.core.lowering import suspects

    return () if recorded and recorded.free != "lowered" else suspects(outcome, cause, rule)


def _too_little(entries: Sequence[Attempt | Renewal]) -> dict[str, float]:
    found: dict[str, float] = {}
    for entry in (entry for entry in entries if not isinstance(entry, Renewal)):
        for resource, field, _ in RESOURCES:
            is_short = resource == entry.decision.cause or resource in entry.outcome.lowered
            if is_short and resource in entry.decision.grown and getattr(entry.outcome, field):
                found[resource] = max(found.get(resource, 0), getattr(entry.outcome, field))
    return found


def _add_failure(seen: Observation, outcome: Outcome, cause: Cause) -> None:
    guilty = outcome.guilty_hosts
    if guilty and outcome.host not in guilty:
        seen.host, seen.site = guilty[0], None
    line = error_line(outcome, _MOST_COMPARED)
    code = outcome.code or outcome.signal or outcome.hold_code or outcome.post_code
    general = re.sub(rf"(?<!\w){re.escape(outcome.node)}(?!\w)|{_VARYING}", "#", line)
    seen.cause, seen.held = cause, outcome.hold_code is not None
    seen.signature = digest(f"{cause} {code} {general}")
    told = f"{cause}{f' {code}' if code else ''}{f': {shortened(line)}' if line else ''}"
    seen.text = failure_line(outcome) if cause == "script" else told
    seen.blameable = bool(
        seen.host
        and can_blame_host(outcome, cause)
        and not (seen.suspected and _looks_short(outcome))
    )
    if cause == "host" and seen.host:
        seen.proof, seen.text = [seen.host], shortened(outcome.message or line or "a probe failed")
    seen.has_line, seen.has_own_retry = bool(line), outcome.own_retries is not None
    seen.is_bug = line.startswith(_BUGS)
    seen.is_passing = seen.blameable and (
        cause in ("input", "output") or _names_passing_fault(line)
    )


def can_blame_host(outcome: Outcome, cause: Cause) -> bool:
    """Whether the host on which it ran may be behind this failure."""
    return CAUSES[cause].blames_host and not (_spares_host(outcome) or is_blameless(outcome, cause))


def _looks_short(outcome: Outcome) -> bool:
    """A host that enforces a request which we lowered is no black hole."""
    is_near = (outcome.memory_used_mb or 0) >= 0.8 * (outcome.memory_mb or float("inf"))
    return is_near or was_killed(outcome)


def _spares_host(outcome: Outcome) -> bool:
    if not outcome.is_held:
        return False
    from crabwrap.core.holds import spares_host

    return spares_host(outcome)


def _names_passing_fault(line: str) -> bool:
    # A path or an option can hold any word.
    words = re.sub(r"(?<!\S)(-|['\"]?\.*/)\S*", "", line.lower())
    return not line.startswith(_BUGS + _IMPORTS) and any(fault in words for fault in _PASSING)


def _earlier_failures(
    entries: Sequence[Attempt | Renewal], were_lowered: bool = False
) -> list[EarlierFailure]:
    earlier: list[EarlierFailure] = []
    for entry in entries:
        if isinstance(entry, Renewal):
            earlier = []
        elif entry.decision.cause and (entry.decision.free == "lowered") == were_lowered:
            failure = EarlierFailure(
                signature=entry.signature,
                rule=entry.decision.rule,
                host=entry.outcome.host,
                wall_s=entry.outcome.wall_s or 0,
                cause=entry.decision.cause,
            )
            earlier.append(failure)
    return earlier[-_MOST_EARLIER:]
