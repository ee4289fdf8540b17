"""A DAG's idle jobs, as they stand in the queue now."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from crabwrap.condor.classads import quoted
from crabwrap.condor.commands import CondorError, run_once
from crabwrap.condor.notes import read_notes
from crabwrap.core.causes import FOR_NEW_REQUEST

_AT_ONCE = 1000  # tokens on one command line


@dataclass
class IdleJob:
    sizes: dict[str, float]  # MB of "memory" and of "disk"; 0 where it is no number
    cpus: int | None
    work: str


def idle_jobs(dag_id: str, most: int) -> dict[str, IdleJob]:
    """By their attempt's token. Of an attempt with several jobs, the first."""
    # A request can be an expression, which -af evaluates.
    requests = (f"real(Request{name})" for name in ("Memory", "Disk", "Cpus"))
    lines = _queue(f"{_of(dag_id)} && JobStatus == 1", most, *requests, "SubmitEventUserNotes")
    jobs: dict[str, IdleJob] = {}
    for token, memory, disk, cpus, notes in (line for line in lines if len(line) == 5):
        sizes = {"memory": _number(memory), "disk": _number(disk) / 1024}
        work = read_notes(notes).get("work", "")
        jobs.setdefault(token, IdleJob(sizes, int(_number(cpus)) or None, work))
    return jobs


def remove_if_idle(dag_id: str, tokens: Sequence[str]) -> set[str]:
    """Returns the attempts that were idle. The schedd tests that again as it removes each job."""
    removed: set[str] = set()
    for start in range(0, len(tokens), _AT_ONCE):
        listed = quoted(",".join(tokens[start : start + _AT_ONCE]))
        those = f"{_of(dag_id)} && stringListMember(CrabwrapAttempt, {listed})"
        # A job that checkpoints itself would lose its progress.
        is_fresh = "(NumJobStarts =?= 0 || isUndefined(SuccessCheckpointExitCode))"
        idle, refusal = f"{those} && JobStatus == 1 && {is_fresh}", None
        before = {line[0] for line in _queue(idle, -1)}
        if not before:
            continue
        try:
            run_once(["condor_rm", "-reason", FOR_NEW_REQUEST, "-constraint", idle], timeout=60)
        except CondorError as error:  # which it also is when they have all started meanwhile
            refusal = error
        left = _queue(f"{those} && JobStatus != 3", -1, "JobStatus")
        if refusal and any(line[1:] == ["1"] for line in left):
            raise refusal
        removed |= before - {line[0] for line in left}
    return removed


def _of(dag_id: str) -> str:
    return f"CrabwrapDag =?= {quoted(dag_id)}"


def _queue(constraint: str, most: int, *columns: str) -> list[list[str]]:
    """Each job's token, and then the columns."""
    limit = ["-limit", str(most)] if most > 0 else []
    argv = ["condor_q", "-constraint", constraint, *limit, "-af", "CrabwrapAttempt", *columns]
    return [line.split(" ", len(columns)) for line in run_once(argv, timeout=20).splitlines()]


def _number(text: str) -> float:
    try:
        return float(text) if 0 < float(text) < 1e18 else 0
    except ValueError:
        return 0
