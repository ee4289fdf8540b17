"""Outcomes as the hooks would record them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, Union, cast

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.lines import read_line
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.text import did_you_mean
from crabwrap.core.units import megabytes, seconds

Amount = Union[str, float, None]
_Line = TypeVar("_Line", Outcome, Resubmit)


def succeeded(**fields: Any) -> Outcome:
    return exited(0, **fields)


def exited(code: int, **fields: Any) -> Outcome:
    """The job's report has the code, and a shell kept its low byte: 8020 exits 84.

    Pass `report_code=None` for a job that left no report.
    """
    return _built(Outcome, fields, exit_code=code % 256, report_code=code)


def killed(signal: int = 9, **fields: Any) -> Outcome:
    return _built(Outcome, fields, signal=signal)


def held(code: int, subcode: int = 0, reason: str = "", **fields: Any) -> Outcome:
    return _built(Outcome, fields, hold_code=code, hold_subcode=subcode, hold_reason=reason)


def removed(reason: str = "via condor_rm (by user someone)", **fields: Any) -> Outcome:
    """By a person, unless the reason says otherwise."""
    return _built(Outcome, fields, remove_reason=reason)


def out_of_memory(used: Amount = None, requested: Amount = "2GB", **fields: Any) -> Outcome:
    amounts = _amounts(megabytes, memory_mb=requested, memory_used_mb=used)
    return held(34, 102, "Job has gone over cgroup memory limit.", **{**amounts, **fields})


def out_of_disk(used: Amount = None, requested: Amount = "10GB", **fields: Any) -> Outcome:
    amounts = _amounts(_disk, disk_mb=requested, disk_used_mb=used)
    return held(34, 104, "Job has exceeded request_disk.", **{**amounts, **fields})


def out_of_time(used: Amount = None, requested: Amount = "1h", **fields: Any) -> Outcome:
    amounts = _amounts(seconds, runtime_s=requested, wall_s=used)
    return held(46, 0, "The job exceeded allowed job duration.", **{**amounts, **fields})


def missing_input(path: str = "input.dat", **fields: Any) -> Outcome:
    reason = (
        "Transfer input files failure at access point ap while sending files to the execution"
        f" point. Details: reading from file {path}: (errno 2) No such file or directory"
    )
    return held(13, 2, reason, **fields)


def resubmitted(
    memory: Amount = None, disk: Amount = None, runtime: Amount = None, **fields: Any
) -> Resubmit:
    """A person starts the node again. It gets no decision, and renews the budgets."""
    return _built(
        Resubmit,
        fields,
        resubmit=True,
        **_amounts(megabytes, memory_mb=memory),
        **_amounts(_disk, disk_mb=disk),
        **_amounts(seconds, runtime_s=runtime),
    )


def _disk(value: object) -> float:
    return megabytes(value, bare=None)


def _amounts(convert: Callable[[object], float], **typed: Amount) -> dict[str, Any]:
    try:
        return {name: convert(value) for name, value in typed.items() if value is not None}
    except ValueError as error:
        raise CrabwrapError(str(error)) from None


def _built(kind: type[_Line], fields: dict[str, Any], **defaults: Any) -> _Line:
    for name in fields.keys() - kind.FIELDS.keys():
        raise CrabwrapError(f"{name} is not a field. {did_you_mean(name, kind.FIELDS)}")
    return cast(_Line, read_line({"node": "A", **defaults, **fields}))
