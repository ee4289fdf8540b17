"""The verdicts. FAILED needs evidence against the host, and OK needs proof that a test ran."""

import json
import re
from typing import Any, Mapping, NamedTuple, Optional

OK = "OK"
PARTIAL = "PARTIAL"
FAILED = "FAILED"
UNSUPPORTED = "UNSUPPORTED"


class Judgement(NamedTuple):
    verdict: str
    reason: str
    gpus: Mapping[str, str] = {}  # the faults, by the tool's own name for each GPU


class CannotRun(Exception):
    """A step got its verdict before its program could start."""

    def __init__(self, reason: str, verdict: str = UNSUPPORTED) -> None:
        super().__init__(reason)
        self.judgement = Judgement(verdict, one_line(reason))


def one_line(text: str) -> str:
    shown = " ".join(text[:2000].split())
    if len(shown) > 300:  # the end says why
        shown = shown[:148] + "..." + shown[-149:]
    return "".join(c if c.isprintable() else "?" for c in shown)


def ok(reason: str) -> Judgement:
    return Judgement(OK, one_line(reason))


def failed(reason: str) -> Judgement:
    return Judgement(FAILED, one_line(reason))


def unsupported(reason: str) -> Judgement:
    return Judgement(UNSUPPORTED, one_line(reason))


def failed_gpus(faults: Mapping[str, str]) -> Judgement:
    named = "; ".join(f"GPU {gpu}: {fault}" for gpu, fault in faults.items())
    return Judgement(FAILED, one_line(named), {g: one_line(f) for g, f in faults.items()})


def line_with(pattern: str, text: str) -> str:
    """The first line that matches, in any letter case, or "" if none does."""
    found = re.search(pattern, text, re.IGNORECASE | re.MULTILINE)
    if not found:
        return ""
    start = text.rfind("\n", 0, found.start()) + 1
    return text[start:].partition("\n")[0].strip()


def no_result(text: str) -> Judgement:
    """For output that holds no result: quote what the tool said instead."""
    if text.lstrip().startswith("{") and json_object(text) is None:
        return unsupported("no result: the JSON is cut short or damaged")
    said = line_with(r"error|fail|denied|unable|cannot|no such|not enough", text)
    return unsupported("no result: " + (said or line_with(r"\w", text) or "the output is empty"))


def json_object(text: str) -> Optional[Mapping[str, Any]]:
    """The JSON object in a log, which may have warnings before and after it."""
    start = re.search(r"^[ \t]*\{", text, re.MULTILINE)
    if not start:
        return None
    try:
        found: Mapping[str, Any] = json.JSONDecoder().raw_decode(text, start.end() - 1)[0]
    except (ValueError, RecursionError):
        return None
    return found
