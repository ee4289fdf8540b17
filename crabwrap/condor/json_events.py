"""Words an event of a JSON log as a text log would, so that the hooks need only one reader.

Only what `Job` reads is worded. Tests hold this against htcondor2, which is too slow to start.
"""

from __future__ import annotations

import json

from crabwrap.condor import job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_REASONS = ("HoldReason", "Reason", "Message")


def as_text(data: bytes) -> bytes:
    """`data` lacks its closing brace. It gives nothing if it is no event."""
    try:
        event = json.loads(data + b"}", strict=False)
        job_id = "{Cluster:03}.{Proc:03}.000".format_map(event)
        first = f"{event['EventTypeNumber']:03} ({job_id}) {event['EventTime']} {_title(event)}"
        lines = [" ".join(str(line).split("\n")) for line in _lines(event)]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return b""
    return "\n\t".join([first, *lines]).encode(errors="replace")


def _title(event: dict[str, Any]) -> str:
    if "ReasonCode" in event:
        return (
            f"Job was evicted. Code {event['ReasonCode']} Subcode {event.get('ReasonSubCode', 0)}"
        )
    return f"On host: {event.get('ExecuteHost', '')}"


def _lines(event: dict[str, Any]) -> Iterator[object]:
    kind = event["EventTypeNumber"]
    if node := event.get("StructuredNotes", event).get("DAGNodeName"):
        yield f"DAG Node: {node}"
    yield from (event[name] for name in ("LogNotes", "UserNotes", *_REASONS) if event.get(name))
    if kind == job.HELD:
        yield f"Code {event.get('HoldReasonCode', 0)} Subcode {event.get('HoldReasonSubCode', 0)}"
    if "SlotName" in event:
        yield f"SlotName: {event['SlotName']}"
    yield from (f"{name} = {value}" for name, value in event.get("ExecuteProps", {}).items())
    if kind == job.IMAGE_SIZE and "MemoryUsage" in event:
        yield f"{event['MemoryUsage']}  -  MemoryUsage of job (MB)"
    if event.get("Checkpointed"):
        yield "(1) Job was checkpointed."
    if kind in (job.TERMINATED, job.POST_ENDED) or event.get("TerminatedAndRequeued"):
        if event.get("TerminatedNormally"):
            yield f"(1) Normal termination (return value {event['ReturnValue']})"
        else:
            yield f"(0) Abnormal termination (signal {event['TerminatedBySignal']})"
    if "RequestCpus" in event:
        yield "Partitionable Resources :"
    for name in ("Cpus", "Disk", "Memory"):
        figures = (event.get(key, "") for key in (f"{name}Usage", f"Request{name}", name))
        if f"Request{name}" in event:
            yield f"{name} : {' '.join(map(str, figures))}"
