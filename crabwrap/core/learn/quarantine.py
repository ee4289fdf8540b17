"""Blames a host or a site, when work that fails there is seen to do better elsewhere.

A place collects a mark for each failure, and loses a kind's marks when that kind succeeds there.
It is blamed when so many failures in a row are too unlikely, given how the same kinds have fared
on other hosts *since those failures began*. Older successes prove nothing: the cause may be an
outage, or a stretch of broken nodes, which would fail anywhere now.
"""

from __future__ import annotations

from crabwrap.core.learn.knowledge import LEVELS, Bar, Kind, Mark, Place, touch
from crabwrap.core.learn.observation import SAME_TIME_S, WINDOW, far_longer
from crabwrap.core.placement import MANY_HOSTS
from crabwrap.core.text import counted, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from crabwrap.core.learn.knowledge import Knowledge, Result
    from crabwrap.core.learn.observation import Observation, Peer, Surroundings
    from crabwrap.core.policy import Policy
    from crabwrap.core.pool import Machine

MOST_BARRED = 500
LONGEST_S = 7 * 86400
_MOST_MARKS = 24
_RISKS = {"host": 0.002, "site": 0.0001}  # of ever blaming a given healthy one
_SLOWER = 2  # another host may take this many times as long to reach the same bug
_KINDS_FOR_ALL = 3  # a place that has failed so many kinds is closed to every kind


def note(knowledge: Knowledge, seen: Observation) -> None:
    node = digest(seen.node, 6)
    for run in seen.reruns:
        began = seen.began - run.wall_s
        mark = Mark(work=seen.work, node=node, host=run.host, began=began, wall_s=run.wall_s)
        for level, place in _places(knowledge, run.host, run.site, True):
            _add(place, level, mark)
    if not seen.host:
        return
    # Failing far faster than it did elsewhere is another failure, though it says the same.
    elsewhere = [
        earlier.host
        for earlier in seen.repeats
        if earlier.host and earlier.host != seen.host and earlier.wall_s < far_longer(seen.wall_s)
    ]
    mark = Mark(work=seen.work, node=node, host=seen.host, began=seen.began, wall_s=seen.wall_s)
    for level, place in _places(knowledge, seen.host, seen.site, bool(seen.cause)):
        if not seen.cause:
            _clear(place, seen.work)
            continue
        place.own_failures += not seen.blameable or seen.cause == "memory"
        if seen.blameable and not elsewhere:
            _add(place, level, mark)
    if seen.blameable and not knowledge.bar_on(seen.host, seen.site, seen.work):
        for host in elsewhere:
            _exonerate(knowledge, host, node)


def _places(
    knowledge: Knowledge, host: str, site: str | None, failed: bool
) -> Iterator[tuple[str, Place]]:
    """Counts a run at its host and its site."""
    for level, name in zip(LEVELS, (host, site)):
        if name:
            place = touch(knowledge.places[level], name, Place(site=site))
            if level == "host" and not place.runs:
                knowledge.first_hosts = min(knowledge.first_hosts + 1, MANY_HOSTS + 1)
            elif level == "site" and name not in knowledge.first_sites:
                knowledge.first_sites = [*knowledge.first_sites, name][:2]
            place.runs += 1
            place.failures += failed
            yield level, place


def _add(place: Place, level: str, mark: Mark) -> None:
    # One node is one witness against a host, and one host is one witness against its site.
    same = "node" if level == "host" else "host"
    if not any(getattr(old, same) == getattr(mark, same) for old in place.marks):
        place.marks = [*place.marks, mark][-_MOST_MARKS:]
        place.in_a_row += 1


def _clear(place: Place, work: str) -> None:
    others = [mark for mark in place.marks if mark.work != work]
    if not others:
        place.strikes = 0
    place.marks, place.in_a_row = others, 0


def _exonerate(knowledge: Knowledge, host: str, node: str) -> None:
    """The node has now failed the same way on another host, so the fault travels with it."""
    first = knowledge.places["host"].get(host)
    for level, name in zip(LEVELS, (host, first.site if first else None)):
        place = knowledge.places[level].get(name or "")
        kept = [mark for mark in place.marks if mark.node != node] if place else []
        if name and place and len(kept) < len(place.marks):
            place.in_a_row = max(place.in_a_row - 1, 0)
            place.marks, bar = kept, knowledge.barred[level].get(name)
            if bar and bar.works and len(kept) < 2:
                lift(knowledge, level, name, forgive=True)


def _suspects(knowledge: Knowledge, policy: Policy, seen: Observation) -> Iterator[tuple[str, str]]:
    runs = [(run.host, run.site) for run in seen.reruns]
    for host, site in [*runs, *([(seen.host, seen.site)] if seen.blameable else [])]:
        yield "host", host or ""
        if site and policy.quarantine.sites:
            yield "site", site
    # A burst of failures can be over before any job has done better elsewhere. Then the case is
    # complete when their retries succeed. One that has had its quarantine needs a new failure.
    before = seen.earlier or seen.mistakes
    left = before[-1].host if before and not seen.cause else None
    place = knowledge.places["host"].get(left) if left else None
    if left and place and not place.strikes and len(place.marks) >= policy.quarantine.nodes:
        yield "host", left


def has_suspect(knowledge: Knowledge, policy: Policy, seen: Observation) -> bool:
    """Whether this attempt, which is not noted yet, may complete a case against a place."""
    suspects = _suspects(knowledge, policy, seen)
    places = (knowledge.places[level].get(name) for level, name in suspects)
    return any(place and len(place.marks) + 1 >= _witnesses(policy, place) for place in places)


def _witnesses(policy: Policy, place: Place) -> int:
    return 2 if place.strikes else policy.quarantine.nodes


def review(knowledge: Knowledge, policy: Policy, seen: Observation, around: Surroundings) -> None:
    if seen.proof and not knowledge.bar_on(seen.host, seen.site, seen.work):
        if _has_other_host(knowledge, seen, around):
            _bar(knowledge, policy, "host", seen.proof[0], Bar(why=seen.text, since=seen.time))
        return
    for level, name in _suspects(knowledge, policy, seen):
        place = knowledge.places[level][name]
        if knowledge.bar_on(name if level == "host" else None, place.site, seen.work):
            continue
        marks = [mark for mark in place.marks if _still_counts(knowledge, mark, around)]
        streak = marks[max(len(marks) - place.in_a_row, 0) :]
        for case in ([mark for mark in marks if mark.work == seen.work], streak):
            # A busy place has had many chances to be unlucky.
            risk = _RISKS[level] / min(1 + place.runs - place.failures, 1000)
            if len(case) >= _witnesses(policy, place) and (
                _chance(knowledge, level, name, case, around) < risk
            ):
                failure = seen.text if seen.blameable else "they failed, and ran again"
                why = f"{counted(len(case), 'node')} failed here, and the same work does better"
                works = _shown_better(knowledge, level, name, case, around)
                bar = Bar(why=f"{why} elsewhere: {failure}", since=seen.time, works=works)
                _bar(knowledge, policy, level, name, bar)
                break


def _shown_better(
    knowledge: Knowledge, level: str, name: str, marks: Sequence[Mark], around: Surroundings
) -> list[str]:
    """The kinds among these that have done well elsewhere. Any other may have no other place."""
    onset, lasted = min(mark.began for mark in marks), _lasted(marks)
    return [
        work
        for work in sorted({mark.work for mark in marks})
        if _elsewhere(knowledge, level, name, work, onset, lasted, around)[1]
    ]


def _lasted(marks: Sequence[Mark]) -> float:
    return sorted(mark.wall_s for mark in marks)[(len(marks) - 1) * 3 // 4]


def _still_counts(knowledge: Knowledge, mark: Mark, around: Surroundings) -> bool:
    """Not if it was part of an outage, nor if the jobs that ran beside it are out of sight."""
    outage = knowledge.kinds.get(mark.work, Kind()).outage
    return mark.began >= around.since and not (outage and mark.began <= outage.ended)


def _chance(
    knowledge: Knowledge, level: str, name: str, marks: Sequence[Mark], around: Surroundings
) -> float:
    """That a place like any other would have failed all these jobs, as quickly as it did."""
    from math import comb

    lasted = _lasted(marks)
    works, onset = {mark.work for mark in marks}, min(mark.began for mark in marks)
    well_here = [
        peer.started
        for peer in around.peers
        if getattr(peer, level) == name and peer.work in (None, *works)
        if peer.started >= onset - SAME_TIME_S and peer.outlasts(lasted)
    ]
    # A job that runs well here speaks against the failures before it, and beside it.
    mended = max(well_here, default=0) - SAME_TIME_S
    quick = [mark for mark in marks if mark.wall_s <= lasted and mark.began >= mended]
    chance = float(comb(len(quick) + len(well_here), len(quick)))
    for work in works:
        failed, passed = _elsewhere(knowledge, level, name, work, onset, lasted, around)
        for n in range([mark.work for mark in quick].count(work) if passed else 0):
            # Laplace's rule of succession, which also allows for how little we have seen.
            chance *= (failed + 1 + n) / (failed + passed + 2 + n)
    return chance


def _elsewhere(
    knowledge: Knowledge,
    level: str,
    name: str,
    work: str,
    onset: float,
    lasted: float,
    around: Surroundings,
) -> tuple[int, int]:
    """How many of the kind's runs at other places have failed alike, and how many have not."""
    recent, pause = knowledge.kinds.get(work, Kind()).recent, knowledge.pauses.get(work)
    since = onset - SAME_TIME_S
    if len(recent) >= WINDOW:  # older failures are forgotten, so older running jobs cannot count
        since = max(since, recent[0].began)
    runs = [(r.host, r.site, r.failed, r.wall_s) for r in recent if r.began >= since]
    runs += [
        (peer.host, peer.site, bool(peer.failed), peer.wall_s)
        for peer in around.peers
        if peer.work == work and peer.started >= since
        if peer.failed or peer.outlasts(lasted * _SLOWER)
    ]
    alike = [
        failed and wall_s < far_longer(lasted)
        for host, site, failed, wall_s in runs
        if name != (host if level == "host" else site)
        if not (knowledge.bar_on(host, site, work) or (pause and pause.covers(host, site)))
    ]
    return sum(alike), len(alike) - sum(alike)


def _has_other_host(knowledge: Knowledge, seen: Observation, around: Surroundings) -> bool:
    if around.has_asked and not around.matches:
        return True
    others: Sequence[Machine | Peer | Result] = (
        around.matches.machines
        if around.matches
        else [*around.of_kind(seen.work), *knowledge.kind(seen.work).recent]
    )
    return any(
        other.host not in (None, seen.host) and not knowledge.bar_on(other.host, other.site)
        for other in others
    )


def _bar(knowledge: Knowledge, policy: Policy, level: str, name: str, bar: Bar) -> None:
    bars, place = knowledge.barred[level], knowledge.places[level][name]
    old = bars.get(name)
    if not old and len(bars) - len(knowledge.bans()[level]) >= MOST_BARRED:
        return
    first = policy.quarantine.duration
    bar.until = bar.since + max(min(first * 2 ** min(place.strikes, 20), LONGEST_S), first)
    if old and bar.works:  # it was closed to other kinds already
        bar.works = sorted({*old.works, *bar.works})
    # A place where some kind still succeeds may be that kind's only one.
    if len(bar.works) >= _KINDS_FOR_ALL and place.in_a_row >= len(place.marks):
        bar.works = []
    place.strikes += not old
    bars[name] = bar


def was_bad(knowledge: Knowledge, level: str, name: str | None, work: str) -> bool:
    """Whether a place is barred, or has not done well since it was."""
    bar, place = knowledge.barred[level].get(name or ""), knowledge.places[level].get(name or "")
    if bar:
        return bar.keeps_out(work)
    return bool(place and place.strikes and any(mark.work == work for mark in place.marks))


def ban(knowledge: Knowledge, level: str, name: str, now: float) -> None:
    """A person's word, which has no end."""
    knowledge.barred[level][name] = Bar(why="banned by a person", since=now)


def lift(knowledge: Knowledge, level: str, name: str, forgive: bool = False) -> None:
    """Unless it is forgiven, its marks stay: so a place that is still bad is soon barred again."""
    knowledge.barred[level].pop(name, None)
    place = knowledge.places[level].get(name) if forgive else None
    if place:
        place.marks, place.in_a_row, place.strikes = [], 0, 0


def expire(knowledge: Knowledge, policy: Policy, now: float) -> None:
    for level, bars in knowledge.barred.items():
        for name, bar in list(bars.items()):
            if bar.until and (bar.until <= now or not policy.quarantine.enabled):
                lift(knowledge, level, name)


def pardon(knowledge: Knowledge, work: str, since: float) -> None:
    """The first hosts that an outage reaches can look like black holes."""
    for level, bars in knowledge.barred.items():
        for name, bar in list(bars.items()):
            if bar.works == [work] and bar.since >= since:
                lift(knowledge, level, name, forgive=True)
