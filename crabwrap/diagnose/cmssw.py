"""The `cmssw-input` handler: the input file behind a fatal ROOT error in CMSSW's log."""

from __future__ import annotations

import re

from crabwrap.diagnose.excerpts import excerpts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from crabwrap.core.evidence import Evidence
    from crabwrap.core.outcome import Outcome

FATAL_ROOT_ERROR = 8022
_HEAD, _TAIL = 2**20, 3 * 2**20

# These see lines whose white space is single blanks.
_PREFIX = re.compile(r"^== ?CMSSW ?: ?")
_STORED = re.compile(r"/store/\S{1,500}?\.root\b")
_PRIVATE = re.compile(r"/store/+(?:user|group)/+(?!/|rucio/)")
_DELETED_LIST = re.compile(r"already deleted ?\( ?list name ?= ?TList ?\)")


def diagnose(outcome: Outcome, evidence: Evidence) -> Mapping[str, Any]:
    texts = [text for log in evidence.logs for text in excerpts(log, _HEAD, _TAIL)]
    for text in [*texts, outcome.log or ""]:
        lines = [_PREFIX.sub("", " ".join(line.split())) for line in text.splitlines()]
        before, exception = _first_exception([line for line in lines if line])
        if exception:
            return _findings(before, exception)
    return {}


def _first_exception(lines: list[str]) -> tuple[list[str], list[str]]:
    """The lines before it, and its own. A log's tail may hold only its start or only its end."""
    begin = None
    for at, line in enumerate(lines):
        if begin is None and "Begin Fatal Exception" in line:
            begin = at
        elif "End Fatal Exception" in line:
            return lines[: begin or 0], lines[begin:at]
    return ([], []) if begin is None else (lines[:begin], lines[begin:])


def _findings(before: list[str], exception: list[str]) -> dict[str, Any]:
    # ROOT's message follows the line that names the failed function.
    errors = [
        " ".join(exception[at : at + 2])
        for at, line in enumerate(exception)
        if "Fatal Root Error" in line
    ]
    if not errors or _DELETED_LIST.search(" ".join(exception)):
        return {}
    for error in errors:
        if named := _STORED.search(error):
            return _bad_file(named[0], "truncated" if "is truncated" in error else "corrupted")
    if any(re.search(r"\.root\b", error) for error in errors):
        return {}  # a file of the job's own, such as its output
    opened = [line for line in before if "Successfully opened file" in line]
    if not opened:
        return {"summary": "A fatal ROOT error names no file, and the log shows none opened."}
    last = _STORED.search(opened[-1])
    return _bad_file(last[0], "suspicious") if last else {}


def _bad_file(name: str, kind: str) -> dict[str, Any]:
    if _PRIVATE.search(name):  # Rucio does not know it, so no operator can repair it
        return {}
    findings = {"bad_file": name, "bad_file_kind": kind}
    if kind == "suspicious":
        summary = f"A fatal ROOT error names no file; the last one opened was {name}."
        return {**findings, "summary": summary}
    return {**findings, "code": FATAL_ROOT_ERROR, "summary": f"The input file {name} is {kind}."}
