"""The `torch-hang` handler: names the ranks that hung, from PyTorch's Flight Recorder dumps."""

from __future__ import annotations

import os
import re

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import some
from crabwrap.diagnose.excerpts import excerpts
from crabwrap.diagnose.hang.blame import blame, describe, summarize
from crabwrap.diagnose.hang.finding import Search
from crabwrap.diagnose.hang.hosts import as_pool_names, hosts_in_file, hosts_in_logs
from crabwrap.diagnose.hang.reading import read_trace
from crabwrap.diagnose.hang.trace import ranks_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from crabwrap.core.evidence import Evidence
    from crabwrap.core.outcome import Outcome

# A wrong call is the program's fault, and would be the same on any host.
_POINTS_AT_HOST = ("stuck", "stalled", "no-dump")
_GLOO_ABORT = "op.preamble.length <= op.nbytes"
_FAILED_COLLECTIVE = re.compile(
    r"Timed out waiting \d+ms for|Watchdog caught collective operation timeout"
    r"|gloo.{0,200}Connection (?:closed|reset) by peer"
)
_LOG_HEAD, _LOG_TAIL = 2 * 2**20, 2**19


def diagnose(outcome: Outcome, evidence: Evidence) -> Mapping[str, Any]:
    search = Search([evidence.directory, *evidence.roots], evidence.since)
    explicit = evidence.dumps and os.path.join(evidence.directory, evidence.dumps)
    dumps = search.first(explicit, evidence.logs)
    if not dumps:
        return {"summary": f"No Flight Recorder dumps: {search.notes[0]}."} if explicit else {}
    try:
        report = examine(dumps, search, evidence.logs, job_host=outcome.host)
    except CrabwrapError as error:
        return {"summary": str(error).partition("\n")[0]}
    kept = ("summary", "collective", "suspects", "guilty_hosts")
    return {"ranks": report["ranks"], **{key: report[key] for key in kept if report[key]}}


def examine(
    dumps: Mapping[int, str],
    search: Search,
    logs: Sequence[str],
    size: int | None = None,
    job_host: str | None = None,
) -> dict[str, Any]:
    """What `crabwrap hang --json` prints."""
    traces, warnings = {}, []
    for number, path in dumps.items():
        try:
            traces[number] = read_trace(path)
        except CrabwrapError as error:
            warnings.append(str(error))
    if not traces:
        raise CrabwrapError("\n".join(warnings[:5]))
    rank_of = ranks_of(dumps.keys(), traces)
    dumps = {rank_of[number]: path for number, path in dumps.items()}
    traces = {rank_of[number]: trace for number, trace in traces.items()}

    folders = sorted({os.path.dirname(path) for path in dumps.values()})
    hosts: dict[int, str] = {}
    for path in (os.path.join(folder, "hosts.json") for folder in folders):
        if os.path.isfile(path) and search.allows(path) and os.path.getmtime(path) >= search.since:
            try:
                hosts.update(hosts_in_file(path))
            except CrabwrapError as error:
                warnings.append(str(error))

    texts = [text for log in logs for text in excerpts(log, _LOG_HEAD, _LOG_TAIL)]
    found = blame(
        traces,
        unreadable=dumps.keys() - traces.keys(),
        at_least=max(hosts, default=0) + 1,
        size=size,
        aborted=any(_GLOO_ABORT in text for text in texts),
        failed=any(map(_FAILED_COLLECTIVE.search, texts)),
    )
    if size is not None and found.size > size:
        raise CrabwrapError(f"the job has at least {found.size} ranks, not {size}.")
    if found.guilty.keys() - hosts.keys():
        hosts = {**hosts_in_logs(texts, found.size), **hosts}
    if job_host:
        hosts = as_pool_names(hosts, found.size, job_host)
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
