"""The learned state, and what it is fed. Every table has a bound, whatever the DAG's size."""

from __future__ import annotations

import re

from crabwrap.core.causes import OUT_OF, RESOURCES, is_blameless
from crabwrap.core.record import Record
from crabwrap.core.text import digest
from crabwrap.core.wording import error_line, missing_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from crabwrap.core.outcome import Outcome

    Row = dict[str, Any]

# Failures that a host, or an outage, can be to blame for.
_BLAMEABLE = ("host", "hang", "input", "output", "held", "script", "no-report", "signal", "exit")
_VARYING = r"""'[^']*'|"[^"]*"|\S*[/@\d]\S*|\w+\.\w[\w.]*"""


class Knowledge(Record):
    places: dict[str, dict[str, Row]]  # by kind (host, site) and name: see quarantine.py
    barred: dict[str, dict[str, Row]]  # the quarantines and bans, likewise
    works: dict[str, Row]  # by submit description: see sizing.py
    sizes: dict[str, dict[str, float]]  # what each description's nodes now start with
    failures: dict[str, Row]  # by rule and signature: see hopeless.py
    recent: list[list[Any]]  # the latest nodes' results: see breaker.py
    storm: int = 0
    storm_excused: float = 0  # up to this size, by the jobs that were running well
    pause: Row | None = None
    outage: list[float] | None = None  # the last one's start and end
    breaker_spent: bool = False
    last_success: float = 0
    head_start: float | None = None  # until when the jobs behind the first wave wait
    held_for: Sequence[str] = ()  # the resources that this pool is known to enforce
    folded: Sequence[Any] = (0, "")  # the length and digest of the journal that this includes

    @classmethod
    def blank(cls) -> Knowledge:
        return cls(
            places={"host": {}, "site": {}},
            barred={"host": {}, "site": {}},
            works={},
            sizes={},
            failures={},
            recent=[],
        )

    def is_barred(self, host: str | None, site: str | None) -> bool:
        return host in self.barred["host"] or site in self.barred["site"]

    def healthy_hosts(self) -> list[tuple[str, str | None]]:
        """Those that the DAG has seen, with their sites."""
        seen = ((host, place["site"]) for host, place in self.places["host"].items())
        return [(host, site) for host, site in seen if not self.is_barred(host, site)]


def touch(table: dict[str, Row], key: str, blank: Row, most: int) -> Row:
    """A table's row, made its newest. A full table drops its oldest."""
    row = table[key] = table.pop(key, blank)
    if len(table) > most:
        del table[next(iter(table))]
    return row


class Sighting(Record):
    """An attempt, as far as the DAG can learn from it."""

    node: str
    time: float
    wall_s: float = 0
    host: str | None = None
    site: str | None = None
    work: str = ""
    cause: str | None = None
    rule: str | None = None
    signature: str = ""
    text: str = ""
    blameable: bool = False
    held: bool = False
    proof: Sequence[str] = ()  # hosts that a probe found bad
    requests: Mapping[str, float] = {}
    reruns: Sequence[Sequence[Any]] = ()  # host, site and seconds of its failed runs in the queue
    # The node's earlier failures since its last resubmit: signature, rule, host, wall_s, cause.
    earlier: Sequence[Sequence[Any]] = ()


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


def doing_well(peer: Peer, failure_s: float, margin: float = 1.25) -> bool:
    """Whether a job succeeded, or has outlasted the failures. Event times are whole seconds."""
    return peer.failed is False or (peer.failed is None and peer.wall_s >= failure_s * margin + 1)


def median(values: Sequence[float]) -> float:
    return sorted(values)[len(values) // 2]


def sighting_of(
    outcome: Outcome, rule: str | None, now: float, earlier: Sequence[Sequence[Any]]
) -> Sighting:
    """The outcome must have its cause, which is None for a success."""
    guilty = outcome.findings.get("guilty_hosts")
    seen = Sighting(
        node=outcome.node,
        time=outcome.time or now,
        wall_s=outcome.wall_s or 0,
        host=outcome.host,
        site=outcome.site,
        work=outcome.work or "",
        earlier=earlier,
    )
    if outcome.reruns:
        failed = [run for run in outcome.reruns if run.get("host") and run.get("failed")]
        seen.reruns = [(run["host"], run.get("site"), run.get("wall_s") or 0) for run in failed]
    if outcome.cause is None:
        return seen
    if guilty and isinstance(guilty, list) and outcome.host not in guilty:
        seen.host, seen.site = str(guilty[0]), None  # a distributed job names its own culprit
    line = error_line(outcome)
    code = outcome.code or outcome.signal or outcome.hold_code or outcome.post_code
    general = re.sub(rf"(?<!\w){re.escape(outcome.node)}(?!\w)|{_VARYING}", "#", line)
    seen.cause, seen.rule, seen.held = outcome.cause, rule, outcome.hold_code is not None
    seen.signature = digest(f"{outcome.cause} {code} {general}")
    seen.text = f"{outcome.cause}{f' {code}' if code else ''}{f': {line}' if line else ''}"
    seen.blameable = bool(
        seen.host
        and outcome.cause in _BLAMEABLE
        and outcome.hold_code != 1
        and not missing_file(outcome)
        and not is_blameless(outcome, outcome.cause)
    )
    if outcome.cause == "host" and seen.host:
        seen.proof, seen.text = [seen.host], outcome.message or line or "a probe failed"
    seen.requests = {r: getattr(outcome, f) for r, f, _ in RESOURCES if getattr(outcome, f)}
    return seen


def ran_short_before(seen: Sighting) -> bool:
    return any(cause in OUT_OF for *_, cause in seen.earlier)
