"""stress-ng, memtester and stressapptest. Each can end well, or badly, without having tested."""

import re
from typing import Optional

from ..verdict import Judgement, failed, line_with, no_result, ok, unsupported

STRESSOR_FAILED = 2  # stress-ng's other codes speak of options, resources or a kill
NO_RESOURCE = (
    r"cannot allocate|out of memory|no space left|permission denied|not permitted"
    r"|temporarily unavailable|too many open files|no available memory"
)
MEMTESTER_FAULTS = 0x02 | 0x04
MEMTESTER_LEAST_SHARE = 0.5


def stress_ng(text: str, code: Optional[int]) -> Judgement:
    complaints = re.findall(r"^[ \t]*stress-ng[\w-]*: +fail: +(?:\[\d+\] )?(.*)", text, re.M)
    faults = [line for line in complaints if not line_with(NO_RESOURCE, line)]
    if faults:
        return failed(faults[0])
    if complaints:
        return unsupported(complaints[0])
    counted = line_with(r"\] failed: [1-9]|\(stressor failed\)", text)
    if counted or code == STRESSOR_FAILED:
        return failed(counted or "a stressor failed (exit 2)")
    if not re.search(r"\bsuccessful run completed", text):
        return no_result(text)
    skipped = line_with(r"\] skipped: [1-9]|skipping stressor|will be skipped", text)
    if skipped:
        return unsupported(skipped)
    work = re.findall(r"\[\d+\] ([a-z][\w-]*) +(\d+)(?: +\d+\.\d+){5}", text)
    idle = [name for name, operations in work if int(operations) == 0]
    if idle:
        return unsupported(f"the {idle[0]} stressor did no work")
    if work:
        return ok(", ".join(f"{name} did {operations} operations" for name, operations in work))
    passed = line_with(r"\] passed: [1-9]", text)
    return ok(passed) if passed else unsupported("no sign of work done: add --metrics-brief")


def memtester(text: str, code: Optional[int]) -> Judgement:
    fault = re.search(r"FAILURE: .*", text)
    if fault:
        return failed(fault.group())
    if code and 0 < code < 8 and code & MEMTESTER_FAULTS:  # larger codes are a kill or a timeout
        return failed(f"a test failed (exit {code})")
    wanted = re.findall(r"want +\d+MB \((\d+) bytes\)", text)
    got = re.findall(r"got +\d+MB \((\d+) bytes\)", text)
    if not wanted or not got:
        return no_result(text)
    if not line_with(r"^Done\.$", text) or not line_with(r"ok$", text):
        return unsupported("it ended before its tests did")
    tested = f"tested {int(got[-1]) // 1024} KB of {int(wanted[-1]) // 1024} KB"
    if int(got[-1]) < int(wanted[-1]) * MEMTESTER_LEAST_SHARE:
        return unsupported(f"{tested}: raise the limit on locked memory, or set it to 0")
    return ok(tested)


def stressapptest(text: str, code: Optional[int]) -> Judgement:
    fault = line_with(
        r"^Hardware Error:|\b[1-9]\d{0,20} hardware incidents|discovered HW problems", text
    )
    if fault:
        return failed(fault)
    if not line_with(r"^Status: PASS", text):
        return no_result(text)
    moved = re.search(r"Completed: (\d+)(?:\.\d+)?M", text)
    if not moved or int(moved.group(1)) == 0:
        return unsupported("it moved no data")
    return ok(f"moved {moved.group(1)} MB without an error")
