"""What a DAG has learned. Every table has a bound, whatever the DAG's size.

store/learned.py checks a stored copy against these annotations, so keep them to plain forms.
"""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import TypeVar

    Row = TypeVar("Row")

LEVELS = ("host", "site")  # the two sizes of a place


class Mark(Record):
    """A failure that counts against a place. A success's mark is only its `work`, as text."""

    work: str
    signature: str
    node: str  # a digest of its name
    host: str
    wall_s: float
    time: float


class Place(Record):
    """The record of a host or a site."""

    site: str | None = None
    runs: int = 0
    failures: int = 0
    strikes: int = 0  # its recent quarantines, each of which doubles the next
    marks: list[str | Mark] = []  # for its last few attempts


class Bar(Record):
    """A quarantine, or with no end a person's ban."""

    why: str
    since: float
    until: float | None = None
    witnesses: list[str] = []  # the nodes that failed there, as in `Mark`
    signature: str | None = None  # of their failure


class Fit(Record):
    """How one request has suited the nodes of one kind."""

    fitted: int = 0
    short: int = 0
    needs: list[float] = []  # what the latest that ran short were given next


class Prospects(Record):
    """Whether retries have helped against one sort of failure."""

    text: str
    exhausted: int = 0  # nodes that spent all their retries on it
    recovered: int = 0
    cut: int = 0  # attempts that got fewer retries because of that
    scouts: list[str] = []
    spared: str | None = None  # a node that keeps its retries, in case the fault is mended


class Result(Record):
    """A node's success, or its first failure, as the breaker counts it."""

    failed: bool
    host: str | None
    site: str | None
    wall_s: float
    time: float


class Pause(Record):
    since: float
    began: float  # the outage, which it took a while to notice
    lasted: float  # how long its failing jobs typically ran
    next_trial: float
    why: str


class Outage(Record):
    began: float
    ended: float


class Folded(Record):
    """The start of the journal of successes that has been taken in."""

    length: int
    digest: str


class Knowledge(Record):
    places: dict[str, dict[str, Place]]  # by level and name
    barred: dict[str, dict[str, Bar]]  # likewise
    works: dict[str, dict[str, Fit]] = {}  # by kind and resource
    sizes: dict[str, dict[str, float]] = {}  # likewise: what the kind's nodes now start with
    failures: dict[str, Prospects] = {}  # by rule and signature
    recent: list[Result] = []
    failures_in_a_row: int = 0  # counted while the breaker's sample stays mostly failures
    failures_excused: float = 0  # up to this count, the jobs that were running well outweigh them
    pause: Pause | None = None
    outage: Outage | None = None  # the last one
    breaker_spent: bool = False  # a pause ran to its limit, so there is no other until a resubmit
    last_success: float = 0
    head_start: float | None = None  # until when the jobs behind the first wave wait
    held_for: Sequence[str] = ()  # the resources that this pool is known to enforce
    folded: Folded = Folded(length=0, digest="")

    @classmethod
    def blank(cls) -> Knowledge:
        return cls(places={level: {} for level in LEVELS}, barred={level: {} for level in LEVELS})

    def is_barred(self, host: str | None, site: str | None) -> bool:
        return host in self.barred["host"] or site in self.barred["site"]

    def healthy_hosts(self) -> list[tuple[str, str | None]]:
        """Those that the DAG has seen, with their sites."""
        seen = ((host, place.site) for host, place in self.places["host"].items())
        return [(host, site) for host, site in seen if not self.is_barred(host, site)]

    def bans(self) -> dict[str, dict[str, Bar]]:
        return {
            level: {name: bar for name, bar in bars.items() if not bar.until}
            for level, bars in self.barred.items()
        }


def touch(table: dict[str, Row], key: str, blank: Row, most: int) -> Row:
    """A table's row, made its newest. A full table drops its oldest."""
    row = table[key] = table.pop(key, blank)
    if len(table) > most:
        del table[next(iter(table))]
    return row


def median(values: Sequence[float]) -> float:
    return sorted(values)[len(values) // 2]
