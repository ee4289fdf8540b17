"""The lines that PRE adds before `queue`. They extend what the user wrote, and replace nothing.

Without a `Description`, as when hooks are wired by hand, the submit language itself has to
find out what the user asked for.
"""

from __future__ import annotations

from crabwrap.condor.classads import is_among, is_at, quoted
from crabwrap.condor.notes import first_of, write_notes
from crabwrap.condor.requests import DISK, MEMORY, runtime_requests, runtimes_note, stepped_ladders
from crabwrap.core.causes import (
    FROM_HOLD,
    NO_MACHINE,
    NO_MACHINE_S,
    OUT_OF_PATIENCE,
    SET_ASIDE,
    WITH_USE,
)
from crabwrap.core.placement import Avoid
from crabwrap.core.record import Record
from crabwrap.core.units import round_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from crabwrap.condor.regrowth import Regrowth
    from crabwrap.condor.requests import Request
    from crabwrap.condor.submit import Description
    from crabwrap.core.causes import Cause
    from crabwrap.core.history import History
    from crabwrap.core.ladders import Ladder
    from crabwrap.core.policy import Policy

_AUTO_GRACE_S = 3600
_OWN_REMOVAL = (  # as HTCondor would have said it
    """strcat("The job attribute PeriodicRemove expression '", unparse(PeriodicRemove),"""
    """ "' evaluated to TRUE")"""
)
# on_exit_hold has the code of periodic_hold, and can give any reason.
HELD_ON_EXIT = (
    'OnExitHold =?= true && !regexp("PeriodicHold", HoldReason) && (HoldReason =?= OnExitHoldReason'
    " || ToE.HowCode =?= 0 && ToE.When >= JobCurrentStartDate && HoldReason =!= PeriodicHoldReason)"
)


class Additions(Record):
    """All that shapes one attempt's submit lines."""

    policy: Policy
    history: History
    description: Description | None = None
    token: str
    dag_id: str
    work: str = ""
    learned_include: str  # a path, as submit text
    avoid: Avoid = Avoid()
    site_list: Sequence[str] | None = None
    schedd_releases: bool = False
    is_scout: bool = False
    is_trial: bool = False
    is_unproven: bool = False  # we raised its request, and nobody knows if any machine has that
    regrowths: Sequence[Regrowth] = ()  # for a job that checkpoints itself
    spare_log: str | None = None  # where its stderr may go, once a failure has left no log

    def lines(self) -> list[str]:
        return [
            f"MY.CrabwrapAttempt = {quoted(self.token)}",
            f"MY.CrabwrapDag = {quoted(self.dag_id)}",
            "MY.CrabwrapBarred = false",
            f"include ifexist : {self.learned_include}",
            *(["MY.CrabwrapTrial = 0"] if self.is_trial else []),
            *self._requests(),
            *self._regrowth(),
            *self._placement(),
            *self._removal(),
            *self._logs(),
            *self._evidence(),
        ]

    def _extend(self, key: str, attribute: str, default: str, template: str) -> Iterator[str]:
        """`{}` in the template stands for the user's own expression."""
        description = self.description
        if description and description.raw(f"MY.{attribute}"):
            key = f"MY.{attribute}"
        if description and description.raw(key) and not description.value(key):
            yield f"{key} = {default}"  # a macro that expands to nothing
        yield f"{key} = {template.replace('{}', f'($({key}:{default}))', 1)}"

    def _requests(self) -> Iterator[str]:
        history = self.history
        sized = bool(self.work and self.policy.sizing.enabled)
        if self.work:
            yield f"MY.CrabwrapWork = {quoted(self.work)}"
        if history.fixed or self.regrowths:  # no hook may change its requests in the queue
            yield "MY.CrabwrapFixed = true"
        for request in (MEMORY, DISK, *runtime_requests(self.policy)):
            resource = request.resource
            amount = history.requests.get(resource, 0)
            if resource == "runtime" and not self._may_ask_by(request.attribute, *request.keys):
                continue
            if sized and resource not in history.fixed:
                yield from self._least(request)
                yield from self._raise(request, self._at_least(resource))
            elif amount:
                yield from self._raise(request, str(amount), always=resource in history.fixed)
        for ladder in stepped_ladders(self.policy):
            if self._may_ask_by(ladder.attribute, f"MY.{ladder.attribute}"):
                yield from self._climb(ladder)
        if "runtime" in history.fixed:
            yield from self._any_runtime()
        if history.cpus:
            yield f"request_cpus = {history.cpus}"
        if history.priority is not None:
            yield f"priority = {history.priority}"
        elif self.is_scout:
            yield "priority = ($(priority:0)) + 1"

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

    def _regrowth(self) -> Iterator[str]:
        if self.regrowths and self.description:
            from crabwrap.condor.regrowth import release_of

            for each in self.regrowths:
                yield from each.lines(self.description)
            release = f"{{}} || {release_of(self.regrowths)}"
            yield from self._extend("periodic_release", "PeriodicRelease", "false", release)

    def _logs(self) -> Iterator[str]:
        description = self.description
        if not (self.spare_log and description):
            return
        if description.value("error", "stderr") in (None, "/dev/null"):
            yield f"error = {self.spare_log}"
        # Where only a success returns its outputs, 23 sends no log unless this names a file.
        output = description.value("output", "stdout")
        stream = "output" if output and output == description.value("error", "stderr") else "error"
        is_sent = description.is_on(f"transfer_{stream}") is not False
        is_sent = is_sent and not description.is_on(f"stream_{stream}")
        if (
            description.returns_only_successes
            and is_sent
            and not description.raw("MY.FailureFiles")
        ):
            yield f'MY.FailureFiles = "_condor_std{stream[:3]}"'

    def _least(self, request: Request) -> Iterator[str]:
        """How far the request may come down in the queue, if its siblings' size proves needless."""
        description = self.description
        asked = description and request.amount(description.value(*request.keys))
        # A job that has been told its request, as in -Xmx$(request_memory)m, has to keep it.
        if description and asked and f"({request.keys[0]}".lower() not in description.head.lower():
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

    def _placement(self) -> Iterator[str]:
        pool, history = self.policy.pool, self.history
        site = pool.site_attribute
        clauses = ["MY.CrabwrapBarred =!= true"]
        if history.deny_sites:
            clauses.append(f"!{is_among(site, history.deny_sites)}")
        if history.allow_sites:
            clauses.append(is_among(site, history.allow_sites))
        if self.avoid:
            step = self.avoid.step_s(pool.patience)
            lapse = f"($(SUBMIT_TIME) + {round_up(pool.patience) + step - 1}) / {step} * {step}"
            yield f"crabwrap_lapse = {lapse}"
            yield "MY.CrabwrapAvoidUntil = $INT(crabwrap_lapse)"
            yield f"MY.CrabwrapAvoid = {_is_avoided(self.avoid, site)}"
            clauses.append("(!MY.CrabwrapAvoid || time() > MY.CrabwrapAvoidUntil)")
        yield from self._extend(
            "requirements", "Requirements", "true", " && ".join(["{}", *clauses])
        )
        if self.site_list is not None:
            yield f"MY.{pool.site_list_attribute} = {quoted(','.join(self.site_list))}"

    def _removal(self) -> Iterator[str]:
        """A held job never reaches POST, so it is removed, with its facts in the reason."""
        grace: float | str = self.policy.pool.hold_grace
        if grace == "auto":
            releases = 'member(unparse(PeriodicRelease), {"", "false"}) =?= false'
            grace = _AUTO_GRACE_S if self.schedd_releases else f"({releases} ? {_AUTO_GRACE_S} : 0)"
        yield (
            "MY.CrabwrapRemove = JobStatus =?= 5 && !member(HoldReasonCode ?: 0, {1, 15, 16})"
            " && isUndefined(SuccessCheckpointExitCode)"
            f" && time() - EnteredCurrentStatus >= {grace}"
        )
        facts = {
            "code": "ExitBySignal ? -ExitSignal : ExitCode",
            "exited": HELD_ON_EXIT,
            "memory": "MemoryUsage",
            "disk": "DiskUsage",
            "slot": "LastRemoteHost",
            "site": f"MachineAttr{self.policy.pool.site_attribute}0",
        }
        told = ", ".join(f'"; {name}=", string(({value}) ?: "")' for name, value in facts.items())
        yield f"MY.CrabwrapFacts = strcat({told})"
        reason = f'MY.CrabwrapRemove =?= true ? strcat("{FROM_HOLD}", MY.CrabwrapFacts)'
        # DAGMan's log has no use of a job that is removed while it runs.
        reason += f' : strcat({{}} ?: {_OWN_REMOVAL}, "{WITH_USE}", MY.CrabwrapFacts)'
        remove = "MY.CrabwrapRemove =?= true || {}"
        for why, condition in self._reasons_to_leave_idle():
            idle = f"(JobStatus =?= 1 && NumJobStarts =?= 0 && {condition})"
            reason, remove = f'{idle} ? "{why}" : {reason}', f"{idle} || {remove}"
        yield from self._extend("periodic_remove", "PeriodicRemove", "false", remove)
        yield from self._extend(
            "MY.PeriodicRemoveReason", "PeriodicRemoveReason", "undefined", reason
        )
        # success_exit_code alone would rerun a failed job in the queue, behind our back.
        yield from ("if defined max_retries", "elif defined retry_until")
        yield from ("elif defined success_exit_code", "  max_retries = 0", "endif")

    def _reasons_to_leave_idle(self) -> Iterator[tuple[str, str]]:
        if self.policy.breaker.enabled:
            yield SET_ASIDE, "MY.CrabwrapAside =?= true"
        if self.site_list is not None and self.avoid.sites:
            # A list of sites cannot lapse in the queue, so the job comes back for a whole one.
            yield OUT_OF_PATIENCE, "time() > MY.CrabwrapAvoidUntil"
        if self.is_unproven:
            yield NO_MACHINE, f"time() > QDate + {NO_MACHINE_S}"

    def _evidence(self) -> Iterator[str]:
        site = self.policy.pool.site_attribute
        yield f"ulog_execute_attrs = $(ulog_execute_attrs:) Machine {site}"
        yield f"job_machine_attrs = $(job_machine_attrs:) {site}"
        notes: Mapping[str, str] = {
            "token": self.token,
            "work": self.work,
            "memory": MEMORY.as_macro(),
            "disk": DISK.as_macro(),
            "cpus": "$(request_cpus:)",
            "runtimes": runtimes_note(self.policy),
            "initialdir": first_of("initialdir", "initial_dir", "iwd", token=self.token),
            "output": first_of("output", "stdout", token=self.token),
            "error": first_of("error", "stderr", token=self.token),
            "report": self.policy.report.path or "",
        }
        yield f"submit_event_user_notes = $(submit_event_user_notes:) {write_notes(notes)}"


def _is_avoided(avoid: Avoid, site_attribute: str) -> str:
    named = is_at(avoid.hosts, avoid.sites, site_attribute)
    if not avoid.endings:
        return named
    pattern = quoted(f"^[^.]*[{avoid.endings}][^.0-9]*(?![^.])")
    return f'regexp({pattern}, TARGET.Machine ?: "") || {named}'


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
