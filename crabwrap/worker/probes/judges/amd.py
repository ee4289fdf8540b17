"""rocm-smi, and the ROCm Validation Suite."""

import re
from typing import Dict, Optional

from ..verdict import (
    Judgement,
    failed,
    failed_gpus,
    json_object,
    line_with,
    no_result,
    ok,
    unsupported,
)

RVS_FAULT = r"\b(pass|met) ?: ?false|Test \d+ ?: ?FAIL|Number of errors ?: ?[1-9]|error addresses"
RVS_PASS = r"\b(pass|met) ?: ?true|Test \d+ ?: ?PASS|\| *PASS *\||\d GBps"
RVS_SETUP = r"RVS-ERROR|No (AMD compatible|supported) GPU|out of memory"


def smi(text: str, code: Optional[int]) -> Judgement:
    """Only the text form has the RAS counts: --json leaves that table out."""
    report = json_object(text) or {}
    gpus = {
        name[4:] for name, values in report.items() if re.fullmatch(r"card\d+", name) and values
    }
    faults: Dict[str, str] = {}
    gpu = ""
    for line in text.splitlines():
        heading = re.match(r"\s*GPU\[(\d+)\]", line)
        # Correctable, then uncorrectable. Some versions swap the headings, and not the numbers.
        counts = re.fullmatch(
            r"\s*([A-Z][A-Z0-9_]*) +[A-Z][A-Z ]*? (\d+) +(\d+)", " ".join(line.split())
        )
        concise = re.match(r"(\d+) .{0,80}\d(?:c|°C) ", line)
        if heading:
            gpu = heading.group(1)
            if re.search(r": \(?\d", line[heading.end() :]):
                gpus.add(gpu)
        elif concise:
            gpus.add(concise.group(1))
        elif counts and gpu:
            gpus.add(gpu)
            if int(counts.group(3)):
                block, _, count = counts.groups()
                faults.setdefault(gpu, f"has uncorrectable RAS errors ({count} in {block})")
        elif gpu and re.search(r"0x[0-9a-f]+ +unreservable", line):
            faults.setdefault(gpu, "has a bad page that it could not retire")
    if faults:
        return failed_gpus(faults)
    if not gpus:
        return no_result(text)
    counted = "no uncorrectable error" if "RAS INFO" in text else "RAS counts not shown"
    return ok(f"{len(gpus)} GPU{'' if len(gpus) == 1 else 's'} answered; {counted}")


def rvs(text: str, code: Optional[int]) -> Judgement:
    fault = line_with(RVS_FAULT, text)
    if fault:
        return failed(fault.partition("] [")[2].partition("] ")[2] or fault)
    setup = line_with(RVS_SETUP, text)  # the summary says FAIL for these too
    if setup:
        return unsupported(setup)
    summary = line_with(r"\| *FAIL *\|", text)
    if summary:
        return failed(summary.replace("|", " "))
    if not line_with(RVS_PASS, text.rpartition("Action name :")[2]):
        return no_result(text)
    return ok("every action passed")
