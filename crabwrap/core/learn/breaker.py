"""Pauses a kind while it fails as if something that it needs were down.

A kind is worth waiting for if it has worked before, or if its error names a passing fault.
Otherwise, or if its error names a mistake, it has a bug, and hopeless.py ends it.
A pause holds back as little as will do:

- While the failures are on a few of the kind's hosts, it only keeps off those. It may be they that
  are bad, and jobs on the others will show it.
- Where failures are slow, new jobs go on, since they take hours to use up a retry. Only nodes that
  have failed twice wait.
- Otherwise the kind starts one trial job now and then, until one gets past where the others fail.
"""

from __future__ import annotations

from crabwrap.core.learn import quarantine
from crabwrap.core.learn.knowledge import Outage, Pause, median
from crabwrap.core.learn.observation import SAME_TIME_S, WINDOW, far_longer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.core.learn.knowledge import Kind, Knowledge, Result
    from crabwrap.core.learn.observation import Observation, Peer, Surroundings
    from crabwrap.core.outcome import Facts
    from crabwrap.core.policy import Policy

MOST_PAUSES = 20  # each is in every job's requirements
_MOST_LOCAL = 20  # hosts
_SLOW_S = 300
_TRIALS = 3  # since one can be a broken node that slipped through the outage
_LATEST = 16  # failures, which show how far a job gets in the outage
_LONGEST_GAP_S = 3600
_STEP_S = 1800  # each new end has to be told to every job in the queue
_FALSE_ALARM = 0.0001  # the chance that a kind's usual failures make a given streak
_LAST_CHANCE = 3  # nodes that must meet a passing fault, before one is saved from failing by it


def _firsts(knowledge: Knowledge, work: str) -> list[Result]:
    """Repeats do not count: the end of a DAG is mostly retries of its few broken nodes."""
    recent = knowledge.kind(work).recent
    return [r for r in recent if not r.is_repeat and not knowledge.bar_on(r.host, r.site, work)]


def may_trip(knowledge: Knowledge, policy: Policy, seen: Observation) -> bool:
    """Whether most of the kind's latest nodes failed. The failure may not be noted yet."""
    latest = _firsts(knowledge, seen.work)[-policy.breaker.sample :]
    failures = sum(result.failed for result in latest)
    return seen.is_passing or failures + 1 >= policy.breaker.share * policy.breaker.sample


def aborts(knowledge: Knowledge, policy: Policy, seen: Observation, around: Surroundings) -> bool:
    """With `action = "abort"`, a bug trips the breaker too. One black hole does not."""
    size = policy.breaker.sample
    latest = _firsts(knowledge, seen.work)[-size:]
    failures = [result for result in latest if result.failed]
    if len(latest) < size or len({result.host for result in failures}) < 2:
        return False
    lasted = median([result.wall_s for result in failures])
    well = [peer for peer in around.of_kind(seen.work) if peer.outlasts(lasted)]
    return len(failures) >= policy.breaker.share * (size + len(well))


def note_failure(
    knowledge: Knowledge, policy: Policy, seen: Observation, around: Surroundings, is_last: bool
) -> None:
    """`is_last` says that the node would fail for good."""
    pause = knowledge.pauses.get(seen.work)
    if pause and pause.covers(seen.host, seen.site):
        if _has_turned_to_bug(knowledge.kind(seen.work), pause):
            resume(knowledge, seen.work, seen.began)
            return
        pause.lasted = min(pause.lasted, median(_failures_s(knowledge, seen.work)))
        if pause.is_local and seen.time >= pause.next_trial:
            pause.next_trial = seen.time + max(
                (seen.time - pause.since) / 2, set_aside_after(policy)
            )
        return
    if seen.work in knowledge.given_up or not (pause or len(knowledge.pauses) < MOST_PAUSES):
        return
    streak = _streak(knowledge, policy, seen, around, is_last)
    if streak and not _gets_past(knowledge, policy, seen.work, streak, around):
        _trip(knowledge, policy, seen, streak, around)


def _has_turned_to_bug(kind: Kind, pause: Pause) -> bool:
    """Whether trial after trial gets far past the outage, and meets a mistake in the program."""
    return all(
        r.is_bug and r.began >= pause.since and r.wall_s > far_longer(pause.lasted)
        for r in kind.recent[-_TRIALS:]
    )


def _failures_s(knowledge: Knowledge, work: str) -> list[float]:
    """How long a paused kind's latest failures ran. An outage can kill old jobs, and then new."""
    pause = knowledge.pauses[work]
    failed = (r for r in knowledge.kind(work).recent if r.failed and pause.covers(r.host, r.site))
    latest = [r.wall_s for r in failed if not knowledge.bar_on(r.host, r.site, work)][-_LATEST:]
    return latest or [pause.lasted]


def _streak(
    knowledge: Knowledge, policy: Policy, seen: Observation, around: Surroundings, is_last: bool
) -> Sequence[Result]:
    """The kind's latest failures, if they are more than its usual luck would bring."""
    from math import ceil, log

    kind, firsts = knowledge.kind(seen.work), _firsts(knowledge, seen.work)
    failures = [result for result in firsts if result.failed]
    size, share = policy.breaker.sample, policy.breaker.share
    unlikely = log(_FALSE_ALARM) / log(min(max(kind.usual_rate, 0.01), 0.99))
    needed = ceil(max(share * size, min(unlikely, WINDOW * 3 / 4)))
    is_mostly = len(firsts) >= size and sum(r.failed for r in firsts[-size:]) >= share * size
    if is_mostly and len(failures) >= needed and not seen.repeats:
        return failures[-needed:]
    few = failures[-_LAST_CHANCE:]
    if not (is_last and seen.is_passing and len(few) == _LAST_CHANCE):
        return ()
    # So few are no outage if a sibling that started with them has done well.
    lasted = median([result.wall_s for result in few])
    well = [result.began for result in kind.recent if not result.failed]
    well += [peer.started for peer in around.of_kind(seen.work) if peer.outlasts(lasted)]
    return () if well and max(well) >= min(r.began for r in few) - SAME_TIME_S else few


def _gets_past(
    knowledge: Knowledge, policy: Policy, work: str, streak: Sequence[Result], around: Surroundings
) -> bool:
    """Whether jobs get past the point where these failed: one since, or many beside them.

    Failures end first, so the first nodes to end can all fail though most of their siblings run on.
    """
    lasted = median([result.wall_s for result in streak])
    since = min(result.began + result.wall_s for result in streak)
    well = [(r.began, r.wall_s) for r in knowledge.kind(work).recent if not r.failed]
    well += [(peer.started, peer.wall_s) for peer in around.of_kind(work) if peer.outlasts(lasted)]
    started = median([result.began for result in streak])
    beside = sum(began >= started for began, _ in well)
    return len(streak) < policy.breaker.share * (len(streak) + beside) or any(
        began + min(wall_s, lasted) > since + SAME_TIME_S for began, wall_s in well
    )


def _trip(
    knowledge: Knowledge,
    policy: Policy,
    seen: Observation,
    streak: Sequence[Result],
    around: Surroundings,
) -> None:
    kind, lasted = knowledge.kind(seen.work), median([result.wall_s for result in streak])
    if not _is_worth_waiting_for(kind, streak, around.of_kind(seen.work)):
        return
    old = knowledge.pauses.get(seen.work)
    good = max((r.began for r in kind.recent if not r.failed), default=0)
    began = min(
        r.began for r in (*streak, *(r for r in kind.recent if r.failed and r.began > good))
    )
    pause = Pause(
        name=kind.name,
        why=f"its latest nodes failed ({seen.text})",
        since=old.since if old else seen.time,
        began=old.began if old else began,
        lasted=lasted,
        next_trial=seen.time + policy.breaker.trial,
    )
    places = {(result.host, result.site) for result in kind.recent}
    places |= {(peer.host, peer.site) for peer in around.of_kind(seen.work)}
    usable = {place for place in places if not knowledge.bar_on(*place, seen.work)}
    _confine(pause, {(r.host, r.site) for r in streak} | {(seen.host, seen.site)}, usable, old)
    if pause.is_local and lasted > _SLOW_S:
        return  # slow failures on a few hosts are for the quarantine alone
    if pause.is_local:
        pause.next_trial = seen.time + set_aside_after(policy)
    else:
        quarantine.pardon(knowledge, seen.work, pause.began)
        kind.prospects = {}
    knowledge.pauses[seen.work] = pause


def _is_worth_waiting_for(kind: Kind, streak: Sequence[Result], peers: Sequence[Peer]) -> bool:
    """If it has worked, if a job has got far past every failure, or if the errors say so."""
    if 2 * sum(result.is_bug for result in streak) > len(streak):
        return False
    longest = max(result.wall_s for result in streak)
    has_worked = kind.successes or any(peer.outlasts(far_longer(longest)) for peer in peers)
    return bool(has_worked) or 2 * sum(result.is_passing for result in streak) > len(streak)


def _confine(
    pause: Pause,
    failing: set[tuple[str | None, str | None]],
    usable: set[tuple[str | None, str | None]],
    old: Pause | None,
) -> None:
    """To the few hosts, or the one site, where it fails: if the kind is known to have others."""
    hosts = sorted({*(old.hosts if old else ()), *(host or "" for host, _ in failing)})
    sites = {*(old.sites if old else ()), *(site for _, site in failing)}
    is_few = len(hosts) <= max(2, min(len(usable) // 4, _MOST_LOCAL)) and not (old and old.sites)
    if is_few and any(host not in hosts for host, _ in usable):
        pause.hosts = hosts
    elif len(sites) == 1 and any(site not in sites for _, site in usable):
        pause.sites = [site for site in sites if site]


def note_success(knowledge: Knowledge, seen: Observation) -> None:
    pause = knowledge.pauses.get(seen.work)
    if seen.work in knowledge.given_up:
        knowledge.given_up.remove(seen.work)
    # A job that was already past the failing point proves nothing about new ones.
    is_new = pause and seen.began + min(seen.wall_s, pause.lasted) >= pause.since
    if pause and is_new and pause.covers(seen.host, seen.site):
        resume(knowledge, seen.work, seen.time)


def outage_among(knowledge: Knowledge, seen: Observation, times: Sequence[float | None]) -> Facts:
    pause, outage = knowledge.pauses.get(seen.work), knowledge.kind(seen.work).outage
    if pause and pause.covers(seen.host, seen.site):
        return {"outage_from": pause.began}
    if outage and any(time is not None and outage.began <= time <= outage.ended for time in times):
        return {"outage_from": outage.began, "outage_until": outage.ended}
    return {}


def holds_all(pause: Pause) -> bool:
    """Whether the kind starts only trials."""
    return not pause.is_local and pause.lasted <= _SLOW_S


def set_aside_after(policy: Policy) -> float:
    """How long a pause keeps idle jobs, which fill DAGMan's throttles and hold up other kinds."""
    return 8 * policy.breaker.trial


def pause_ends(pause: Pause, policy: Policy) -> float:
    """At the latest."""
    return pause.next_trial if pause.is_local else pause.since + _patience(policy)


def _patience(policy: Policy) -> float:
    return min(policy.breaker.patience, policy.limits.park)


def jobs_wait_until(pause: Pause, policy: Policy) -> float:
    """Each trial moves this on. So jobs that no hook can reach any more start by themselves."""
    if pause.is_local:
        return pause_ends(pause, policy)
    rounded = (pause.next_trial // _STEP_S + 2) * _STEP_S
    return min(rounded, pause_ends(pause, policy)) if holds_all(pause) else 0


def take_trial(
    knowledge: Knowledge, policy: Policy, work: str, tried: int, now: float, around: Surroundings
) -> bool:
    """Whether a node may start now, as a trial. It has `tried` so often in this outage."""
    pause = knowledge.pauses[work]
    alike = [s for s in _failures_s(knowledge, work) if s < far_longer(pause.lasted)]
    past_s = max([pause.lasted, *alike]) * 1.2 + 30
    if any(
        peer.started + pause.lasted >= pause.since and peer.outlasts(past_s)
        for peer in around.of_kind(work)
    ):
        resume(knowledge, work, now)
        return False
    gap = max(
        min(max((now - pause.since) / 12, pause.lasted / 4), _LONGEST_GAP_S), policy.breaker.trial
    )
    # Those that have tried least go first: they have retries left, and may not be broken.
    if now < pause.next_trial + policy.breaker.trial * min(tried, 8):
        return False
    pause.next_trial = now + gap
    return True


def resume(knowledge: Knowledge, work: str, now: float) -> None:
    pause, kind = knowledge.pauses.pop(work), knowledge.kind(work)
    kind.outage = Outage(began=pause.began, ended=now)
    kind.recent = [result for result in kind.recent if not result.failed]


def expire(knowledge: Knowledge, policy: Policy, now: float) -> None:
    for work, pause in list(knowledge.pauses.items()):
        if pause.is_local:
            pause.hosts = [host for host in pause.hosts if not knowledge.bar_on(host, None, work)]
            pause.sites = [site for site in pause.sites if not knowledge.bar_on(None, site, work)]
            # Once the quarantine has taken over, or nothing has failed there for long.
            if not pause.is_local or now > 2 * pause.next_trial - pause.since:
                del knowledge.pauses[work]
                continue
        if not policy.breaker.enabled or policy.breaker.action != "pause":
            resume(knowledge, work, now)
        elif now >= pause.since + _patience(policy):
            # It was no outage after all, and would trip again at once.
            del knowledge.pauses[work]
            knowledge.given_up = [*knowledge.given_up, work][-MOST_PAUSES:]
