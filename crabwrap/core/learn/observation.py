"""What the mechanisms are fed: an attempt, and what else was going on at the time."""

from __future__ import annotations

import re

from crabwrap.core.causes import CAUSES, OUT_OF, RESOURCES, cause_of, is_blameless
from crabwrap.core.node import Renewal
from crabwrap.core.record import Record
from crabwrap.core.text import digest
from crabwrap.core.wording import error_line, missing_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Decision
    from crabwrap.core.node import Attempt
    from crabwrap.core.outcome import Outcome
    from crabwrap.core.policy import Policy

_VARYING = r"""'[^']*'|"[^"]*"|\S*[/@\d]\S*|\w+\.\w[\w.]*"""  # from one node's error to the next
_MOST_EARLIER = 20
_PERSONS_HOLD = 1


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
    reruns: Sequence[FailedRun] = ()
    earlier: Sequence[EarlierFailure] = ()  # the node's own, since its last resubmit
    # For a failure.
    cause: Cause | None = None
    rule: str | None = None
    signature: str = ""  # the same for failures that look alike
    text: str = ""  # the failure in one line, for people
    blameable: bool = False  # a host or an outage may be behind it
    held: bool = False
    proof: Sequence[str] = ()  # hosts that a probe found bad
    requests: Mapping[str, float] = {}

    @property
    def ran_short_before(self) -> bool:
        return any(failure.cause in OUT_OF for failure in self.earlier)


class Peer(Record):
    """A job in the event log that POST has not judged yet."""

    host: str
    site: str | None = None
    work: str | None = None
    started: float
    wall_s: float  # so far
    failed: bool | None = None  # None while it runs


class Surroundings(Record):
    """Evidence that costs something, and so is asked for only on suspicion."""

    peers: Callable[[], Sequence[Peer]]
    has_other_host: Callable[[Sequence[str], Sequence[str]], bool]  # than these hosts and sites
    # How many jobs have run for so many seconds. In a large DAG, `peers` has only the youngest.
    outlasting: Callable[[float], int]


ALONE = Surroundings(peers=tuple, has_other_host=lambda *_: False, outlasting=lambda _: 0)


def doing_well(peer: Peer, failure_s: float, margin: float = 1.25) -> bool:
    """Whether a job succeeded, or has outlasted the failures. Event times are whole seconds."""
    return peer.failed is False or (peer.failed is None and peer.wall_s >= failure_s * margin + 1)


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
        earlier=_earlier_failures(before),
        reruns=[
            FailedRun(host=host, site=run.get("site"), wall_s=run.get("wall_s") or 0)
            for run in reruns
            if (host := run.get("host"))
        ],
    )
    # What was learned afterwards, such as that the host is bad, is no part of what was seen.
    cause = cause_of(outcome.replace(learned={}) if recorded else outcome, policy.report.required)
    if cause and (not recorded or recorded.cause):
        rule = None if recorded else policy.match(outcome, cause)
        seen.rule = rule.name if rule else recorded.rule if recorded else None
        _add_failure(seen, outcome.replace(cause=cause), cause)
    return seen


def _add_failure(seen: Observation, outcome: Outcome, cause: Cause) -> None:
    guilty = outcome.guilty_hosts
    if guilty and outcome.host not in guilty:
        seen.host, seen.site = guilty[0], None
    line = error_line(outcome)
    code = outcome.code or outcome.signal or outcome.hold_code or outcome.post_code
    general = re.sub(rf"(?<!\w){re.escape(outcome.node)}(?!\w)|{_VARYING}", "#", line)
    seen.cause, seen.held = cause, outcome.hold_code is not None
    seen.signature = digest(f"{cause} {code} {general}")
    seen.text = f"{cause}{f' {code}' if code else ''}{f': {line}' if line else ''}"
    seen.blameable = bool(
        seen.host
        and CAUSES[cause].blames_host
        and outcome.hold_code != _PERSONS_HOLD
        and not missing_file(outcome)
        and not is_blameless(outcome, cause)
    )
    if cause == "host" and seen.host:
        seen.proof, seen.text = [seen.host], outcome.message or line or "a probe failed"
    seen.requests = {r: getattr(outcome, f) for r, f, _ in RESOURCES if getattr(outcome, f)}


def _earlier_failures(entries: Sequence[Attempt | Renewal]) -> list[EarlierFailure]:
    earlier: list[EarlierFailure] = []
    for entry in entries:
        if isinstance(entry, Renewal):
            earlier = []
        elif entry.decision.cause:
            failure = EarlierFailure(
                signature=entry.signature,
                rule=entry.decision.rule,
                host=entry.outcome.host,
                wall_s=entry.outcome.wall_s or 0,
                cause=entry.decision.cause,
            )
            earlier.append(failure)
    return earlier[-_MOST_EARLIER:]
