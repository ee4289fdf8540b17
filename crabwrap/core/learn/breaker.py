"""Stops starting jobs while most recent nodes fail, on several hosts.

`recent` holds successes and each node's first failure. Repeats do not count: the end of a DAG
is mostly retries of its few broken nodes, and that is no outage.
"""

from __future__ import annotations

from crabwrap.core.learn import quarantine
from crabwrap.core.learn.knowledge import (
    Outage,
    Pause,
    Result,
    median,
)
from crabwrap.core.learn.observation import doing_well

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.learn.observation import Observation, Surroundings
    from crabwrap.core.outcome import Facts
    from crabwrap.core.policy import Policy

_MOST_RECENT = 1000
_LONGEST_TRIAL_GAP_S = 3600


def _add(knowledge: Knowledge, seen: Observation) -> None:
    knowledge.recent.append(
        Result(
            failed=seen.cause is not None,
            host=seen.host,
            site=seen.site,
            wall_s=seen.wall_s,
            time=seen.time,
        )
    )
    del knowledge.recent[:-_MOST_RECENT]


def note_success(knowledge: Knowledge, seen: Observation) -> None:
    _add(knowledge, seen)
    # A job that was already running proves nothing about new ones.
    if knowledge.pause and seen.time - seen.wall_s >= knowledge.pause.since:
        resume(knowledge, seen.time)


def _sample(knowledge: Knowledge, size: int) -> list[Result]:
    """A quarantined host's failures are explained already."""
    sample: list[Result] = []
    for result in reversed(knowledge.recent):
        if not knowledge.is_barred(result.host, result.site):
            sample.append(result)
            if len(sample) == size:
                break
    return sample


def trips(knowledge: Knowledge, policy: Policy, seen: Observation, around: Surroundings) -> bool:
    if knowledge.pause or knowledge.breaker_spent or not seen.blameable or seen.earlier:
        return False
    _add(knowledge, seen)
    size, share = policy.breaker.sample, policy.breaker.share
    sample = _sample(knowledge, size)
    failures = [result for result in sample if result.failed]
    if len(sample) < size or len(failures) < share * size:
        knowledge.failures_in_a_row = knowledge.failures_excused = 0
        return False
    if knowledge.is_barred(seen.host, seen.site):
        return False
    # The sample is small and a pool can be large, so count on while it stays this bad.
    knowledge.failures_in_a_row = (
        knowledge.failures_in_a_row + 1 if knowledge.failures_in_a_row else len(failures)
    )
    lasted = median([result.wall_s for result in failures])
    well = [peer for peer in around.peers() if doing_well(peer, lasted, margin=1)]
    if knowledge.failures_in_a_row < share * (
        knowledge.failures_in_a_row + size - len(failures) + len(well)
    ):
        return False

    # One black hole must not pass for an outage: without the worst host, most must still fail.
    hosts = [result.host for result in failures]
    worst = max(hosts, key=hosts.count)
    rest = [result.failed for result in sample if result.host != worst]
    rest += [False for peer in well if peer.host != worst]
    blamed_alike = any(b.signature == seen.signature for b in knowledge.barred["host"].values())
    if not ((sum(rest) >= 2 and sum(rest) * 2 >= len(rest)) or (blamed_alike and not rest)):
        return False

    # This asks the schedd, so its answer stands until the count has doubled.
    if knowledge.failures_in_a_row < knowledge.failures_excused:
        return False
    knowledge.failures_excused = 2 * knowledge.failures_in_a_row
    return bool(
        knowledge.failures_in_a_row
        >= share * (knowledge.failures_in_a_row + around.outlasting(lasted + 1))
    )


def trip(knowledge: Knowledge, policy: Policy, seen: Observation) -> float:
    """Returns when the outage began: at the start of the stretch in which most results failed."""
    failures, balance, best, began = 0, 0, 0, seen.time
    for result in reversed(knowledge.recent):
        balance += 1 if result.failed else -1
        failures += result.failed
        if balance > best:
            best, began = balance, min(began, result.time)
    walls = [result.wall_s for result in knowledge.recent[-best:] if result.failed]
    knowledge.pause = Pause(
        since=seen.time,
        began=began,
        lasted=median(walls or [0]),
        next_trial=seen.time + policy.breaker.trial,
        why=f"most recent nodes failed, on several hosts ({seen.text})",
    )
    return began


def outage_may_be_starting(knowledge: Knowledge, policy: Policy) -> bool:
    """While it may be, nothing is called hopeless."""
    half = max(policy.breaker.sample // 2, 1)
    latest = _sample(knowledge, half)
    armed = policy.breaker.enabled and not knowledge.breaker_spent
    return bool(armed and len(latest) == half and all(result.failed for result in latest))


def outage_among(knowledge: Knowledge, times: Sequence[float | None]) -> Facts:
    if knowledge.pause:
        return {"outage_from": knowledge.pause.began}
    if knowledge.outage:
        began, ended = knowledge.outage.began, knowledge.outage.ended
        if any(time is not None and began <= time <= ended for time in times):
            return {"outage_from": began, "outage_until": ended}
    return {}


def _long_enough(pause: Pause) -> float:
    """With ten-hour jobs, waiting for a trial's success would idle the DAG for ten hours."""
    return pause.lasted * 3 + 600


def jobs_wait_until(pause: Pause, policy: Policy) -> float:
    """Each trial moves this on. So jobs that no hook can reach any more start by themselves."""
    ends = pause.since + policy.limits.park
    return min(pause.next_trial + _long_enough(pause), ends)


def take_trial(knowledge: Knowledge, policy: Policy, now: float, around: Surroundings) -> bool:
    """Whether one job may start now. Trials grow rarer as the pause goes on."""
    pause = knowledge.pause
    if not pause or now < pause.next_trial:
        return False
    long_enough = _long_enough(pause)
    if any(
        peer.failed is None and peer.started >= pause.since and peer.wall_s >= long_enough
        for peer in around.peers()
    ):
        resume(knowledge, now)
        return False
    gap = min((now - pause.since) / 4, _LONGEST_TRIAL_GAP_S)
    pause.next_trial = now + max(gap, policy.breaker.trial)
    return True


def resume(knowledge: Knowledge, now: float) -> None:
    if knowledge.pause:
        knowledge.outage = Outage(began=knowledge.pause.began, ended=now)
        quarantine.clear_marks(knowledge)
    knowledge.pause, knowledge.recent = None, []
    knowledge.failures_in_a_row = knowledge.failures_excused = 0


def expire(knowledge: Knowledge, policy: Policy, now: float) -> None:
    pause = knowledge.pause
    if pause and not policy.breaker.enabled:
        resume(knowledge, now)
    elif pause and now >= pause.since + policy.limits.park:
        resume(knowledge, now)
        # It was no outage after all, or it would trip again at once.
        knowledge.breaker_spent, knowledge.outage = True, None
