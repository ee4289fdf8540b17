"""Holds back retries that look hopeless, while a few nodes try theirs for the others.

A guess only delays a node. If one scout recovers, they all come back. They fail only once every
scout has spent its retries. A failure with no error line is like no other, and a node's own RETRY
is always honoured.

Plain DAGMan puts a retry behind the whole queue, and so outlives an outage that is shorter than its
retries' laps. Holding retries back empties the queue. So while nothing of the kind succeeds, the
scouts keep their last retry for the time when plain DAGMan would have made its own.
"""

from __future__ import annotations

from crabwrap.core.causes import OUT_OF
from crabwrap.core.learn.knowledge import Doubt, Prospects, median, touch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from crabwrap.core.decision import Decision
    from crabwrap.core.learn.knowledge import Kind, Knowledge
    from crabwrap.core.learn.observation import Observation, Surroundings
    from crabwrap.core.policy import Policy

MOST_DOUBTS = 100
_MOST_FAILURES = 8  # for each kind
_MOST_SCOUTS = 30
_SAMPLED = 10  # after the first few, one node in so many is a scout
_SHORT_FAULT_S = 180
_LOOK_S = 30
_YOUNG_S = 60  # so long, a failure's first retries go at once: a wait would cost more than they do
_SAMPLE_S, _SAMPLES = 60, 8  # the least gap between samples, and about how many there are
_MOST_LAPS = 3
LAST = " last"  # after a doubt's key: what a scout awaits before its last retry
_MISTAKE = 0.002  # the chance that retries which do help have all failed so far


def note_decision(
    knowledge: Knowledge,
    policy: Policy,
    seen: Observation,
    decision: Decision,
    around: Surroundings,
) -> tuple[bool, str | None]:
    """Whether the retry goes ahead of new nodes, to find out early; and what it awaits."""
    kind = knowledge.kind(seen.work)
    was_scout = not decision.free and _call_back(knowledge, kind, seen)
    if decision.free or not (seen.has_line and (seen.blameable or seen.cause in OUT_OF)):
        return False, None
    key, prospects = key_of(seen), _count(knowledge, kind, seen, decision, around)
    if decision.action != "retry" or prospects.recovered:
        return False, None
    is_shortage, repeats = seen.cause in OUT_OF, len(seen.alike)
    # A scout of a shortage is dear, since each of its retries asks for more.
    few = policy.hopeless.nodes + 2 * (not is_shortage)
    is_early = not repeats and prospects.nodes <= few
    is_sampled = not repeats and prospects.nodes % _SAMPLED == 0
    is_scout = was_scout or is_early or (is_sampled and len(prospects.scouts) < _MOST_SCOUTS)
    is_last = decision.retries_left == 0
    is_owed = repeats < policy.hopeless.max_retries or decision.delay_s
    may_wait = not is_owed and (not is_scout or (is_last and prospects.nodes > few))
    is_doubted = may_wait and _looks_hopeless(knowledge, policy, seen, prospects, around)
    if is_doubted:
        blank = Doubt(name=kind.name, text=seen.text, next_look=seen.time + _LOOK_S)
        touch(knowledge.doubts, key, blank, MOST_DOUBTS)
    if key in knowledge.doubts:
        knowledge.doubts[key].until = _until(kind, prospects, is_shortage)
    if not is_scout:
        return False, key if is_doubted else None
    prospects.scouts.append(seen.node)
    # Any other retry keeps its place. Ahead, it could meet the same short fault again.
    return is_shortage and is_early, key + LAST if is_last and key in knowledge.doubts else None


def _until(kind: Kind, prospects: Prospects, is_shortage: bool) -> float:
    """Before this the doubt cannot be proven. Where siblings succeed meanwhile, nothing is down."""
    return 0 if is_shortage or kind.last_success >= prospects.since else prospects.until


def key_of(seen: Observation) -> str:
    return f"{seen.work} {seen.rule} {seen.signature}"


def _count(
    knowledge: Knowledge, kind: Kind, seen: Observation, decision: Decision, around: Surroundings
) -> Prospects:
    key, now, repeats = key_of(seen), seen.time, len(seen.alike)
    if key in kind.prospects and kind.prospects[key].since < knowledge.resubmitted:
        del kind.prospects[key]  # a person has looked since, and probably mended something
    blank = Prospects(since=now, latest=now, heard=now, wall_s=0)
    prospects = touch(kind.prospects, key, blank, _MOST_FAILURES)
    prospects.heard, prospects.wall_s = now, seen.wall_s
    prospects.nodes += not repeats
    prospects.again += repeats == 1
    prospects.exhausted += bool(repeats) and decision.action != "retry"
    if not repeats:
        # The slots that other kinds have had are no part of a lap of this kind's retries.
        share = (len(around.of_kind(seen.work)) + 1) / (len(around.peers) + 1)
        prospects.lap_s += (now - prospects.latest) * share
        idle_s = min(prospects.lap_s, (seen.queued_s or float("inf")) - seen.wall_s)
        laps = min((decision.retries_left or 0) + 1, _MOST_LAPS)
        run_s = median(_failures_s(kind, prospects))  # the latest is often from the slowest host
        until = now + max(laps * (idle_s + run_s) - run_s, _SHORT_FAULT_S)
        # A retry has come through a queue that is short only because others are held back.
        prospects.latest, prospects.until = now, max(until, prospects.until if seen.earlier else 0)
    return prospects


def _failures_s(kind: Kind, prospects: Prospects) -> list[float]:
    """How long the kind's latest failures ran."""
    return [result.wall_s for result in kind.recent if result.failed] or [prospects.wall_s]


def _call_back(knowledge: Knowledge, kind: Kind, seen: Observation) -> bool:
    """A scout's attempt has ended. Returns whether it was scouting this very failure."""
    was_scout = False
    for key, prospects in kind.prospects.items():
        if seen.node in prospects.scouts:
            prospects.scouts.remove(seen.node)
            was_scout = was_scout or key == key_of(seen)
            if key in knowledge.doubts:
                knowledge.doubts[key].next_look = 0
    return was_scout


def _looks_hopeless(
    knowledge: Knowledge,
    policy: Policy,
    seen: Observation,
    prospects: Prospects,
    around: Surroundings,
) -> bool:
    if policy.when_exhausted == "park":  # only a node's own last attempt can park it
        return False
    if seen.cause in OUT_OF:  # one raise is always worth trying
        return bool(seen.alike) and prospects.again >= policy.hopeless.nodes
    is_outage = seen.is_passing and seen.work not in knowledge.given_up
    if seen.has_own_retry or is_outage or seen.work in knowledge.pauses:
        return False
    age_s = seen.time - prospects.since + max(_failures_s(knowledge.kind(seen.work), prospects))
    is_young = age_s < _YOUNG_S and not seen.alike
    return not is_young and _is_unlikely(knowledge, policy, seen.work, prospects, around)


def _is_unlikely(
    knowledge: Knowledge, policy: Policy, work: str, prospects: Prospects, around: Surroundings
) -> bool:
    """That a retry succeeds. A kind that has never worked needs no failed retry to show it."""
    from math import log

    kind = knowledge.kind(work)
    # The longest, since hosts differ in speed, and a bug need not strike at one point of a run.
    longest = max(_failures_s(kind, prospects))
    well = sum(peer.outlasts(longest) for peer in around.of_kind(work))
    if work in knowledge.given_up or not (kind.successes or well):
        return True
    # If the failure struck at random, a retry would do as well as the kind's first attempts.
    rate = min((kind.successes + well) / (kind.successes + well + kind.failures), 0.9)
    return prospects.again >= max(4 * policy.hopeless.nodes, log(_MISTAKE) / log(1 - rate))


def note_success(knowledge: Knowledge, seen: Observation) -> None:
    kind = knowledge.kind(seen.work)
    _call_back(knowledge, kind, seen)
    for earlier in seen.earlier:
        key = f"{seen.work} {earlier.rule} {earlier.signature}"
        if key in kind.prospects and not knowledge.bar_on(earlier.host, None, seen.work):
            kind.prospects[key].recovered = True
            knowledge.doubts.pop(key, None)


def verdict(
    knowledge: Knowledge,
    policy: Policy,
    key: str,
    node: str,
    is_shortage: bool,
    now: float,
    around: Surroundings,
) -> Literal["go", "wait", "fail"]:
    """For a node whose retry waits on this doubt."""
    work = key.partition(" ")[0]
    doubt, prospects = knowledge.doubts.get(key), knowledge.kind(work).prospects.get(key)
    if not (doubt and prospects and _still_stands(policy, prospects, now)) or not (
        is_shortage or _is_unlikely(knowledge, policy, work, prospects, around)
    ):
        knowledge.doubts.pop(key, None)
        return "go"
    doubt.until = _until(knowledge.kind(work), prospects, is_shortage)
    doubt.is_proven = not prospects.scouts and now >= doubt.until
    if doubt.is_proven:
        doubt.next_look = 0
        return "fail"
    doubt.next_look = now + max(_LOOK_S, (now - prospects.since) / 20)
    if now < doubt.until:
        doubt.next_look = min(doubt.next_look, doubt.until)
        if _wants_sample(prospects, now) and not around.of_kind(work):
            # As a scout it would go on to its last retry, after all the others have ended.
            prospects.sampled, prospects.scouts = now, prospects.scouts or [node]
            return "go"
    return "wait"


def _wants_sample(prospects: Prospects, now: float) -> bool:
    """Once no new nodes come, one of those that wait tries now and then."""
    if prospects.sampled < prospects.latest:
        return now >= prospects.latest + _SAMPLE_S
    gap = max(_SAMPLE_S, prospects.wall_s, (prospects.until - prospects.latest) / _SAMPLES)
    return prospects.sampled + gap <= now <= prospects.until - prospects.wall_s


def _still_stands(policy: Policy, prospects: Prospects, now: float) -> bool:
    """Not if the scouts have gone silent, or have ended without showing anything."""
    if not prospects.scouts:
        return prospects.exhausted >= policy.hopeless.nodes
    return (
        now
        < max(prospects.heard, prospects.until) + policy.breaker.patience + 10 * prospects.wall_s
    )
