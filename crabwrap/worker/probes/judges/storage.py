"""smartctl and nvme. What a disk says of itself now counts; its logs of past errors do not."""

import re
from typing import Any, Mapping, Optional

from ..verdict import Judgement, failed, json_object, line_with, no_result, ok, unsupported

IN_PROGRESS = unsupported("the self-test is still in progress")
RUNNING = 15  # in ATA's and SCSI's self-test status
# Bits of smartctl's exit code.
NOT_READ = 0x01 | 0x02
DISK_FAILING = 0x08
PREFAIL = 0x10
# The bits of NVMe's critical warning, lowest first.
WARNINGS = (
    "spare capacity is low",
    "temperature is out of range",
    "reliability is degraded",
    "the media is read-only",
    "volatile memory backup failed",
    "persistent memory is read-only",
)
NVME_TEST_FAULTS = (5, 6, 7)


def smartctl(text: str, code: Optional[int]) -> Judgement:
    report = json_object(text)
    if report is None:
        return _smartctl_text(text)
    status = _at(report, "smartctl", "exit_status")
    status = (code or 0) if status is None else status  # a shell's 124 or 137 is no bit mask
    passed = _at(report, "smart_status", "passed")
    warning = _at(report, "nvme_smart_health_information_log", "critical_warning")
    attributes = _at(report, "ata_smart_attributes", "table") or []
    worn = [
        row["name"]
        for row in attributes
        if row.get("when_failed") == "now" and _at(row, "flags", "prefailure")
    ]
    trusted = "smartctl" in report and not status & NOT_READ
    test = _smart_self_test(report)
    if warning:
        return _critical(warning)
    if passed is False or (trusted and status & DISK_FAILING):
        return failed("the disk's health check says that it is failing")
    if worn or (trusted and status & PREFAIL):
        return failed(f"a pre-fail attribute is at its threshold {' '.join(worn)}")
    if test is not None and 3 <= test <= 8:
        return failed(f"the newest self-test failed (status {test})")
    if passed is True:
        return ok("the disk's health check passed")
    if test is not None:
        return IN_PROGRESS if test == RUNNING else _finished_test(test)
    messages = _at(report, "smartctl", "messages") or [{"string": "no SMART health status"}]
    return unsupported(messages[0]["string"])


def _smart_self_test(report: Mapping[str, Any]) -> Optional[int]:
    """The newest self-test's status: 0 passed, 1 and 2 interrupted, 3 to 8 failed."""
    now = _at(report, "ata_smart_data", "self_test", "status", "value")
    if now is not None and now >> 4 == RUNNING:
        return RUNNING
    for log in ("extended", "standard"):
        table = _at(report, "ata_smart_self_test_log", log, "table")
        if table:
            return int(table[0]["status"]["value"]) >> 4
    nvme_table = _at(report, "nvme_self_test_log", "table")
    if nvme_table:
        result = int(nvme_table[0]["self_test_result"]["value"])
        return result if result in NVME_TEST_FAULTS else min(result, 1)
    scsi: Optional[int] = _at(report, "scsi_self_test_0", "result", "value")
    return scsi


def _smartctl_text(text: str) -> Judgement:
    fault = line_with(
        r"test result: FAILED|^SMART Health Status: (?!OK)\w|Pre-fail .{0,40}FAILING_NOW"
        r"|^Critical Warning: +0x0*[1-9a-f]|^# ?1 .{0,40}(Completed: |Fatal|Failed in)",
        text,
    )
    if fault:
        return failed(fault)
    passed = line_with(r"test result: PASSED|^SMART Health Status: OK", text)
    return ok(passed) if passed else no_result(text)


def nvme(text: str, code: Optional[int]) -> Judgement:
    """`smart-log` or `self-test-log`, as text or as JSON."""
    warning = _nvme_field("critical[_ ]warning", text)
    if warning is not None:
        return _critical(warning) if warning else ok("no critical warning")
    if _nvme_field("Current (?:Device Self-Test )?Operation", text):
        return IN_PROGRESS
    test = _nvme_field("Self test result|Operation Result", text)
    if test in NVME_TEST_FAULTS:
        return failed(f"the newest self-test failed (result {test})")
    return no_result(text) if test is None else _finished_test(test)


def _nvme_field(name: str, text: str) -> Optional[int]:
    value = r'(?:\{\s*"value"\s*:\s*)?(0x[0-9a-f]+|\d+)[\s,}]'
    found = re.search(rf'\b(?:{name})"?\s*:\s*{value}', text, re.IGNORECASE)
    if not found:
        return None
    return int(found.group(1), 16 if "x" in found.group(1).lower() else 10)


def _critical(warning: int) -> Judgement:
    meanings = [meaning for bit, meaning in enumerate(WARNINGS) if warning >> bit & 1]
    return failed(f"critical warning {warning:#04x}: {', '.join(meanings) or 'of unknown kind'}")


def _finished_test(status: int) -> Judgement:
    if status == 0:
        return ok("the newest self-test passed")
    return unsupported(f"no self-test ran to its end (status {status})")


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
