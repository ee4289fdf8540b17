"""Blames a host or a site by comparison with the others.

Each place keeps marks for its last few attempts. It is blamed when several different nodes failed
there alike, and that is too unlikely at the rate at which the same work fails elsewhere.
"""

from __future__ import annotations

from crabwrap.core.learn.knowledge import (
    Bar,
    Mark,
    Place,
    median,
    touch,
)
from crabwrap.core.learn.observation import doing_well
from crabwrap.core.text import counted, digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.learn.observation import Observation, Peer, Surroundings
    from crabwrap.core.policy import Policy

MOST_PLACES = 10_000
MOST_BARRED = 500  # each is named in every job's requirements
LONGEST_S = 7 * 86400
_MARKS = 12
_MARKS_COMPARED = 4  # of each other host, so that one busy black hole cannot set the standard
_HOSTS_COMPARED = 300
_RISKS = {"host": 0.004, "site": 0.00001}  # of ever blaming a given healthy one


def note(knowledge: Knowledge, seen: Observation) -> None:
    node = digest(seen.node, 6)

    def failure(signature: str, host: str, wall_s: float) -> Mark:
        return Mark(
            work=seen.work, signature=signature, node=node, host=host, wall_s=wall_s, time=seen.time
        )

    for run in seen.reruns:
        _mark(knowledge, run.host, run.site, failure("rerun", run.host, run.wall_s), True)
    if not seen.host:
        return
    mark: str | Mark | None = seen.work if seen.cause is None else None
    if seen.blameable:
        # Failing far faster than it did elsewhere is another failure, though it says the same.
        elsewhere = [
            earlier.host or ""
            for earlier in seen.earlier
            if earlier.signature == seen.signature
            and earlier.host != seen.host
            and earlier.wall_s < _far_longer(seen.wall_s)
        ]
        if not elsewhere:
            mark = failure(seen.signature, seen.host, seen.wall_s)
        elif not knowledge.is_barred(seen.host, seen.site):
            for host in elsewhere:
                _exonerate(knowledge, host, node)
    _mark(knowledge, seen.host, seen.site, mark, seen.cause is not None)


def _far_longer(wall_s: float) -> float:
    return 5 * wall_s + 10


def _mark(
    knowledge: Knowledge, host: str, site: str | None, mark: str | Mark | None, failed: bool
) -> None:
    for level, name in (("host", host), ("site", site)):
        if not name:
            continue
        place = touch(knowledge.places[level], name, Place(site=site), MOST_PLACES)
        place.runs += 1
        place.failures += failed
        if mark is None:
            continue
        marks = place.marks
        if level == "site" and failed:  # one bad host is one witness against its site
            marks = [old for old in marks if isinstance(old, str) or old.host != host]
        place.marks = [*marks, mark][-_MARKS:]
        if len(marks) == _MARKS and all(isinstance(old, str) for old in place.marks):
            place.strikes = 0


def _exonerate(knowledge: Knowledge, host: str, node: str) -> None:
    """The node has now failed the same way on another host, so the fault travels with it."""
    first = knowledge.places["host"].get(host)
    for level, name in (("host", host), ("site", first.site if first else None)):
        place = knowledge.places[level].get(name or "")
        if not name or not place:
            continue
        place.marks = [m for m in place.marks if isinstance(m, str) or m.node != node]
        bar = knowledge.barred[level].get(name)
        if bar and node in bar.witnesses:
            bar.witnesses.remove(node)
            if len(bar.witnesses) < 2:
                lift(knowledge, level, name, forgive=True)


def review(knowledge: Knowledge, policy: Policy, seen: Observation, around: Surroundings) -> None:
    for host in seen.proof:
        if not knowledge.is_barred(host, seen.site):
            _bar(knowledge, policy, "host", host, seen, around, Bar(why=seen.text, since=seen.time))
    suspects = [(run.host, run.site, "rerun") for run in seen.reruns]
    if seen.blameable and seen.host:
        suspects.append((seen.host, seen.site, seen.signature))
    for host, site, signature in suspects:
        for level, name in (("host", host), ("site", policy.quarantine.sites and site)):
            if name and not knowledge.is_barred(host if level == "host" else None, site):
                case = _case_against(knowledge, policy, level, name, signature, around)
                if case:
                    failure = "failed and ran again" if signature == "rerun" else seen.text
                    case.why = f"{case.why}: {failure}"
                    _bar(knowledge, policy, level, name, seen, around, case)


def _case_against(
    knowledge: Knowledge,
    policy: Policy,
    level: str,
    name: str,
    signature: str,
    around: Surroundings,
) -> Bar | None:
    place = knowledge.places[level][name]
    marks = place.marks
    alike = [m for m in marks if not isinstance(m, str) and m.signature == signature]
    witnesses = sorted({mark.node for mark in alike})
    if len(witnesses) < policy.quarantine.nodes:
        return None
    # Where every node has a submit file of its own, any work is the same work.
    works = {mark.work for mark in alike}
    same = None if len(works) >= policy.quarantine.nodes else works
    here = len([mark for mark in marks[marks.index(alike[0]) :] if _is_among(mark, same)])
    if len(alike) * 2 <= here:
        return None
    lasted = median([mark.wall_s for mark in alike])
    peers = [p for p in around.peers() if same is None or p.work is None or p.work in same]
    if level == "site":
        well = {p.host for p in peers if p.site == name and doing_well(p, lasted)}
        if len(alike) < 0.8 * (here + len(well)):
            return None
    rate = _rate_elsewhere(knowledge, level, name, same, peers, [mark.wall_s for mark in alike])
    # A busy place has had many chances to be unlucky.
    if _chance(len(alike), here, rate) * min(place.runs, 10_000) > _RISKS[level]:
        return None
    why = f"{counted(len(witnesses), 'node')} failed here, where the same work elsewhere does not"
    return Bar(why=why, since=alike[-1].time, witnesses=witnesses, signature=signature)


def _is_among(mark: str | Mark, works: set[str] | None) -> bool:
    return works is None or (mark if isinstance(mark, str) else mark.work) in works


def _rate_elsewhere(
    knowledge: Knowledge,
    level: str,
    name: str,
    same: set[str] | None,
    peers: Sequence[Peer],
    walls: Sequence[float],
) -> float:
    """With no evidence from elsewhere this is 1, and nothing can be blamed."""
    lasted, far_longer = median(walls), _far_longer(max(walls))  # such a failure is of another kind
    results: dict[str, list[bool]] = {}
    for host, place in reversed(knowledge.places["host"].items()):
        if len(results) == _HOSTS_COMPARED:
            break
        if name != (host if level == "host" else place.site):
            marks = (mark for mark in place.marks if _is_among(mark, same))
            results[host] = [not isinstance(m, str) and m.wall_s < far_longer for m in marks]
    for peer in peers:
        if name != getattr(peer, level) and (peer.failed or doing_well(peer, lasted)):
            results.setdefault(peer.host, []).append(bool(peer.failed) and peer.wall_s < far_longer)
    latest = [failed for host in results.values() for failed in host[-_MARKS_COMPARED:]]
    return 1 if all(latest) else (sum(latest) + 0.5) / (len(latest) + 1)


def _chance(failures: int, runs: int, rate: float) -> float:
    """Of at least so many failures in so many runs."""
    from math import comb

    outcomes = range(failures, runs + 1)
    return sum(comb(runs, k) * rate**k * (1 - rate) ** (runs - k) for k in outcomes)


def _bar(
    knowledge: Knowledge,
    policy: Policy,
    level: str,
    name: str,
    seen: Observation,
    around: Surroundings,
    case: Bar,
) -> None:
    barred = {k: [*names, *([name] if k == level else [])] for k, names in knowledge.barred.items()}
    others = [*knowledge.healthy_hosts(), *((peer.host, peer.site) for peer in around.peers())]
    spare = any(host not in barred["host"] and site not in barred["site"] for host, site in others)
    if len(barred[level]) > MOST_BARRED or not (
        spare or around.has_other_host(barred["host"], barred["site"])
    ):
        return
    place = knowledge.places[level][name]
    length = min(policy.quarantine.duration * 2 ** min(place.strikes, 20), LONGEST_S)
    length = max(length, policy.quarantine.duration)
    place.strikes += 1
    knowledge.barred[level][name] = case.replace(since=seen.time, until=seen.time + length)


def ban(knowledge: Knowledge, level: str, name: str, now: float) -> None:
    """A person's word, which has no end."""
    knowledge.barred[level][name] = Bar(why="banned by a person", since=now)


def lift(knowledge: Knowledge, level: str, name: str, forgive: bool = False) -> None:
    knowledge.barred[level].pop(name, None)
    place = knowledge.places[level].get(name)
    if place:
        place.marks = []
        place.strikes = max(place.strikes - forgive, 0)


def expire(knowledge: Knowledge, policy: Policy, now: float) -> None:
    for level, bars in knowledge.barred.items():
        for name, bar in list(bars.items()):
            if bar.until and (bar.until <= now or not policy.quarantine.enabled):
                lift(knowledge, level, name)


def pardon(knowledge: Knowledge, signature: str, since: float) -> None:
    """The first hosts that an outage reaches look like black holes."""
    for level, bars in knowledge.barred.items():
        for name, bar in list(bars.items()):
            if bar.signature == signature and bar.since >= since:
                lift(knowledge, level, name, forgive=True)


def clear_marks(knowledge: Knowledge) -> None:
    """An outage's failures say nothing about the hosts that they happened on."""
    for places in knowledge.places.values():
        for place in places.values():
            place.marks = [mark for mark in place.marks if isinstance(mark, str)]
