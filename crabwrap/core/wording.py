"""Says what happened to an attempt, in a sentence."""

from __future__ import annotations

import re

from crabwrap.core.causes import CAUSES, RESOURCES
from crabwrap.core.text import LONGEST_MESSAGE, shortened
from crabwrap.core.units import show_amount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.causes import Cause
    from crabwrap.core.outcome import Outcome

_MOST_LINES = 200  # looked at, from the end
_LONGEST_HINT = 300
# A whole line of advice. "git: 'x' is not a git command. See 'git --help'." is an error, and stays.
_HINT = (
    r"(?i)(\S+: )?\(?(please )?(for (more |further )?\w+( \w+)?[,:]? )?(try|see|run|use|type)\b"
    r".*((?<![\w-])(--?help|-h|--usage|-\?)(?![\w-])"
    r"|\bhelp\b.*\bfor (more|usage|help|details|a list))"
)
_USAGE = r"(?i)(\S+: )?usage:"
_COMPLAINT = r"(?i)\S: \S|error|invalid|illegal|unknown|unrecogni|missing|required|must|cannot"


def what_happened(outcome: Outcome, cause: Cause) -> str:
    traits = CAUSES[cause]
    said = traits.says.format(
        outcome=outcome,
        figures=_figures(outcome, cause),
        script=_hook(outcome),
        script_code=outcome.pre_code or outcome.post_code,
    )
    said = re.sub(r"( with code| by signal) None$", "", said)  # an outcome may give only its cause
    if cause == "script" and (name := _script_name(outcome)):
        said += f": {name}"
    detail = outcome.message or outcome.hold_reason or outcome.remove_reason
    if traits.quotes and detail:
        missing = what_is_missing(outcome)
        quoted = f"{said}: {shortened(_in_one_line(detail))}"
        said = f"The {missing} is missing" if missing else quoted
    summary = outcome.findings.get("summary")
    return said.rstrip(". ") + (f". {shortened(str(summary)).rstrip('. ')}." if summary else ".")


def _in_one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, text.splitlines())))


def _hook(outcome: Outcome) -> str:
    return "PRE" if outcome.pre_code else "POST"


def _script_name(outcome: Outcome) -> str:
    """An attempt from an earlier release has none."""
    return shortened(str(outcome.findings.get("own_script") or ""))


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


def error_line(outcome: Outcome, most: int = LONGEST_MESSAGE) -> str:
    """The one line that best tells this failure from others."""
    stopped = outcome.hold_reason or outcome.remove_reason
    if stopped and outcome.cause not in ("exit", "signal"):
        return shortened(_in_one_line(stopped), most)
    return shortened(telling_line(outcome.log) or telling_line(outcome.message), most)


def failure_line(outcome: Outcome) -> str:
    """For a person. The output of a node's own script is lost, so that line names the script."""
    line = error_line(outcome)
    if outcome.cause != "script":
        return line
    code = outcome.pre_code or outcome.post_code or 0
    end = f"was killed by signal {-code}" if code < 0 else f"exited {code}" if code else "failed"
    said = ": ".join(filter(None, (f"{_hook(outcome)} script {end}", _script_name(outcome))))
    return f"{said}, after the job said: {line}" if line else said


def telling_line(log: str | None) -> str:
    """A log's last line, unless the program went on to advise on its own use."""
    tail = (log or "").rstrip().rsplit("\n", _MOST_LINES)[-_MOST_LINES:]
    lines = [line for line in tail if line.strip()]
    while len(lines) > 1 and _is_hint(lines[-1].strip()):
        lines.pop()
    usage = _start_of_usage(lines)
    if usage is None:
        return lines[-1].strip() if lines else ""
    # What stands above a usage text may be any output, and then the usage says more.
    has_complaint = usage and re.search(_COMPLAINT, lines[usage - 1])
    return lines[usage - 1 if has_complaint else usage].strip()


def _is_hint(line: str) -> bool:
    is_possible = len(line) <= _LONGEST_HINT and any(w in line for w in ("help", "-h", "-u", "-?"))
    return is_possible and bool(re.match(_HINT, line))


def _start_of_usage(lines: list[str]) -> int | None:
    """Of one that ends the log: "Usage:", and then only lines that are indented or headings."""
    for at in reversed(range(len(lines))):
        line = lines[at]
        if "usage:" in line.lower() and re.match(_USAGE, line):
            return at
        if not (line[0].isspace() or line.rstrip().endswith(":")):
            break
    return None
