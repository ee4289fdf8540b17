"""A job's ad, from the queue or the history, read as if it were the job's events.

This imports classad2, which is slow to start. A hook comes here only when the event log is gone.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import classad2

from crabwrap.condor.job import Job
from crabwrap.condor.notes import read_notes
from crabwrap.condor.requests import runtime_requests, stepped_ladders
from crabwrap.core.causes import OUTPUT_HOLD
from crabwrap.core.holds import is_on_exit
from crabwrap.core.policy import Policy

if TYPE_CHECKING:
    from crabwrap.condor.job import JobStatus

_HELD = 5
_STATUSES: dict[int | None, JobStatus] = {1: "idle", 3: "removed", 4: "ended", _HELD: "held"}
_SITE_FORMS = ("MachineAttr{}0", "MATCH_EXP_JOB_{}", "MATCH_EXP_JOB{}", "MATCH_{}")


class Ad:
    """Evaluates attributes. One that is missing, or of another type, is None."""

    def __init__(self, classad: Any) -> None:
        self.classad = classad

    @classmethod
    def from_json(cls, values: object) -> Ad:
        """classad2's own JSON parser misreads a file that jq or Python has written again."""
        ad = classad2.ClassAd()
        for name, value in values.items() if isinstance(values, dict) else ():
            try:
                if isinstance(value, str):
                    text = value.replace("\0", "\ufffd").encode(errors="replace").decode()
                    ad[name] = classad2.ExprTree(text[6:-2]) if text.startswith("/Expr(") else text
                elif isinstance(value, (int, float)) and abs(value) < 2**63:
                    ad[name] = value
            except (classad2.ClassAdException, ValueError):
                pass  # as good as undefined
        return cls(ad)

    def value(self, name: str) -> object:
        try:
            return self.classad.eval(name) if name in self.classad else None
        except (classad2.ClassAdException, ValueError):
            return None

    def text(self, name: str) -> str | None:
        value = self.value(name)
        return value if isinstance(value, str) else None

    def whole(self, name: str) -> int | None:
        value = self.value(name)
        if type(value) is float and value.is_integer():
            return int(value)  # as a spreadsheet or pandas writes it
        return value if type(value) is int else None

    def amount(self, name: str) -> float | None:
        value = self.value(name)
        if (type(value) is int or type(value) is float) and 0 <= value < 1e15:
            return int(value) if value == int(value) else value
        return None


def job_in(ad: Ad, policy: Policy, other_sites: Sequence[str] = ()) -> Job:
    names = (policy.pool.site_attribute, *other_sites)
    sites = (ad.text(form.format(name)) for name in names for form in _SITE_FORMS)
    site = next((site for site in sites if site and site != "Unknown"), None)
    runtimes = ((ad.amount(way.attribute) or 0) * way.unit for way in runtime_requests(policy))
    steps = (ladder.seconds_of(ad.text(ladder.attribute)) for ladder in stepped_ladders(policy))
    wall = ad.amount("LastRemoteWallClockTime")
    job = Job(
        cluster=ad.whole("ClusterId") or 0,
        proc=ad.whole("ProcId") or 0,
        status=_STATUSES.get(ad.whole("JobStatus"), "running"),
        node=ad.text("DAGNodeName"),
        notes=read_notes(ad.text("SubmitEventUserNotes") or ""),
        submitted=ad.amount("QDate"),
        started=ad.amount("JobCurrentStartDate"),
        time=ad.amount("CompletionDate") or ad.amount("EnteredCurrentStatus"),
        ran_s=ad.amount("RemoteWallClockTime") if wall is None else wall,
        runtime_s=min(filter(None, runtimes), default=None) or next(filter(None, steps), None),
        host=(ad.text("LastRemoteHost") or "").rpartition("@")[2] or None,
        slot={names[0].lower(): site} if site else {},
        usage={name.lower(): _usage(ad, name) for name in ("Memory", "Disk", "Cpus")},
    )
    if job.status == "ended":
        job.cpu_s = (ad.amount("RemoteUserCpu") or 0) + (ad.amount("RemoteSysCpu") or 0)
    if job.status == "removed":
        job.remove_reason = ad.text("RemoveReason") or ""
    # Only the hold that ended the job counts, and not one from which it was released.
    if job.status == "held" or (job.status == "removed" and ad.whole("LastJobStatus") == _HELD):
        prefix = "" if "HoldReasonCode" in ad.classad else "Last"
        job.hold_code = ad.whole(f"{prefix}HoldReasonCode")
        job.hold_subcode = ad.whole(f"{prefix}HoldReasonSubCode")
        job.hold_reason = ad.text(f"{prefix}HoldReason")
    # After any other hold or a removal, the exit can be an earlier run's, or HTCondor's own kill.
    if job.status == "ended" or job.hold_code == OUTPUT_HOLD or _is_held_on_exit(ad, job):
        if ad.value("ExitBySignal") is True:
            job.signal = ad.whole("ExitSignal")
        else:
            job.exit_code = ad.whole("ExitCode")
        if job.exit_code is None and job.signal is None and ad.value("IsNoopJob") is True:
            job.exit_code = 0  # as its events have it
    earlier = (ad.amount("RemoteWallClockTime") or 0) - (job.ran_s or 0)
    if earlier > 0 and (ad.whole("NumJobStarts") or 0) > 1:
        stop: dict[str, object] = {"checkpointed": "SuccessCheckpointExitCode" in ad.classad}
        if job.status == "ended":  # so it was released from its last hold
            stop["code"], stop["reason"] = ad.whole("LastHoldReasonCode"), ad.text("LastHoldReason")
            stop["subcode"] = ad.whole("LastHoldReasonSubCode")
        job.reruns = [{"host": None, "slot": {}, "wall_s": earlier, "failed": False, "stop": stop}]
    return job


def _is_held_on_exit(ad: Ad, job: Job) -> bool:
    reason = job.hold_reason
    return bool(reason and (is_on_exit(reason) or reason == ad.text("OnExitHoldReason")))


def _usage(ad: Ad, name: str) -> list[float | None]:
    """A request that is an expression would now see the final use, so take what the slot had."""
    is_expression = isinstance(ad.classad.get(f"Request{name}"), classad2.ExprTree)
    provisioned = ad.amount(f"{name}Provisioned") if is_expression else None
    request = provisioned or ad.amount(f"Request{name}")
    return [ad.amount(f"{name}Usage"), request, request]
