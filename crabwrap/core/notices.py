"""Decides what a person is told, and when.

Notices come from how a DAG stands, and not from what its hooks do. So a hook that runs twice
cannot send one twice. Each look at the DAG finds its concerns. A ledger, one for each channel,
remembers those that were seen. A new one is held until its event is due, and all that is then held
for that event makes one notice:

    not seen before --> held --> sent
                         |
                         waits for a burst to end, for `every`, and after a failure to send

What is held is sent even if it has passed meanwhile. What has passed is forgotten, so that it is
news again if it comes back.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from crabwrap.core.record import Record
from crabwrap.core.text import digest

EVENTS = ("parked", "paused", "quarantined", "stuck", "failed", "ended")  # in the order of sending
_BY_NODE = ("parked", "stuck")  # of these, each node is news; of the others, only the first
_IN_BURSTS = ("parked", "failed")
_LEAST_QUIET_S = 3
_MOST_QUIET_S = 75  # a schedd takes held jobs out once a minute, so a burst has gaps that long
_LONGEST_BURST_S = 600
_FIRST_RETRY_S, _LONGEST_RETRY_S = 300, 3600


class Concern(Record):
    """Some nodes, and one thing that a person should know of them."""

    event: str
    key: str  # the same at each look, while it lasts
    dag: str  # the user's file, of the top DAG or a sub-DAG
    text: str
    nodes: Mapping[str, int] = {}  # with each one's resubmits, after which it is news again
    cures: Sequence[str] = ()
    has_passed: bool = False
    since: float = 0  # when it was first held
    grown: float = 0  # when it last got another node

    def mark(self, node: str | None = None) -> str:
        """By which a ledger knows it, or one of its nodes, to have been seen."""
        whole = self.key if node is None else f"{node}\n{self.nodes[node]}"
        return digest(f"{self.dag}\n{whole}", 16)


class Ledger(Record):
    seen: dict[str, list[str]] = {}  # marks, by event
    held: list[Concern] = []
    sent: dict[str, float] = {}  # when each event last was
    failures: int = 0  # in a row
    failed: float = 0  # when the last was
    error: str = ""
    setting: str = ""  # a digest of the command or the addresses

    def note(self, concerns: Sequence[Concern], events: Collection[str], now: float) -> None:
        """`concerns` are all that there are now, of these events."""
        held = {(each.event, each.mark()): each for each in self.held}
        before = {event: set(self.seen.pop(event, ())) for event in events}
        for each in self.held:
            # A run's end stays true when the next run starts.
            each.has_passed |= each.event in events and each.event != "ended"
        for concern in (each for each in concerns if each.event in events):
            name, seen = (concern.event, concern.mark()), before[concern.event]
            old = held.get(name)
            if concern.event in _BY_NODE:
                marks = {concern.mark(node): node for node in concern.nodes}
                new = {node: concern.nodes[node] for m, node in marks.items() if m not in seen}
                is_news = bool(new)
            else:
                marks, new, is_news = {name[1]: ""}, dict(concern.nodes), name[1] not in seen
            self.seen.setdefault(concern.event, []).extend(marks)
            if old:
                nodes = {**old.nodes, **new}
                grown = now if len(nodes) > len(old.nodes) else old.grown
                held[name] = concern.replace(nodes=nodes, since=old.since, grown=grown)
            elif is_news:
                held[name] = concern.replace(nodes=new, since=now, grown=now)
        self.held = list(held.values())

    def keep_only(self, events: Collection[str]) -> None:
        """For when a person has turned the others off."""
        self.held = [each for each in self.held if each.event in events]
        self.seen = {event: marks for event, marks in self.seen.items() if event in events}

    def held_for(self, event: str) -> list[Concern]:
        return [each for each in self.held if each.event == event]

    def due_times(self, every: float, is_at_rest: bool) -> dict[str, float]:
        """Of each event that has something held. `is_at_rest` says that no more is on its way."""
        times = {}
        for event in EVENTS:
            if held := self.held_for(event):
                # The larger a burst is already, the likelier that it goes on.
                size = sum(len(each.nodes) for each in held)
                size *= event in _IN_BURSTS and not is_at_rest
                quiet = min(_LEAST_QUIET_S + size, _MOST_QUIET_S, max(every, _LEAST_QUIET_S))
                gathered = min(
                    max(each.grown for each in held) + quiet,
                    min(each.since for each in held) + _LONGEST_BURST_S,
                )
                repeat = self.sent[event] + every if event in self.sent else 0
                times[event] = max(gathered, repeat, self.retry_time)
        return times

    @property
    def retry_time(self) -> float:
        wait = min(_FIRST_RETRY_S << min(self.failures, 10) >> 1, _LONGEST_RETRY_S)
        return self.failed + wait if self.failures else 0

    def delivered(self, concerns: Sequence[Concern], now: float) -> None:
        told = set(map(id, concerns))
        self.held, self.failures = [each for each in self.held if id(each) not in told], 0
        self.sent.update({each.event: now for each in concerns if each.event != "ended"})
        if not any(each.since <= self.failed for each in self.held):
            self.error = ""

    def undelivered(self, error: str, now: float) -> None:
        self.failures, self.failed, self.error = self.failures + 1, now, error

    def use(self, setting: str) -> None:
        """A channel that a person has just mended is tried at once."""
        if setting != self.setting:
            self.setting, self.failures = setting, 0

    def begin_run(self) -> None:
        """A new run's first notices are no repeats."""
        self.sent, self.failures = {}, 0
