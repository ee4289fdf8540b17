"""Judges: pure functions from a tool's output and exit code to a verdict."""

import re
from typing import Any, Callable, Dict, Mapping, Optional

from ..verdict import FAILED, OK, Judgement, failed, ok, unsupported
from . import amd, dcgm, nccl, nvidia, storage, stress

JUDGES: Dict[str, Callable[[str, Optional[int]], Judgement]] = {
    "dcgmi": dcgm.diag,
    "dcgmproftester": dcgm.proftester,
    "memtester": stress.memtester,
    "nccl-tests": nccl.all_reduce,
    "nvidia-smi": nvidia.smi,
    "nvme": storage.nvme,
    "rocm-smi": amd.smi,
    "rvs": amd.rvs,
    "smartctl": storage.smartctl,
    "stress-ng": stress.stress_ng,
    "stressapptest": stress.stressapptest,
}
# Their judges know which other exit codes still leave a pass standing.
OWN_EXIT_CODES = ("smartctl", "dcgmi", "nvidia-smi")
COULD_NOT_START = (126, 127)  # from a shell or the dynamic loader


def judge(
    tool: str, text: str, code: Optional[int] = None, options: Optional[Mapping[str, Any]] = None
) -> Judgement:
    """`code` is None where it is not known."""
    text = plain(text)
    try:
        judgement = JUDGES[tool](text, code)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return unsupported(f"the output does not have the layout that {tool} writes")
    if judgement.verdict == FAILED:
        return judgement
    if code in COULD_NOT_START and tool != "smartctl":
        return unsupported(f"{tool} could not start (exit {code}): {_last_line(text)}")
    if judgement.verdict == OK and code and tool not in OWN_EXIT_CODES:
        return unsupported(f"{tool} shows no fault, but ended with {_ending(code)}")
    floor = (options or {}).get("min_bus_bandwidth")
    if judgement.verdict == OK and tool == "nccl-tests" and floor:
        return nccl.bandwidth(text, floor)
    return judgement


def own_command(text: str, code: Optional[int]) -> Judgement:
    """A policy's own command speaks by its exit code alone."""
    if code is None:
        return unsupported("it did not end")
    said = _last_line(plain(text))
    reason = _ending(code) + (f": {said}" if said else "")
    if code in COULD_NOT_START:
        return unsupported(reason)
    return failed(reason) if code else ok(reason)


def plain(text: str) -> str:
    """Without colours, carriage returns, trailing spaces and blank lines."""
    lines = re.sub(r"\x1b\[[0-9;]{0,20}[A-Za-z]", "", text).splitlines()
    return "".join(line.rstrip() + "\n" for line in lines if line.strip())


def _ending(code: int) -> str:
    return f"signal {-code}" if code < 0 else f"exit {code}"


def _last_line(text: str) -> str:
    return text.rstrip().rpartition("\n")[2]
