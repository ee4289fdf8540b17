"""The submit lines that raise a job's memory, disk and runtime.

Without a `Description`, as when hooks are wired by hand, the submit language itself has to
find out what the user asked for.
"""

from __future__ import annotations

from crabwrap.condor.requests import DISK, MEMORY, runtime_requests, stepped_ladders
from crabwrap.core.record import Record
from crabwrap.core.units import round_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from crabwrap.condor.requests import Request
    from crabwrap.condor.submit import Description
    from crabwrap.core.causes import Cause
    from crabwrap.core.history import History
    from crabwrap.core.ladders import Ladder
    from crabwrap.core.policy import Policy


class Raises(Record):
    policy: Policy
    history: History
    description: Description | None
    work: str
    lowerable: Mapping[Cause, tuple[float, float]] = {}  # from the least, to the file's own

    def lines(self) -> Iterator[str]:
        history, sized = self.history, bool(self.work and self.policy.sizing.enabled)
        for request in (MEMORY, DISK, *runtime_requests(self.policy)):
            resource = request.resource
            amount = history.requests.get(resource, 0)
            if resource == "runtime" and not self._may_ask_by(request.attribute, *request.keys):
                continue
            if resource in self.lowerable:
                yield from self._lower(request)
            elif sized and resource not in history.fixed:
                yield from self._least(request)
                yield from self._raise(request, self._at_least(resource))
            elif amount:
                yield from self._raise(request, str(amount), always=resource in history.fixed)
        for ladder in stepped_ladders(self.policy):
            if self._may_ask_by(ladder.attribute, f"MY.{ladder.attribute}"):
                yield from self._climb(ladder)
        if "runtime" in history.fixed:
            yield from self._any_runtime()

    def _may_ask_by(self, attribute: str, *keys: str) -> bool:
        """For time: if the job does so itself, or has met the limit of that ladder's site."""
        description = self.description
        return bool(not description or description.raw(*keys) or self._is_ladder(attribute))

    def _is_ladder(self, attribute: str) -> bool:
        return attribute == self.history.changes.ladder

    def _at_least(self, resource: Cause) -> str:
        """What the node has grown to, or what its kind starts with by the time of the submit."""
        amount = self.history.requests.get(resource, 0)
        if not (self.work and self.policy.sizing.enabled):
            return str(amount)
        return f"max({{{amount}, $(crabwrap_{resource}_{self.work}:0)}})"

    def _climb(self, ladder: Ladder) -> Iterator[str]:
        """To the lowest step that is long enough, or else the top one."""
        key, history, description = f"MY.{ladder.attribute}", self.history, self.description
        own = description.value(key) if description else None
        below, least = ladder.seconds_of(own), self._at_least("runtime")
        if "runtime" in history.fixed:
            below, least = 0, str(history.requests["runtime"])
        elif below is None and "runtime" not in history.requests:
            return  # its step is not known here, and its siblings' may be lower
        steps = []
        for name, seconds in ladder.rising:
            if seconds > (below or 0):
                steps += _when(f"{least} > {below or 0}", [f'{key} = "{name}"'])
                below = seconds
        is_sure = description or self._is_ladder(ladder.attribute)
        yield from steps if is_sure else [f"if defined {key}", *_indented(steps), "endif"]

    def _any_runtime(self) -> Iterator[str]:
        """A person's runtime counts also for a job that has asked for none."""
        keys = [request.keys[0] for request in runtime_requests(self.policy)]
        keys += [f"MY.{ladder.attribute}" for ladder in stepped_ladders(self.policy)]
        yield "crabwrap_unset = true"
        for key in keys:
            yield from (f"if defined {key}", "  crabwrap_unset = false", "endif")
        yield "if $(crabwrap_unset)"
        yield f"  allowed_job_duration = {round_up(self.history.requests['runtime'])}"
        yield "endif"

    def _lower(self, request: Request) -> Iterator[str]:
        """To its kind's size by the time of the submit, or its own request if there is none."""
        resource, name = request.resource, request.attribute
        floor, own = self.lowerable[resource]
        least = max(floor, self.history.requests.get(resource, 1))
        yield f"MY.CrabwrapOwn{name} = {round_up(own / request.unit)}"
        yield f"MY.CrabwrapLeast{name} = {round_up(least / request.unit)}"
        size = f"max({{{least}, $(crabwrap_{resource}_{self.work}:{own})}})"
        yield from self._raise(request, size, always=True)

    def _least(self, request: Request) -> Iterator[str]:
        """How far the request may come down in the queue, if its siblings' size proves needless."""
        description = self.description
        asked = description and request.amount(description.value(*request.keys))
        if description and asked and not request.is_read_by(description):
            least = max(asked, self.history.requests.get(request.resource, 0))
            yield f"MY.CrabwrapLeast{request.attribute} = {round_up(least / request.unit)}"

    def _raise(self, request: Request, least: str, always: bool = False) -> Iterator[str]:
        """Set the request itself, to a plain number, so that `-Xmx$(request_memory)m` follows."""
        description, key = self.description, request.keys[0]
        asked = description.value(*request.keys) if description else None
        if description and description.raw(request.keys[-1]):
            key = request.keys[-1]  # a +Attribute beats the command
        unit, suffix = request.unit, ""
        if request.resource != "runtime" and not key.startswith("MY."):
            # Keep the user's style: some schedds refuse a bare number.
            if asked and request.amount(asked) and asked[-1].isalpha():
                unit, suffix = 1, "MB" if asked[-1] in "bB" else "M"
            elif not asked and (description or request is DISK):
                unit, suffix = 1, "MB"
        wanted = f"crabwrap_{request.attribute}"
        yield f"{wanted} = ceiling({least} / {float(unit)})"
        number, own = f"{key} = $INT({wanted}){suffix}", f"$({key})"
        bare = f"ceiling($INT({wanted}) * {unit / request.unit})"
        constant = request.amount(asked) if asked else 0
        # The job's own next sizes would undo the raise: HTCondor sets them even if they are lower.
        cleared = [f"retry_{request.keys[0]}{end} =" for end in ("", "_max", "_increase")]
        cleared = [line for line in cleared if not description or description.raw(line[:-2])]
        cleared *= request.resource != "runtime"
        if always:
            steps = [number, *cleared]
        elif description and constant is not None:
            steps = _when(f"$({wanted}) > {constant / unit}", [number, *cleared])
        elif description:
            # An expression, or a macro that differs from job to job and may have a unit.
            asked = asked or ""
            if "$" in asked and '"' not in asked and request.resource != "runtime":
                own = request.in_bare_units(f'"{own}"')
            steps = _when(f"$({wanted}) > 0", [f"{key} = max({{{bare}, {own}}})", *cleared])
        else:
            steps = _raise_unseen(request, wanted, unit, number, f"{key} = max({{{bare}, {own}}})")
            steps = _when(f"$({wanted}) > 0", [*steps, *cleared]) if cleared else steps
        if request.resource == "runtime" and not (
            description or self._is_ladder(request.attribute)
        ):
            steps = [f"if defined {key}", *_indented(steps), "endif"]
        yield from steps


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _when(condition: str, then: Sequence[str], otherwise: Sequence[str] = ()) -> list[str]:
    return [
        f"crabwrap_test = {condition} ? 1 : 0",
        "if $INT(crabwrap_test)",
        *_indented(then),
        *(["else", *_indented(otherwise)] if otherwise else []),
        "endif",
    ]


def _raise_unseen(
    request: Request, wanted: str, unit: float, number: str, expression: str
) -> list[str]:
    """Only what looks like a number at both ends is quoted: a stray quote would end the submit."""
    key = request.keys[0]
    ends = f'"$SUBSTR({key},0,1) $SUBSTR({key},-1)"'
    own = f"({request.in_bare_units(chr(34) + f'$({key})' + chr(34))} ?: 0)"
    compared = _when(f"$({wanted}) * {unit / request.unit} > {own}", [number])
    seen = _when(f'regexp("^[0-9] [0-9kmgtb]$", {ends}, "i")', compared, [expression])
    return _when(f'size("$SUBSTR({key},0,1)") > 0', seen, [number])
