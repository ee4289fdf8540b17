"""nccl-tests, in the old layout (an `error` column) and the new one (`#wrong`)."""

import re
from typing import List, Optional, Tuple

from ..verdict import Judgement, failed, line_with, no_result, ok, unsupported

# Errors that come from the build, the command line or another user of the GPU.
SETUP = (
    r"out of memory|Invalid number of GPUs|invalid device ordinal|no CUDA-capable device"
    r"|driver version is insufficient|no kernel image|invalid usage|invalid argument"
    r"|Duplicate GPU|busy or unavailable|No space left|Permission denied|not permitted"
)
KILLED = (-9, -15, 137, 143)  # by a person or for memory, which says nothing of the GPUs
HARDWARE = r"uncorrectable|GPU is lost|fallen off the bus"


def all_reduce(text: str, code: Optional[int]) -> Judgement:
    checks = _checks(text)
    # The count is printed with %g. The old `error` is a rounding error, which the footer judges.
    wrong = [cell for name, cell in checks if name == "#wrong" and float(cell) != 0]
    if wrong:
        return failed(f"{float(wrong[0]):.0f} values were wrong")
    fault = line_with(r"Out of bounds values *: *[1-9]|Avg bus bandwidth.{0,40}FAILED", text)
    fault = fault or line_with(HARDWARE, text)
    if fault:
        return failed(fault.lstrip("# "))
    error = line_with(r"Test (CUDA|NCCL) failure", text)
    if error or not line_with(r"Out of bounds values *: *0", text):
        loud = "\n".join(line for line in text.splitlines() if "NCCL INFO" not in line)
        setup = line_with(SETUP, loud)
        if setup:
            return unsupported(setup)
        if code in KILLED and not error:
            return unsupported("it was killed before its end")
        if error or line_with(r"^[ \t]*# *(nThread|Using devices)", text):
            return failed(error or "the test started and never reached its end")
        return no_result(text)
    if not checks:
        return unsupported("no value was checked: run it with -c 1")
    return ok("no value was out of bounds")


def bandwidth(text: str, floor: float) -> Judgement:
    """The floor, for a run that has passed."""
    found = re.search(r"Avg bus bandwidth *: *(\d+(?:\.\d+)?(?:e[-+]\d+)?)", text)
    if not found or len(re.findall(r"^# +Rank +\d", text, re.MULTILINE)) == 1:
        return unsupported("no value was out of bounds, but there is no bus bandwidth to compare")
    measured = float(found.group(1))
    if measured < floor:
        return failed(f"bus bandwidth is {measured:g} GB/s, under the floor of {floor:g}")
    return ok(f"no value was out of bounds, and bus bandwidth is {measured:g} GB/s")


def _checks(text: str) -> List[Tuple[str, str]]:
    """Each number in a column of checks, with that column's name."""
    header: List[str] = []
    checks = []
    for line in text.splitlines():
        cells = line.split()
        if cells[:2] == ["#", "size"]:
            header = cells[1:]
        elif len(cells) > 8 and cells[0].isdigit() and cells[1].isdigit():
            if len(cells) == len(header) - 1 and re.match(r"[\d.]", cells[3]):
                cells.insert(3, "")  # old versions leave redop blank where there is none
            checks += [
                (name, cell)
                for name, cell in zip(header, cells)
                if name in ("#wrong", "error") and re.fullmatch(r"\d+(\.\d+)?(e[-+]\d+)?", cell)
            ]
    return checks
