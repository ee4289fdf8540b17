"""A job's ad, from the queue or the history, read as if it were the job's events."""

from __future__ import annotations

from crabwrap.condor.events import Job, read_notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_STATUSES = {1: "idle", 3: "removed", 4: "ended", 5: "held"}


def job_in(ad: Mapping[str, Any], site_attribute: str) -> Job:
    values = {name.lower(): value for name, value in ad.items()}

    def number(*names: str) -> Any:
        """An attribute can be an expression, which is of no use here."""
        return next((values[n] for n in names if type(values.get(n)) in (int, float)), None)

    def text(*names: str) -> str | None:
        return next((values[n] for n in names if isinstance(values.get(n), str)), None)

    site = text(f"machineattr{site_attribute.lower()}0")
    resident = number("residentsetsize")
    job = Job(
        cluster=number("clusterid") or 0,
        proc=number("procid") or 0,
        status=_STATUSES.get(number("jobstatus"), "running"),
        node=text("dagnodename"),
        notes=read_notes(text("submiteventusernotes") or ""),
        submitted=number("qdate"),
        started=number("jobcurrentstartdate"),
        time=number("enteredcurrentstatus"),
        host=(text("lastremotehost") or "").rpartition("@")[2] or None,
        slot={site_attribute.lower(): site} if site else {},
        usage={
            "memory": [
                resident and resident / 1024,
                *[number("requestmemory", "memoryprovisioned")] * 2,
            ],
            "disk": [number("diskusage"), *[number("requestdisk", "diskprovisioned")] * 2],
            "cpus": [None, *[number("requestcpus")] * 2],
        },
    )
    job.stopped = job.time
    if job.status == "ended" and values.get("exitbysignal") is True:
        job.signal = number("exitsignal")
    elif job.status == "ended":
        job.exit_code = number("exitcode")
    elif job.status == "removed":
        job.remove_reason = text("removereason") or ""
        if number("lastjobstatus") == 5:
            job.hold_code = number("holdreasoncode", "lastholdreasoncode") or 0
            job.hold_subcode = number("holdreasonsubcode", "lastholdreasonsubcode")
            job.hold_reason = text("holdreason", "lastholdreason")
    return job
