"""The lines that PRE adds before `queue`. They extend what the user wrote, and replace nothing."""

from __future__ import annotations

from crabwrap.condor.classads import is_among, is_at, quoted
from crabwrap.condor.notes import first_of, write_notes
from crabwrap.condor.raises import Raises
from crabwrap.condor.requests import DISK, MEMORY, runtimes_note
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
    from crabwrap.condor.submit import Description
    from crabwrap.core.causes import Cause
    from crabwrap.core.history import History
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
    input_mb: float | None = None
    lowerable: Mapping[Cause, tuple[float, float]] = {}  # from the least, to the file's own
    is_scout: bool = False
    is_trial: bool = False
    is_unproven: bool = False  # we raised its request, and nobody knows if any machine has that
    regrowths: Sequence[Regrowth] = ()  # for a job that checkpoints itself
    spare_log: str | None = None  # where its stderr may go, once a failure has left no log
    item_note: str | None = None  # for a node of several jobs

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
        if self.work:
            yield f"MY.CrabwrapWork = {quoted(self.work)}"
        if history.fixed or self.regrowths:  # no hook may change its requests in the queue
            yield "MY.CrabwrapFixed = true"
        if self.input_mb:
            yield f"crabwrap_input = {self.input_mb}"
            yield "MY.CrabwrapInput = $(crabwrap_input)"
        yield from Raises(
            policy=self.policy,
            history=history,
            description=self.description,
            work=self.work,
            lowerable=self.lowerable,
        ).lines()
        if history.cpus:
            yield f"request_cpus = {history.cpus}"
        if history.priority is not None:
            yield f"priority = {history.priority}"
        elif self.is_scout:
            yield "priority = ($(priority:0)) + 1"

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
        facts.update({f"{r}_asked": f"Request{r.title()}" for r in self.lowerable})
        told = ", ".join(f'"; {name}=", string(({value}) ?: "")' for name, value in facts.items())
        yield f"MY.CrabwrapFacts = strcat({told})"
        reason = f'MY.CrabwrapRemove =?= true ? strcat("{FROM_HOLD}", MY.CrabwrapFacts)'
        # DAGMan's log has no use of a job that is removed while it runs.
        reason += f' : strcat({{}} ?: {_OWN_REMOVAL}, "{WITH_USE}", MY.CrabwrapFacts)'
        remove = "MY.CrabwrapRemove =?= true || {}"
        for why, condition in self._reasons_to_leave_idle():
            idle = f"(JobStatus =?= 1 && NumJobStarts =?= 0 && {condition})"
            reason, remove = f'{idle} ? "{why}" : {reason}', f"{idle} || {remove}"
        if self.lowerable:
            from crabwrap.condor.lowered import ways_back

            for name, why, condition in ways_back(list(self.lowerable), self.history):
                yield f"MY.{name} = {condition}"
                told = f'strcat("{why}{WITH_USE}", MY.CrabwrapFacts)'
                reason = f"MY.{name} =?= true ? {told} : {reason}"
                remove = f"MY.{name} =?= true || {remove}"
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
            **({"item": self.item_note} if self.item_note else {}),
        }
        yield f"submit_event_user_notes = $(submit_event_user_notes:) {write_notes(notes)}"


def _is_avoided(avoid: Avoid, site_attribute: str) -> str:
    named = is_at(avoid.hosts, avoid.sites, site_attribute)
    if not avoid.endings:
        return named
    pattern = quoted(f"^[^.]*[{avoid.endings}][^.0-9]*(?![^.])")
    return f'regexp({pattern}, TARGET.Machine ?: "") || {named}'
