"""Outcomes from the job ads that `condor_history -json` or `-long` prints, which classad2 reads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import classad2

from crabwrap.analysis.sources.entry import Entry, Reading
from crabwrap.analysis.sources.jobs import (
    PEOPLES_HOLDS,
    speaks_for_node,
    with_resubmits,
)
from crabwrap.analysis.sources.json_text import objects
from crabwrap.condor.additions import runtime_requests
from crabwrap.core.outcome import Outcome

_REMOVED, _COMPLETED, _HELD = 3, 4, 5
_ATTRIBUTE = re.compile(r"([A-Za-z_][\w.]*)\s*=")
_LONGEST_AD = 100_000  # lines


@dataclass(frozen=True)
class _Job:
    dag: str
    dagman: float | None
    submission: tuple[float, int, int]  # when, the cluster, and the proc unless it is a node's
    outcome: Outcome


def read_json(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    ads = ((number, _from_json(values)) for number, values in objects(lines, reading))
    return _entries(ads, reading)


def read_long(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    return _entries(_long_ads(lines, reading), reading)


def _from_json(values: object) -> Any:
    """Not classad2's JSON parser, which misreads a file that jq or Python has written again."""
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
    return ad


def _from_long(lines: list[str]) -> Any:
    text = "\n".join([*lines, ""]).replace("\0", "\ufffd")
    try:
        return classad2.parseOne(text, classad2.ParserType.Old)
    except (classad2.ClassAdException, ValueError):
        return classad2.ClassAd()


def _long_ads(lines: Iterator[str], reading: Reading) -> Iterator[tuple[int, Any]]:
    numbers: dict[str, int] = {}
    texts: list[str] = []
    for number, line in enumerate(chain(lines, [""]), 1):
        line = line.strip().lstrip("\ufeff")
        # A history file itself has *** between its ads, and condor_q a -- banner.
        if line and not line.startswith(("***", "--", "#")):
            named = _ATTRIBUTE.match(line)
            if not named or len(texts) > _LONGEST_AD:
                raise reading.error(number, "expected Name = value. Mend the line, or remove it.")
            if named[1].lower() == "clusterid" and "clusterid" in numbers:
                raise reading.error(number, "two jobs run together. Put a blank line between ads.")
            numbers.setdefault(named[1].lower(), number)
            texts.append(line)
        elif texts:
            ad = _from_long(texts)
            if len(ad) < len(numbers):  # classad2 stops, in silence, at a bad value
                bad = next(number for name, number in numbers.items() if name not in ad)
                raise reading.error(bad, "the value is no ClassAd expression. Mend or remove it.")
            yield min(numbers.values()), ad
            numbers, texts = {}, []


def _entries(ads: Iterable[tuple[int, Any]], reading: Reading) -> Iterator[Entry]:
    jobs = []
    for number, ad in ads:
        for needed in ("ClusterId", "ProcId", "JobStatus"):
            if _whole(ad, needed) is None:
                raise reading.error(
                    number,
                    f"this ad has no number as {needed}. Give whole ads, without -attributes.",
                )
        job = _job(ad, reading)
        if job:
            jobs.append(job)
    # condor_history prints the newest first.
    jobs.sort(key=lambda job: (job.dag, job.submission, job.outcome.time or 0))
    several = len({job.dag for job in jobs}) > 1
    nodes = (list(group) for _, group in groupby(jobs, lambda job: (job.dag, job.submission)))
    return with_resubmits(
        (own[0].dag if several else "", own[0].dagman, speaks_for_node([j.outcome for j in own]))
        for own in nodes
    )


def _job(ad: Any, reading: Reading) -> _Job | None:
    status = _whole(ad, "JobStatus")
    held = _hold(ad, status)
    is_dagman = (_text(ad, "Cmd") or "").endswith("condor_dagman")
    if is_dagman or not (held or status in (_REMOVED, _COMPLETED)):
        return None
    cluster, proc, node = ad.eval("ClusterId"), ad.eval("ProcId"), _text(ad, "DAGNodeName")
    # After a hold or a removal, the exit can be an earlier run's, or HTCondor's own kill.
    ran_out = status == _COMPLETED or held.get("hold_code") == 12
    signalled = _value(ad, "ExitBySignal") is True
    sites = (
        _text(ad, form.format(name))
        for name in reading.site_attributes
        for form in ("MachineAttr{}0", "MATCH_EXP_JOB_{}", "MATCH_EXP_JOB{}", "MATCH_{}")
    )
    runtimes = (
        (_amount(ad, way.attribute) or 0) * way.unit for way in runtime_requests(reading.policy)
    )
    wall = _amount(ad, "LastRemoteWallClockTime")
    outcome = Outcome(
        node=node or f"{cluster}.{proc}",
        job_id=f"{cluster}.{proc}",
        time=_amount(ad, "CompletionDate") or _amount(ad, "EnteredCurrentStatus"),
        exit_code=_whole(ad, "ExitCode") if ran_out and not signalled else None,
        signal=_whole(ad, "ExitSignal") if ran_out and signalled else None,
        **held,
        remove_reason=(_text(ad, "RemoveReason") or "") if status == _REMOVED else None,
        host=(_text(ad, "LastRemoteHost") or "").rpartition("@")[2] or None,
        site=next((site for site in sites if site and site != "Unknown"), None),
        cpus=_amount(ad, "RequestCpus"),
        memory_mb=_request(ad, "Memory"),
        disk_mb=_in_megabytes(_request(ad, "Disk")),
        runtime_s=min(filter(None, runtimes), default=None),
        memory_used_mb=_amount(ad, "MemoryUsage"),
        disk_used_mb=_in_megabytes(_amount(ad, "DiskUsage")),
        wall_s=_amount(ad, "RemoteWallClockTime") if wall is None else wall,
    )
    dagman = _whole(ad, "DAGManJobId")
    dag = (_text(ad, "DAGManNodesLog") or "").replace("/./", "/").removesuffix(".nodes.log")
    submission = (_amount(ad, "QDate") or 0, cluster, -1 if node else proc)
    return _Job(dag or (f"DAGMan {dagman}" if dagman else ""), dagman, submission, outcome)


def _hold(ad: Any, status: int | None) -> dict[str, Any]:
    """The hold that ended the job. An earlier one, from which it was released, does not count."""
    if status != _HELD and (status != _REMOVED or _whole(ad, "LastJobStatus") != _HELD):
        return {}
    prefix = "" if "HoldReasonCode" in ad else "Last"
    code = _whole(ad, f"{prefix}HoldReasonCode")
    if code is None or code in PEOPLES_HOLDS:
        return {}
    return {
        "hold_code": code,
        "hold_subcode": _whole(ad, f"{prefix}HoldReasonSubCode"),
        "hold_reason": _text(ad, f"{prefix}HoldReason"),
    }


def _request(ad: Any, resource: str) -> float | None:
    """An expression would now see the job's final use, so take what the slot had."""
    is_expression = isinstance(ad.get(f"Request{resource}"), classad2.ExprTree)
    provisioned = _amount(ad, f"{resource}Provisioned") if is_expression else None
    return provisioned or _amount(ad, f"Request{resource}")


def _in_megabytes(kilobytes: float | None) -> float | None:
    return None if kilobytes is None else round(kilobytes / 1024, 3)


def _value(ad: Any, name: str) -> object:
    try:
        return ad.eval(name) if name in ad else None
    except (classad2.ClassAdException, ValueError):
        return None


def _text(ad: Any, name: str) -> str | None:
    value = _value(ad, name)
    return value if isinstance(value, str) else None


def _whole(ad: Any, name: str) -> int | None:
    value = _value(ad, name)
    return value if type(value) is int else None


def _amount(ad: Any, name: str) -> float | None:
    value = _value(ad, name)
    if (type(value) is int or type(value) is float) and 0 <= value < 1e15:
        return int(value) if value == int(value) else value
    return None
