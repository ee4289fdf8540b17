"""What a DAG has learned. Every table has a bound, whatever the size of the DAG or the pool.

`places` and `kinds` can be large, so the store reads a row only when it is asked for, and it is the
store that bounds them. No mechanism may walk through them, or count them. The store checks each row
against these annotations: keep them plain.
"""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping, Sequence
    from typing import TypeVar

    Row = TypeVar("Row")
    Bars = dict[str, dict[str, "Bar"]]  # by level and name

LEVELS = ("host", "site")  # the two sizes of a place
MOST_PLACES = 10_000
MOST_KINDS = 300


class Mark(Record):
    """A failure that counts against a place, until the same kind succeeds there."""

    work: str
    node: str  # a digest of its name
    host: str
    began: float
    wall_s: float


class Place(Record):
    """The record of a host or a site."""

    site: str | None = None
    runs: int = 0
    failures: int = 0
    own_failures: int = 0  # of those, the ones that were the job's or the access point's doing
    strikes: int = 0  # its quarantines since it last did well, each of which doubles the next
    marks: list[Mark] = []
    in_a_row: int = 0  # how many of the last marks came with no success of any kind between


class Bar(Record):
    """A quarantine, or with no end a person's ban."""

    why: str
    since: float
    until: float | None = None
    works: list[str] = []  # the kinds that it keeps out; none means all
    is_inherited: bool = False  # from the user's experience

    @property
    def is_own_ban(self) -> bool:
        return not (self.until or self.is_inherited)

    def keeps_out(self, work: str | None) -> bool:
        return not self.works or work is None or work in self.works


class Result(Record):
    """How one run of a kind ended."""

    failed: bool
    host: str | None
    site: str | None
    began: float
    wall_s: float
    is_repeat: bool  # its node had failed like this before
    is_passing: bool = False  # its error names a fault that tends to pass
    is_bug: bool = False  # it names a mistake in the program


class Terms(Record):
    """How one resource is sized. Amounts are in MB, or in seconds."""

    core: float  # what one core is worth, when a failed run has held it in vain
    step: float  # requests are multiples of this
    least: float  # none is lowered below this
    margin: float  # on a measured use


# A pool has about 4 GB of memory and 25 GB of disk for each core. A core is priced at four times
# that, since a failed run also delays its DAG. Files come and go between HTCondor's samples, and
# hosts differ in speed, so those two have a margin.
TERMS = {
    "memory": Terms(core=16 * 1024, step=128, least=128, margin=1),
    "disk": Terms(core=100 * 1024, step=128, least=1024, margin=1.25),
    "runtime": Terms(core=7 * 86400, step=60, least=0, margin=1.25),
}


class Sample(Record):
    """What one node needed of one resource."""

    need: float
    wall_s: float
    input_mb: float = 0  # 0 if unknown
    node: str = ""  # a digest of its name, while it is only known to need more than `need`


class Fit(Record):
    """How one request suits a kind."""

    asked: float  # by the submit file
    cpus: float = 1
    samples: list[Sample] = []  # of the latest nodes
    running: list[Sample] = []  # what some had used so far, at the last look
    shortages: int = 0  # nodes that ran out of what they asked for
    worked: float = 0  # the largest request with which a node succeeded after it had run out
    may_lower: bool = False  # whether any of its nodes can take less than it asks for
    ran_with: float = 0  # the smallest request that the pool is known to take
    refused: float = 0  # the largest lowered one that it would not


class Prospects(Record):
    """Whether retries have helped a kind against one failure."""

    since: float
    latest: float  # when a new node last met it
    heard: float  # when any node last did
    wall_s: float  # how long that run took
    lap_s: float = 0  # how long the kind's nodes have taken to meet it once each
    until: float = 0  # when plain DAGMan would start the last of their retries
    sampled: float = 0  # when a waiting node was last let try
    nodes: int = 0
    again: int = 0  # nodes whose retry failed alike
    exhausted: int = 0  # nodes that spent all their retries on it
    recovered: bool = False
    scouts: list[str] = []  # the nodes that are trying their retries now, for the others


class Outage(Record):
    began: float
    ended: float


class Kind(Record):
    name: str = ""
    identity: str = ""  # by which other DAGs know it: see experience.py
    successes: int = 0
    failures: int = 0  # not counting repeats
    last_success: float = -1  # when that began
    usual_rate: float = 0  # of failure, as of its last success
    recent: list[Result] = []
    outage: Outage | None = None  # the last one
    fits: dict[str, Fit] = {}  # by resource
    prospects: dict[str, Prospects] = {}  # by rule and signature
    recovered: int = 0  # of its failures, those whose node has succeeded since
    was: list[str] = []  # its identities before its program was edited
    in_flight: int = 0  # its running jobs at the last look, less the successes since
    ages: list[float] = []  # how long some of those had run, evenly picked


class Pause(Record):
    """A kind fails as if something that it needs were down."""

    name: str  # of the kind
    why: str
    since: float
    began: float  # the outage, which it took a while to notice
    lasted: float  # how long its failing jobs typically ran
    next_trial: float
    # Where it has only been seen on these, the kind goes on elsewhere.
    hosts: list[str] = []
    sites: list[str] = []

    @property
    def is_local(self) -> bool:
        return bool(self.hosts or self.sites)

    def covers(self, host: str | None, site: str | None) -> bool:
        return not self.is_local or host in self.hosts or site in self.sites


class Doubt(Record):
    """A failure whose retries look hopeless, and wait."""

    name: str  # of the kind
    text: str
    next_look: float
    until: float = 0  # it lasts at least so long, unless a scout recovers
    is_proven: bool = False


class Size(Record):
    """What a kind's nodes start with, in place of what they ask for."""

    amount: float
    asked: float = 0  # unknown, for a size that release 1.0 learned
    least: float = 0
    most: float = 0
    is_inherited: bool = False  # from the user's experience, and not changed since
    # With a slope, `amount` is for an input of `input_mb`. It grows as that power of the input.
    slope: float = 0
    input_mb: float = 0
    least_input_mb: float = 0  # that was seen. A smaller one gets no less.

    def scale(self, input_mb: float | None) -> float:
        if not (self.slope and input_mb):
            return 1
        return float((max(input_mb, self.least_input_mb) / self.input_mb) ** self.slope)

    def input_at(self, scale: float) -> float:
        return float(self.input_mb * scale ** (1 / self.slope)) if self.slope else 0

    def bounded(self, amount: float, step: float) -> float:
        return min(max(int(-(-amount // step) * step), self.least), self.most)

    def for_input(self, resource: str, input_mb: float | None) -> float:
        """condor/sizes.py says the same to HTCondor."""
        if not self.slope:
            return self.amount
        return self.bounded(self.amount * self.scale(input_mb), TERMS[resource].step)


class Known(Record):
    """A kind that has been looked up in the user's experience."""

    identity: str
    # A machine that it matches, which no inherited quarantine may close to it.
    host: str | None = None
    site: str | None = None
    awaits_lowerable: bool = False  # its needs were taken for a node that could not be lowered


class Summary(Record):
    """With the bars, the part of the knowledge that bears on jobs now. It is always read whole."""

    sizes: dict[str, dict[str, Size]] = {}  # by kind and resource
    pauses: dict[str, Pause] = {}  # by kind
    doubts: dict[str, Doubt] = {}  # by kind, rule and signature
    given_up: list[str] = []  # the kinds whose pause ran out of patience
    resubmitted: float = 0  # when a person last did that
    went_back: bool = False  # the last retry to succeed did so on the host where it had failed
    held_for: Sequence[str] = ()  # the resources that this pool is known to enforce
    known: dict[str, Known] = {}  # by kind
    heard: str = ""  # changes with the quarantines and bans that were last taken from experience
    # Of the places where its jobs have run, just enough to tell a large pool and a single site.
    first_hosts: int = 0
    first_sites: list[str] = []


class Knowledge(Summary):
    barred: dict[str, dict[str, Bar]]  # by level and name
    places: dict[str, MutableMapping[str, Place]]  # by level and name
    kinds: MutableMapping[str, Kind]  # by `work`

    @classmethod
    def blank(cls) -> Knowledge:
        places: dict[str, MutableMapping[str, Place]] = {level: {} for level in LEVELS}
        return cls(places=places, kinds={}, barred={level: {} for level in LEVELS})

    def kind(self, work: str) -> Kind:
        return touch(self.kinds, work, Kind())

    def bar_on(self, host: str | None, site: str | None, work: str | None = None) -> Bar | None:
        """With no `work`, a bar on any kind counts."""
        bars = (self.barred["host"].get(host or ""), self.barred["site"].get(site or ""))
        return next((bar for bar in bars if bar and bar.keeps_out(work)), None)

    def bans(self) -> dict[str, dict[str, Bar]]:
        return {
            level: {name: bar for name, bar in bars.items() if bar.is_own_ban}
            for level, bars in self.barred.items()
        }


def touch(table: MutableMapping[str, Row], key: str, blank: Row, most: int = 0) -> Row:
    """A table's row, made its newest. One that has over `most` rows drops its oldest."""
    row = table[key] = table.pop(key, blank)
    if most and len(table) > most:
        del table[next(iter(table))]
    return row


def median(values: Sequence[float]) -> float:
    """The lower one, of two."""
    return sorted(values)[(len(values) - 1) // 2]
