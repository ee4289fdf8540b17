"""`dcgmi diag` of DCGM 2, 3 and 4, as JSON or as a table, and dcgmproftester."""

import re
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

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
from .nvidia import LOST

WRAP = 45  # the table cuts a message into pieces of this length, even inside a word
# DCGM also fails for how the host is set up, and for what this user may do. Before DCGM 4 each
# such check is a test of its own; since then they are messages of the test `software`.
SETUP_TESTS = (
    r"Persistence Mode|Permissions and OS Blocks|Environment Variables|Graphics Processes"
    r"|(NVML|CUDA \w+) Library|Denylist|Blacklist"
)
SETUP_MESSAGES = (
    "persistence mode",
    "could not be accessed",
    "number of devices in /dev",
    "cannot open library",
    "graphics contexts",
    "environment variable",
    "permission",
    "aborted early",
    "couldn't allocate",
    "cannot allocate",
    "out of memory",
    "connect to the host engine",
    "enforced power limit",
    "skipping",
)
# The same by number, from dcgm_errors.h.
SETUP_IDS = {18, 20, 21, 22, 23, 25, 26, 28, 29, 47, 48, 55, 56, 60, 68, 72, 73, 89, 90, 96, 124}
SETUP_IDS |= {37, 53, 74, 78, 82, 117}  # a test or a field that this GPU or DCGM does not offer


class Message(NamedTuple):
    gpu: str  # "" for the whole test
    text: str
    error_id: Optional[int] = None


class Test(NamedTuple):
    name: str
    category: str
    statuses: List[Tuple[str, str]]  # the GPU or "", and pass, warn, fail or skip
    messages: List[Message]


def diag(text: str, code: Optional[int]) -> Judgement:
    report = json_object(text)
    tests = list(_table(text) if report is None else _json(report))
    faults: Dict[str, str] = {}
    excuses = []
    for test in tests:
        for gpu, message in _failures(test):
            said = f"{test.name} failed" + (f": {message.text}" if message.text else "")
            if _is_setup(test, message):
                excuses.append(said)
            else:
                named = re.search(r"\bGPU (\d+)\b", message.text)
                faults.setdefault(gpu or (named.group(1) if named else ""), said)
    if faults:
        general = faults.pop("", "")
        return failed_gpus(faults) if faults else failed(general)
    if line_with(LOST, text):
        return failed(line_with(LOST, text))
    if not tests:
        return no_result(text)
    if report is None and not re.search(r"\|\n\s*\+-+\+-+\+\n(?![ \t]*[|+])", text):
        return unsupported("the table is cut short")
    passed = [test for test in tests if {"pass", "warn"} & {status for _, status in test.statuses}]
    on_gpus = [test for test in tests if test.category != "deployment"]
    if any(test in passed for test in on_gpus) or (passed and not on_gpus and not excuses):
        if code and not excuses:
            return unsupported(f"no test failed, but dcgmi ended with exit {code}")
        return ok(f"{len(passed)} of {len(tests)} tests passed, and none found a fault")
    return unsupported(excuses[0] if excuses else "every test of the GPUs was skipped")


def _failures(test: Test) -> Iterator[Tuple[str, Message]]:
    gpus = [gpu for gpu, status in test.statuses if gpu and status == "fail"]
    general = [message for message in test.messages if not message.gpu]
    for gpu in gpus:
        own = [message for message in test.messages if message.gpu == gpu]
        for message in own or general or [Message(gpu, "")]:
            yield gpu, message
    if ("", "fail") in test.statuses:
        for message in general if gpus else test.messages or [Message("", "")]:
            yield message.gpu, message


def _is_setup(test: Test, message: Message) -> bool:
    if line_with(LOST, message.text):
        return False
    if re.fullmatch(SETUP_TESTS, test.name, re.IGNORECASE):
        return True
    if message.error_id in SETUP_IDS:
        return True
    squeezed = message.text.lower().replace(" ", "")
    return any(words.replace(" ", "") in squeezed for words in SETUP_MESSAGES)


def _json(value: Any) -> Iterator[Test]:
    """The key above `test_categories` changes with the version, and with --iterations."""
    if isinstance(value, dict) and "test_categories" in value:
        for category in filter(None, value["test_categories"]):
            for entry in filter(None, category.get("tests") or []):
                yield _json_test(entry, category.get("category", "").lower())
    elif isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _json(inner)


def _json_test(entry: Dict[str, Any], category: str) -> Test:
    test = Test(entry.get("name", "a test"), category, [], [])
    for result in filter(None, [*(entry.get("results") or []), entry.get("test_summary")]):
        ids = [str(result[key]) for key in ("gpu_id", "gpu_ids") if key in result]
        if result.get("entity_group") == "GPU":
            ids.append(str(result["entity_id"]))
        warnings = result.get("warnings") or []
        for gpu in re.findall(r"(?<![-\d])\d+", " ".join(ids)) or [""]:
            test.statuses.append((gpu, result.get("status", "").strip().lower()[:4]))
            for warning in warnings if isinstance(warnings, list) else [warnings]:
                if isinstance(warning, dict):
                    said = warning.get("warning") or warning.get("warnings") or ""
                    test.messages.append(Message(gpu, said, warning.get("error_id")))
                elif warning:
                    test.messages.append(Message(gpu, warning))
    return test


def _table(text: str) -> List[Test]:
    tests: List[Test] = []
    category, in_message = "", False
    for line in text.splitlines():
        heading = re.match(r"\s*[|+]-+ +(\w+)", line)
        cells = line.strip().split("|")
        if heading:
            category = heading.group(1).lower()
        if heading or len(cells) < 3 or cells[0]:
            continue
        name, piece = cells[1].strip(), cells[2][1:].rstrip().ljust(WRAP)
        status = re.fullmatch(
            r"(?:([A-Za-z_]+)(\d+): )?(Pass|Fail|Warn|Skip|Not Run)(?: - (?:All|GPUs?: (.*)))?",
            piece.strip(),
        )
        label = re.fullmatch(r"(Warning|Error|Info)(?:: (?:GPU(\d+)|.*))?", name)
        if label and tests:
            in_message = label.group(1) != "Info"
            if in_message:
                tests[-1].messages.append(Message(label.group(2) or "", piece))
        elif status and (name or tests):
            in_message = False
            if name:
                tests.append(Test(name, category, [], []))
            entity, number, word, listed = status.groups()
            gpus = [number] if entity == "GPU" else re.findall(r"\d+", listed or "") or [""]
            tests[-1].statuses.extend((gpu, word.lower()) for gpu in gpus)
        elif in_message and not name:
            last = tests[-1].messages[-1]
            tests[-1].messages[-1] = last._replace(text=last.text[:4000] + piece)
    return tests


def proftester(text: str, code: Optional[int]) -> Judgement:
    """It is run as a load. That it failed says little, unless CUDA names a fault."""
    fault = line_with(LOST + r"|uncorrectable|launch.fail|hardware.stack", text)
    not_started = line_with(r"testing FAILED|Wrong version|cuInit returned", text)
    if not_started and not fault:
        return unsupported(not_started)
    fault = fault or line_with(r"TestField \d+ test FAILED", text)
    if fault:
        return failed(fault)
    # It also prints "All Tests Passed" for a GPU that it does not support.
    if line_with(r"^Worker \d+|TestField \d+ test PASSED", text) and line_with("PASSED", text):
        return ok("the GPU held its load")
    return no_result(text)
