"""How far a rule raises a request, or why it cannot.

A raise passes what the job asked for, what it used, and the slot that was too small. Where there
can be no raise, the same run would end the same way, so it is repeated once at the most.
"""

from __future__ import annotations

import re

from crabwrap.core.causes import CGROUP_HOLD, RESOURCES
from crabwrap.core.record import Record
from crabwrap.core.shortages import (
    NEAR,
    OWN_HOLD,
    QUOTES_EXPRESSION,
    STARTD_HOLD,
    fixed_limit_signs,
    is_by_schedd,
    memory_in,
)
from crabwrap.core.units import megabytes, round_up, show_amount, show_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.causes import Cause
    from crabwrap.core.decision import Decision
    from crabwrap.core.history import History
    from crabwrap.core.ladders import Ladder
    from crabwrap.core.outcome import Outcome
    from crabwrap.core.policy import Policy

_FIELDS = {resource: (request, use) for resource, request, use in RESOURCES}
_WHOLE_JOB_HOLD = 46  # its limit counts transfers too, so the run itself may be far shorter
_FAR = 0.75  # of a request: a job that is stopped below this has met some other limit
_CHEAP_S = 600  # a run that costs next to nothing to repeat
_DEAR_S = 12 * 3600  # one that is not worth repeating on the chance of a faster host
_VAST = 8  # times the job's use: such a slot was another job's, or a static one
_BY_HAND = 1.5  # the factor that a person is advised
_NO_LIMIT = 2**31
_UNKNOWN = "though the collector cannot say whether any machine has that"


class Growth(Record):
    amount: float | None = None  # None if the request cannot be raised
    words: str = ""  # a remark on the amount, or the sentence that says why there is none
    is_final: bool = False  # with no amount: it is not worth even one more run


def growth_of(
    policy: Policy,
    history: History,
    outcome: Outcome,
    decision: Decision,
    resource: Cause,
    factor: float,
    step: float,
) -> Growth:
    """`decision` has the cause, and the requests as they stand. A `step` beats the factor."""
    if resource == decision.cause and (fixed := _fixed_limit(history, outcome, resource)):
        return fixed
    asked, used = getattr(decision, _FIELDS[resource][0]), getattr(outcome, _FIELDS[resource][1])
    if resource == "runtime":
        return _more_time(policy, outcome, decision, factor)
    if resource == "memory":
        used = max(used or 0, memory_in(outcome.hold_reason or "")[1])
    asked, had = asked or 0, max(asked or 0, used or 0)
    if resource != decision.cause:
        return _up_to_limit(policy, resource, asked, 0, factor * had)
    # A job that was not held for it only looks short, and may have met a host that was.
    is_sure = outcome.exit_code is None and outcome.signal is None or bool(outcome.cause)
    short = max(_slot(outcome, resource), _refused(outcome, resource))
    wanted = factor * (had if factor * had > short else short)
    if step > max(had, short):
        wanted = step
    if not wanted:
        return Growth(words=f"Nothing shows how much {resource} it had, so none can be added.")
    growth = _up_to_limit(policy, resource, asked, max(used or 0, short), wanted)
    growth = _up_to_largest(growth, resource, asked, outcome.learned.get("largest"))
    return growth.replace(is_final=is_sure)


def _fixed_limit(history: History, outcome: Outcome, resource: Cause) -> Growth | None:
    """If the last raise moved nothing: the job was stopped as before, far below its new request.

    Only the schedd's stops show that. A worker may have seen a peak that our figures missed.
    """
    before = history.raised_after.get(resource)
    if not (before and is_by_schedd(before) and is_by_schedd(outcome)):
        return None
    (asked_before, used_before), (asked, used) = (_figures(o, resource) for o in (before, outcome))
    said = _reason_of(outcome)
    if resource == "runtime":
        is_unmoved = _CHEAP_S <= used <= used_before / NEAR
    elif re.search(QUOTES_EXPRESSION, said):
        is_number, follows = (re.search(sign, said, re.I) for sign in fixed_limit_signs(resource))
        is_same = said == _reason_of(before)  # a macro may have followed
        is_unmoved = bool(is_number and not follows and is_same and used_before)
    else:  # figures far below the request are not those that it was judged by
        is_unmoved = max(NEAR * asked_before, 1) <= used <= used_before / NEAR
    if not (is_unmoved and used < _FAR * asked and asked > asked_before):
        return None
    stop = f"It was stopped at {show_amount(resource, used_before)} before, and no raise moves that"
    return Growth(words=f"{stop}: {_whose_limit(outcome, resource)}", is_final=True)


def _reason_of(outcome: Outcome) -> str:
    return outcome.hold_reason or outcome.remove_reason or ""


def _figures(outcome: Outcome, resource: Cause) -> tuple[float, float]:
    """Its request and its use. A site may count the time of all of a job's runs."""
    asked, used = (getattr(outcome, field) or 0 for field in _FIELDS[resource])
    earlier = outcome.reruns if resource == "runtime" else ()
    return asked, used + sum(run.get("wall_s") or 0 for run in earlier)


def worth_asking(
    policy: Policy, history: History, outcome: Outcome, decision: Decision
) -> float | None:
    """What a person might ask for once the retries are over. The policy's limits bind only us."""
    resource = decision.cause
    if resource not in _FIELDS:
        return None
    unlimited = policy.replace(limits=policy.limits.replace(**{resource: _NO_LIMIT}))
    return growth_of(unlimited, history, outcome, decision, resource, _BY_HAND, 0).amount


def _up_to_limit(
    policy: Policy, resource: Cause, asked: float, too_little: float, wanted: float
) -> Growth:
    limit = getattr(policy.limits, resource)
    if max(asked, too_little) < limit:
        return Growth(amount=min(round_up(wanted), limit) or None)
    words = f"It cannot get more: limits.{resource} is {show_amount(resource, limit)}."
    return Growth(words=words, is_final=True)


def _up_to_largest(growth: Growth, resource: Cause, asked: float, largest: float | None) -> Growth:
    if not growth.amount or largest is None or growth.amount < largest:
        return growth
    if not largest:
        return growth.replace(words=_UNKNOWN)
    if largest > asked:
        return Growth(amount=largest, words="which is all that any machine has")
    most = show_amount(resource, largest)
    return Growth(words=f"It cannot get more: the largest machine that it matches has {most}.")


def _slot(outcome: Outcome, resource: Cause) -> float:
    """What the slot had, if that was too little. A reused one can be far larger than is needed."""
    slot = getattr(outcome, f"slot_{resource}_mb") or 0
    asked, used = _figures(outcome, resource)
    if resource == "disk":  # a static slot has the whole disk, whatever is asked for
        return slot if used >= NEAR * slot or outcome.hold_code == CGROUP_HOLD else 0
    is_by_request = NEAR * asked <= used < NEAR * slot
    is_vast = slot > max(_VAST * max(asked, used), 1024)
    if outcome.hold_code == STARTD_HOLD:  # which mostly goes by the slot, and may have seen more
        is_irrelevant = is_by_request and is_vast
    else:
        is_irrelevant = outcome.hold_code != CGROUP_HOLD and (is_by_request or is_vast)
    return max(0 if is_irrelevant else slot, memory_in(outcome.hold_reason or "")[0])


def _refused(outcome: Outcome, resource: Cause) -> float:
    """The size of the allocation that failed, as NumPy and R tell it."""
    pattern = r"(?:Unable to allocate|allocate vector of size) ([0-9]{1,6}\.?[0-9]* [MGTPE])i?[Bb]"
    sizes = re.findall(pattern, outcome.log or "") if resource == "memory" else ()
    try:
        return megabytes(sizes[-1]) if sizes else 0
    except ValueError:  # more than HTCondor can count
        return float("inf")


def _ladder_in_words(policy: Policy, outcome: Outcome) -> Ladder | None:
    """That of the site whose words these are."""
    said = _reason_of(outcome)
    return next((it for it in policy.all_ladders if it.reason and re.search(it.reason, said)), None)


def ladder_to_climb(policy: Policy, outcome: Outcome) -> str | None:
    """For a job that is on none: that of the site which stopped it, and read no request of its."""
    ladder = _ladder_in_words(policy, outcome)
    asked, ran = _figures(outcome, "runtime")
    is_unread = not asked or _CHEAP_S <= ran < _FAR * asked
    return ladder.attribute if ladder and is_unread else None


def _more_time(policy: Policy, outcome: Outcome, decision: Decision, factor: float) -> Growth:
    asked, ran = decision.runtime_s or 0, outcome.wall_s or 0
    ladder, is_short = policy.ladder_named(decision.ladder), decision.cause == "runtime"
    # Stopped far from the end of its request, it met another limit, which no raise would move.
    is_other = _CHEAP_S <= ran < _FAR * asked and outcome.hold_code != _WHOLE_JOB_HOLD
    is_other = is_other or bool(asked and ran > 2 * asked + _CHEAP_S)
    if not (asked or ladder) or (is_short and is_other and not _ladder_in_words(policy, outcome)):
        is_dear = ran >= _DEAR_S and not outcome.own_retries
        words = f"No runtime request can be raised: {_whose_limit(outcome, 'runtime')}"
        return Growth(words=words, is_final=is_dear)
    if ladder and ladder.steps:
        if asked >= ladder.rising[-1][1] > ran / NEAR and not outcome.ladder:
            words = f"{ladder.site} goes by {ladder.attribute}, so set that in the submit file."
            return Growth(words=words, is_final=True)
        reached = [length for _, length in ladder.rising if NEAR * length <= ran]
        return _step_up(policy, ladder, max([asked or ladder.rising[0][1], *reached]), factor)
    return _up_to_limit(policy, "runtime", asked, ran * is_short, factor * max(asked, ran))


def _step_up(policy: Policy, ladder: Ladder, asked: float, factor: float) -> Growth:
    higher = [step for step in ladder.rising if step[1] > asked]
    if not higher:
        most = f"{ladder.site}'s longest {ladder.attribute} is {show_time(ladder.rising[-1][1])}"
        return Growth(words=f"It cannot get more: {most}.", is_final=True)
    allowed = [step for step in higher if step[1] <= policy.limits.runtime]
    if not allowed:
        return _up_to_limit(policy, "runtime", higher[0][1], 0, 0)
    name, length = next((step for step in allowed if step[1] >= factor * asked), allowed[-1])
    return Growth(amount=length, words=f"as {ladder.attribute} {name}")


def _whose_limit(outcome: Outcome, resource: Cause) -> str:
    said = outcome.remove_reason or ""
    if outcome.hold_code == OWN_HOLD or "job attribute" in said:
        whose = f"the job's own periodic_{'hold' if outcome.hold_code else 'remove'}"
        return f"the limit is in {whose}, so change it there."
    is_sites = outcome.hold_code or "SYSTEM" in said.upper()
    whose = "the site's" if is_sites else "the site's, or in the job's own periodic_remove"
    cure = "Split the job, or checkpoint" if resource == "runtime" else "Split the job"
    return f"the limit is {whose}. {cure}."
