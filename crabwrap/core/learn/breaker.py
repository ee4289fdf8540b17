"""Stops starting jobs while most recent nodes fail, on several hosts.

`recent` holds successes and each node's first failure. Repeats do not count: the end of a DAG
is mostly retries of its few broken nodes, and that is no outage.
"""

from __future__ import annotations

from crabwrap.core.learn import quarantine
from crabwrap.core.learn.knowledge import doing_well, median

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from crabwrap.core.learn.knowledge import Knowledge, Row, Sighting, Surroundings
    from crabwrap.core.policy import Policy

_MOST_RECENT = 1000
_LONGEST_TRIAL_GAP_S = 3600
_FAILED, _HOST, _SITE, _WALL, _TIME = range(5)


def _add(knowledge: Knowledge, seen: Sighting) -> None:
    knowledge.recent.append([seen.cause is not None, seen.host, seen.site, seen.wall_s, seen.time])
    del knowledge.recent[:-_MOST_RECENT]


def note_success(knowledge: Knowledge, seen: Sighting) -> None:
    _add(knowledge, seen)
    # A job that was already running proves nothing about new ones.
    if knowledge.pause and seen.time - seen.wall_s >= knowledge.pause["since"]:
        resume(knowledge, seen.time)


def _sample(knowledge: Knowledge, size: int) -> list[list[Any]]:
    """A quarantined host's failures are explained already."""
    sample: list[list[Any]] = []
    for result in reversed(knowledge.recent):
        if not knowledge.is_barred(result[_HOST], result[_SITE]):
            sample.append(result)
            if len(sample) == size:
                break
    return sample


def trips(knowledge: Knowledge, policy: Policy, seen: Sighting, around: Surroundings) -> bool:
    if knowledge.pause or knowledge.breaker_spent or not seen.blameable or seen.earlier:
        return False
    _add(knowledge, seen)
    size, share = policy.breaker["sample"], policy.breaker["share"]
    sample = _sample(knowledge, size)
    failures = [result for result in sample if result[_FAILED]]
    if len(sample) < size or len(failures) < share * size:
        knowledge.storm = knowledge.storm_excused = 0
        return False
    if knowledge.is_barred(seen.host, seen.site):
        return False
    # The sample is small and a pool can be large, so count on while it stays this bad.
    knowledge.storm = knowledge.storm + 1 if knowledge.storm else len(failures)
    lasted = median([result[_WALL] for result in failures])
    well = [peer for peer in around.peers() if doing_well(peer, lasted, margin=1)]
    if knowledge.storm < share * (knowledge.storm + size - len(failures) + len(well)):
        return False

    # One black hole must not pass for an outage: without the worst host, most must still fail.
    hosts = [result[_HOST] for result in failures]
    worst = max(hosts, key=hosts.count)
    rest = [result[_FAILED] for result in sample if result[_HOST] != worst]
    rest += [False for peer in well if peer.host != worst]
    blamed_alike = any(
        b.get("signature") == seen.signature for b in knowledge.barred["host"].values()
    )
    if not ((sum(rest) >= 2 and sum(rest) * 2 >= len(rest)) or (blamed_alike and not rest)):
        return False

    # This asks the schedd, so its answer stands until the storm has doubled.
    if knowledge.storm < knowledge.storm_excused:
        return False
    knowledge.storm_excused = 2 * knowledge.storm
    return bool(knowledge.storm >= share * (knowledge.storm + around.outlasting(lasted + 1)))


def trip(knowledge: Knowledge, policy: Policy, seen: Sighting) -> float:
    """Returns when the outage began: at the start of the stretch in which most results failed."""
    failures, balance, best, began = 0, 0, 0, seen.time
    for result in reversed(knowledge.recent):
        balance += 1 if result[_FAILED] else -1
        failures += result[_FAILED]
        if balance > best:
            best, began = balance, min(began, result[_TIME])
    walls = [result[_WALL] for result in knowledge.recent[-best:] if result[_FAILED]]
    knowledge.pause = {
        "since": seen.time,
        "began": began,
        "lasted": median(walls or [0]),
        "next_trial": seen.time + policy.breaker["trial"],
        "why": f"most recent nodes failed, on several hosts ({seen.text})",
    }
    return began


def looms(knowledge: Knowledge, policy: Policy) -> bool:
    """Whether an outage may be starting, in which case nothing is called hopeless."""
    half = max(policy.breaker["sample"] // 2, 1)
    latest = _sample(knowledge, half)
    armed = policy.breaker["enabled"] and not knowledge.breaker_spent
    return bool(armed and len(latest) == half and all(result[_FAILED] for result in latest))


def outage_among(knowledge: Knowledge, times: Sequence[float | None]) -> dict[str, float]:
    if knowledge.pause:
        return {"outage_from": knowledge.pause["began"]}
    if knowledge.outage:
        began, ended = knowledge.outage
        if any(time is not None and began <= time <= ended for time in times):
            return {"outage_from": began, "outage_until": ended}
    return {}


def _long_enough(pause: Row) -> float:
    """With ten-hour jobs, waiting for a trial's success would idle the DAG for ten hours."""
    return float(pause["lasted"] * 3 + 600)


def jobs_wait_until(pause: Row, policy: Policy) -> float:
    """Each trial moves this on. So jobs that no hook can reach any more start by themselves."""
    ends = pause["since"] + policy.limits["park"]
    return float(min(pause["next_trial"] + _long_enough(pause), ends))


def take_trial(knowledge: Knowledge, policy: Policy, now: float, around: Surroundings) -> bool:
    """Whether one job may start now. Trials grow rarer as the pause goes on."""
    pause = knowledge.pause
    if not pause or now < pause["next_trial"]:
        return False
    long_enough = _long_enough(pause)
    if any(
        peer.failed is None and peer.started >= pause["since"] and peer.wall_s >= long_enough
        for peer in around.peers()
    ):
        resume(knowledge, now)
        return False
    gap = min((now - pause["since"]) / 4, _LONGEST_TRIAL_GAP_S)
    pause["next_trial"] = now + max(gap, policy.breaker["trial"])
    return True


def resume(knowledge: Knowledge, now: float) -> None:
    if knowledge.pause:
        knowledge.outage = [knowledge.pause["began"], now]
        quarantine.clear_marks(knowledge)
    knowledge.pause, knowledge.recent = None, []
    knowledge.storm = knowledge.storm_excused = 0


def expire(knowledge: Knowledge, policy: Policy, now: float) -> None:
    pause = knowledge.pause
    if pause and not policy.breaker["enabled"]:
        resume(knowledge, now)
    elif pause and now >= pause["since"] + policy.limits["park"]:
        resume(knowledge, now)
        # It was no outage after all, or it would trip again at once.
        knowledge.breaker_spent, knowledge.outage = True, None
