"""Submit lines by which a self-checkpointing job gets more memory or disk, and stays in the queue.

To remove it would delete its checkpoint, and no hook runs while it is held. So its request becomes
an expression, and `periodic_release` lets it go. Holds cannot be counted, as the schedd may count
one several times. Each raise therefore starts from the last slot, and the budget is a ceiling.
"""

from __future__ import annotations

from crabwrap.condor.additions import HELD_ON_EXIT
from crabwrap.condor.requests import DISK, MEMORY
from crabwrap.core.causes import CAUSES, CGROUP_HOLD
from crabwrap.core.outcome import Outcome
from crabwrap.core.record import Record
from crabwrap.core.shortages import (
    NO_SHORTAGE,
    POLICY_HOLDS,
    QUOTES_EXPRESSION,
    SPEAKER,
    WATCHED_BY,
    fixed_limit_signs,
)
from crabwrap.core.units import round_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from crabwrap.condor.requests import Request
    from crabwrap.condor.submit import Description
    from crabwrap.core.history import History
    from crabwrap.core.policy import Policy
    from crabwrap.core.pool import Matches

_SUBCODES = {"memory": 102, "disk": 104}
_WORDS = {request.resource: CAUSES[request.resource].words or "" for request in (MEMORY, DISK)}
_SLOT_STEP = {"memory": 128, "disk": 1024}  # what a request is usually rounded up to
_USED_UP = 0.7  # of a request; policies often hold at three quarters
_MOST_HOLDS = 100  # should a release ever fail to bring a larger slot


class Regrowth(Record):
    """How one request may grow in the queue."""

    request: Request
    factor: float
    raises: int
    most: float  # in MB
    raised: int  # what earlier attempts have grown to, in the request's own unit
    default: str | None  # the pool's expression, for a job that asks for nothing

    def lines(self, description: Description) -> Iterator[str]:
        """They come after the lines that raise the request, and leave its macro as it is."""
        resource = self.request.resource
        name, slot = resource.title(), f"{resource.title()}Provisioned"
        asked, had, most, short = (f"Crabwrap{name}{x}" for x in ("Asked", "Had", "Most", "Short"))
        use = f"ifThenElse(isUndefined({name}Usage), 0, {name}Usage)"
        yield from self._asked(description, asked)
        first = f"quantize(max({{{asked}, 1}}), {_SLOT_STEP[resource]})"
        ceiling = round_up(self.most / self.request.unit)
        growth = min(self.factor**self.raises, 1e9)
        yield f"MY.{most} = max({{{asked}, int(min({{{ceiling}, {first} * {growth:f}}}))}})"
        # A static slot has the whole disk, whatever is asked for.
        is_whole = f" || {slot} > 20 * max({{{asked}, {use}}})" * (resource == "disk")
        yield f"MY.{had} = (isUndefined({slot}){is_whole}) ? max({{{asked}, {use}}}) : {slot}"
        is_used_up = f"{use} >= {_USED_UP} * min({{{had}, {asked}}})"
        yield f"MY.{short} = {self._is_short(is_used_up, 'Last')}"
        raised = f"int({self.factor} * max({{{had}, {use}}}))"
        # The slot's figures lag a new start, and a request that moved then would lose its claim.
        is_starting = "(JobCurrentStartExecutingDate >= JobCurrentStartDate) =!= true"
        is_due = f"{short} && (JobStatus == 2 ? {is_starting} : LastJobStatus == 5)"
        now = (
            f"JobStatus == 2 && !isUndefined(TARGET.{name}) ? min({{TARGET.{name}, {raised}}})"
            f" : {is_due} ? {raised} : {had}"
        )
        grown = f"max({{{asked}, min({{{most}, {now}}})}})"
        yield f"MY.Crabwrap{name} = isUndefined(LastHoldReasonCode) ? {asked} : {grown}"
        yield f"MY.{self.request.attribute} = Crabwrap{name}"
        is_held = f"{self._is_short(is_used_up, '')} && ({HELD_ON_EXIT}) =!= true"
        yield f"MY.Crabwrap{name}Grows = {is_held} && max({{{had}, {use}}}) < {most}"

    def _asked(self, description: Description, name: str) -> Iterator[str]:
        request = self.request
        key = next((key for key in reversed(request.keys) if description.raw(key)), request.keys[0])
        if key.startswith("MY."):  # which is about to be replaced, and macros expand late
            own = f"max({{{description.value(key)}, {self.raised}}})"
        elif '"' in (description.value(key) or ""):
            own = f"$({key})"
        else:
            own = request.in_bare_units(f'"$({key})"')
        yield f"MY.{name}Own = {own}"
        is_number = f"isInteger({name}Own) || isReal({name}Own)"
        yield f"MY.{name} = ({is_number}) ? {name}Own : ({self.default or 0})"

    def _is_short(self, is_used_up: str, prefix: str) -> str:
        """As core/shortages.py reads a hold, as far as an expression can."""
        resource = self.request.resource
        code, reason = f"{prefix}HoldReasonCode", f'replace("{SPEAKER}", {prefix}HoldReason, "")'
        any_named = "|".join(_WORDS.values())
        listed = f"{prefix}HoldReasonSubCode =?= {_SUBCODES[resource]}"
        if resource == "memory":
            listed = f"({listed} || {code} == {CGROUP_HOLD} && {prefix}HoldReasonSubCode =?= 0)"
        words = f'replaceAll("{NO_SHORTAGE}", {reason}, "", "i")'
        by_words = (
            f'regexp("{_WORDS[resource]}", {words}, "i")'
            f' || {listed} && !regexp("{any_named}", {words}, "i")'
        )
        is_all = f'!regexp("[|][|]", {reason})'  # that could have set it off
        is_number, follows = (f'regexp("{x}", {reason}, "i")' for x in fixed_limit_signs(resource))
        by_figures = (
            f'regexp("{WATCHED_BY[resource]}", {reason}, "i") && (!{is_number} || {follows})'
            f" && ({is_all} || {is_used_up})"
        )
        is_by_policy = f"member({code}, {{{', '.join(map(str, POLICY_HOLDS))}}})"
        is_quoted = f'regexp("{QUOTES_EXPRESSION}", {reason})'
        return f"(({is_by_policy} && ({is_quoted} ? {by_figures} : {by_words})) =?= true)"


def regrowths(
    policy: Policy,
    history: History,
    node: str,
    description: Description,
    matches: Matches | None,
    defaults: Mapping[str, str],
) -> list[Regrowth]:
    """By the rules that would have judged its holds. `defaults` are the pool's, by attribute."""
    found = []
    for request in (MEMORY, DISK):
        resource, default = request.resource, defaults.get(request.attribute)
        hold = Outcome(node=node, hold_code=CGROUP_HOLD, hold_subcode=_SUBCODES[resource])
        rule = policy.match(hold, resource)
        if not (rule and rule.action == "retry" and (default or description.raw(*request.keys))):
            continue
        spent = [charge.rule for charge in history.charges].count(rule.name)
        own = policy.max_retries if rule.max_retries is None else rule.max_retries
        raises = min(own - spent, policy.max_retries - history.retries)
        machines = matches.machines if matches else ()
        largest = max((getattr(m, f"{resource}_mb") for m in machines), default=float("inf"))
        most, factor = (
            min(getattr(policy.limits, resource), largest),
            rule.factor(resource),
        )
        if raises > 0 and factor > 1:
            raised = round_up(history.requests.get(resource, 0) / request.unit)
            found.append(
                Regrowth(
                    request=request,
                    factor=factor,
                    raises=raises,
                    most=most,
                    raised=raised,
                    default=default,
                )
            )
    return found


def release_of(found: Sequence[Regrowth]) -> str:
    """For `periodic_release`."""
    grows = " || ".join(f"Crabwrap{each.request.resource.title()}Grows" for each in found)
    return f"(({grows}) && (NumHolds ?: 0) < {_MOST_HOLDS}) =?= true"
