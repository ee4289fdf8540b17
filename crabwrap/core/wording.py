"""Says what happened to an attempt, in a sentence."""

from __future__ import annotations

import re

from crabwrap.core.causes import CAUSES, RESOURCES
from crabwrap.core.text import last_line
from crabwrap.core.units import show_amount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.causes import Cause
    from crabwrap.core.outcome import Outcome


def what_happened(outcome: Outcome, cause: Cause) -> str:
    traits = CAUSES[cause]
    said = traits.says.format(
        outcome=outcome,
        figures=_figures(outcome, cause),
        script="PRE" if outcome.pre_code else "POST",
        script_code=outcome.pre_code or outcome.post_code,
    )
    said = re.sub(r"( with code| by signal) None$", "", said)  # an outcome may give only its cause
    detail = outcome.message or outcome.hold_reason or outcome.remove_reason
    if traits.quotes and detail:
        missing = what_is_missing(outcome)
        quoted = f"{said}: {detail[:300].splitlines()[0]}"
        said = f"The {missing} is missing" if missing else quoted
    summary = outcome.findings.get("summary")
    return said.rstrip(". ") + (f". {str(summary)[:300].rstrip('. ')}." if summary else ".")


def _figures(outcome: Outcome, cause: Cause) -> str:
    """The request and the use, if the job ran out of something."""
    figures = [
        f"{verb} {show_amount(cause, getattr(outcome, field))}"
        for resource, request, use in RESOURCES
        if resource == cause
        for verb, field in (("asked for", request), ("used", use))
        if getattr(outcome, field)
    ]
    return f" ({', '.join(figures)})" if figures else ""


def what_is_missing(outcome: Outcome) -> str | None:
    """As in "input file /data/in.txt"."""
    if not outcome.hold_reason:
        return None
    from crabwrap.core.holds import missing_path

    missing = missing_path(outcome)
    return missing and f"{'folder' if missing[1] else 'input file'} {missing[0]}"


def error_line(outcome: Outcome) -> str:
    """The one line that best tells this failure from others."""
    stopped = outcome.hold_reason or outcome.remove_reason
    if stopped and outcome.cause not in ("exit", "signal"):
        return last_line(stopped)
    return last_line(outcome.log) or last_line(outcome.message)
