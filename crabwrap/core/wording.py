"""Says what happened to an attempt, in a sentence."""

from __future__ import annotations

import re

from crabwrap.core.causes import RESOURCES
from crabwrap.core.text import last_line
from crabwrap.core.units import show_amount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.outcome import Outcome

_PLAIN = {
    "host": "The host is bad",
    "hang": "The job hung",
    "input": "An input could not be transferred",
    "output": "An output could not be transferred",
    "held": "The job was held",
    "removed": "The job was removed",
    "submit": "The job could not be submitted",
    "lost": "No record of the job's end survives",
    "no-report": "The job left no usable report",
}


def what_happened(outcome: Outcome, cause: str) -> str:
    if cause == "exit":
        said = f"The job exited with code {outcome.code}"
    elif cause == "signal":
        said = f"The job was killed by signal {outcome.signal}"
    elif cause == "script":
        kind, code = ("PRE", outcome.pre_code) if outcome.pre_code else ("POST", outcome.post_code)
        said = f"The node's own {kind} script failed with code {code}"
    elif cause in _PLAIN:
        detail = outcome.message or outcome.hold_reason or outcome.remove_reason
        missing = missing_file(outcome)
        if missing:
            said = f"The input file {missing} is missing"
        else:
            said = _PLAIN[cause] + (f": {detail[:300].splitlines()[0]}" if detail else "")
    else:
        said = _shortage(outcome, cause)
    summary = outcome.findings.get("summary")
    return said.rstrip(". ") + (f". {str(summary)[:300].rstrip('. ')}." if summary else ".")


def _shortage(outcome: Outcome, cause: str) -> str:
    request, use = next(fields for resource, *fields in RESOURCES if resource == cause)
    figures = [
        f"{verb} {show_amount(cause, getattr(outcome, field))}"
        for verb, field in (("asked for", request), ("used", use))
        if getattr(outcome, field)
    ]
    what = "time" if cause == "runtime" else cause
    return f"The job ran out of {what}" + (f" ({', '.join(figures)})" if figures else "")


def missing_file(outcome: Outcome) -> str | None:
    if (outcome.hold_code, outcome.hold_subcode) != (13, 2):
        return None
    found = re.search(r"reading from file (.{1,1000}?): \(errno 2\)", outcome.hold_reason or "")
    return found[1] if found else None


def error_line(outcome: Outcome) -> str:
    """The one line that best tells this failure from others."""
    stopped = outcome.hold_reason or outcome.remove_reason
    if stopped and outcome.cause not in ("exit", "signal"):
        return last_line(stopped)
    return last_line(outcome.log) or last_line(outcome.message)
