"""The `torch-hang` handler: names the ranks that hung, from PyTorch's Flight Recorder dumps."""

from __future__ import annotations

import os

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import some
from crabwrap.diagnose.hang.blame import blame, describe, summarize
from crabwrap.diagnose.hang.finding import Search
from crabwrap.diagnose.hang.hosts import hosts_in_file, hosts_in_logs
from crabwrap.diagnose.hang.reading import read_trace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from crabwrap.core.outcome import Outcome
    from crabwrap.diagnose.evidence import Evidence

# A wrong call is the program's fault, and would be the same on any host.
_POINTS_AT_HOST = ("stuck", "stalled", "no-dump")


def diagnose(outcome: Outcome, evidence: Evidence) -> Mapping[str, Any]:
    search = Search([evidence.directory], evidence.since)
    explicit = evidence.dumps and os.path.join(evidence.directory, evidence.dumps)
    dumps = search.first(explicit, evidence.logs)
    if not dumps:
        return {"summary": f"No Flight Recorder dumps: {search.notes[0]}."} if explicit else {}
    try:
        report = examine(dumps, search, evidence.logs)
    except CrabwrapError as error:
        return {"summary": str(error).partition("\n")[0]}
    kept = ("summary", "collective", "suspects", "guilty_hosts")
    return {"ranks": report["ranks"], **{key: report[key] for key in kept if report[key]}}


def examine(
    dumps: Mapping[int, str], search: Search, logs: Sequence[str], size: int | None = None
) -> dict[str, Any]:
    """What `crabwrap hang --json` prints."""
    traces, warnings = {}, []
    for rank, path in dumps.items():
        try:
            traces[rank] = read_trace(path)
        except CrabwrapError as error:
            warnings.append(str(error))
    if not traces:
        raise CrabwrapError("\n".join(warnings[:5]))

    folders = sorted({os.path.dirname(path) for path in dumps.values()})
    hosts: dict[int, str] = {}
    for path in (os.path.join(folder, "hosts.json") for folder in folders):
        if os.path.isfile(path) and search.allows(path) and os.path.getmtime(path) >= search.since:
            try:
                hosts.update(hosts_in_file(path))
            except CrabwrapError as error:
                warnings.append(str(error))

    found = blame(traces, dumps.keys() - traces.keys(), max(hosts, default=0) + 1, size)
    if size is not None and found.size > size:
        raise CrabwrapError(f"the job has at least {found.size} ranks, not {size}.")
    if found.guilty.keys() - hosts.keys():
        hosts = {**hosts_in_logs(logs, found.size), **hosts}
    guilty = [
        {"rank": rank, "kind": charge.kind, "reason": charge.reason, "host": hosts.get(rank)}
        for rank, charge in found.guilty.items()
    ]
    at_fault = [rank for rank, charge in found.guilty.items() if charge.kind in _POINTS_AT_HOST]
    guilty_hosts = sorted({hosts[rank] for rank in at_fault if rank in hosts})
    return {
        "verdict": found.verdict,
        "ranks": list(found.guilty),
        "collective": describe(found.op) if found.op else None,
        "summary": summarize(found) + (f" Host: {some(guilty_hosts)}." if guilty_hosts else ""),
        "guilty": guilty,
        "guilty_hosts": guilty_hosts,
        "suspects": found.suspects,
        "doubt": found.doubt or None,
        "world_size": found.size,
        "no_dump": [rank for rank in range(found.size) if rank not in dumps],
        "folders": folders,
        "warnings": warnings,
    }
