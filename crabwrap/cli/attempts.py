"""An attempt in words, for `explain`, `replay` and the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from crabwrap.core.causes import RESOURCES
from crabwrap.core.decision import Decision
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.text import counted, some
from crabwrap.core.units import show_size, show_time

_EVIDENCE = {
    "exit_code": "exit code",
    "signal": "signal",
    "report_code": "report code",
    "pre_code": "its own PRE exited",
    "post_code": "its own POST exited",
}
_FREE = {
    "lowered": "we had lowered its request",
    "blameless": "the node was not to blame",
    "checkpoint": "it committed a checkpoint",
    "host": "the host was at fault",
    "outage": "its siblings were failing too",
}


def show_field(record: Outcome | Decision | Resubmit, name: str) -> str:
    value = getattr(record, name)
    if isinstance(value, (list, tuple)):
        return some(map(str, value), 10) or "none"
    if value is None:
        return "none"
    if name.endswith(("_mb", "_s")):
        return show_size(value) if name.endswith("_mb") else show_time(value)
    return str(value)


def heading(outcome: Outcome, clock: Callable[[float], str]) -> str:
    """Which job, where and when, each after a comma."""
    place = outcome.host or outcome.site
    facts = [
        outcome.job_id and f"job {outcome.job_id}",
        place and f"on {place}" + (f" ({outcome.site})" if outcome.host and outcome.site else ""),
        outcome.time and f"ended {clock(outcome.time)}",
    ]
    return "".join(f", {fact}" for fact in facts if fact)


def log_lines(outcome: Outcome) -> list[str]:
    tail = (outcome.log or "").rstrip()
    return [line.rstrip("\r").expandtabs() for line in tail.split("\n")] if tail else []


def rows(
    outcome: Outcome, decision: Decision | None, log: Sequence[str]
) -> list[tuple[str, Sequence[str]]]:
    """Labels, each with its lines. They are not yet safe to show."""
    note = [f"({outcome.log_note})"] if outcome.log_note else []
    found: list[tuple[str, Sequence[str]]] = [
        *((resource, [figures]) for resource, figures in _uses(outcome)),
        ("evidence", list(_evidence(outcome))),
        ("findings", list(_findings(outcome))),
        ("log", [*log, *note]),
    ]
    if decision and (decision.cause or decision.action != "succeed"):
        found += [
            ("rule", [decision.rule or ""]),
            ("decision", [f"{decision.action}: {decision.reason}"]),
            ("budget", [_budget(decision)]),
            ("changed", list(_changes(outcome, decision))),
        ]
    return [(label, lines) for label, lines in found if any(lines)]


def _uses(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Each request beside its use."""
    for resource, request, use in RESOURCES:
        figures = [
            f"{verb} {show_field(outcome, name)}"
            for verb, name in (("asked for", request), ("used", use))
            if getattr(outcome, name) is not None
        ]
        if figures:
            yield resource, ", ".join(figures)


def _evidence(outcome: Outcome) -> Iterator[str]:
    codes = [
        f"{words} {getattr(outcome, name)}"
        for name, words in _EVIDENCE.items()
        if getattr(outcome, name) is not None
    ]
    if codes:
        yield ", ".join(codes)
    if outcome.hold_code is not None or outcome.hold_reason:
        code = f" {outcome.hold_code}:{outcome.hold_subcode or 0}" if outcome.hold_code else ""
        yield f"hold{code}" + (f": {outcome.hold_reason}" if outcome.hold_reason else "")
    if outcome.remove_reason is not None:
        yield f"removed: {outcome.remove_reason}"
    if outcome.message:
        yield outcome.message
    if outcome.checkpointed:
        yield "it committed a new checkpoint"
    if outcome.reruns:
        hosts = {str(run.get("host") or "?"): 0 for run in outcome.reruns if isinstance(run, dict)}
        yield f"{counted(len(outcome.reruns), 'earlier run')} in the queue, on {some(hosts)}"


def _findings(outcome: Outcome) -> Iterator[str]:
    """Those that are words. `explain --json` has the rest."""
    for name, value in outcome.findings.items():
        items = value if isinstance(value, list) else [value]
        if value and all(isinstance(item, (str, int, float)) for item in items):
            yield f"{name.replace('_', ' ')}: {some(map(str, items), 10)}"


def _budget(decision: Decision) -> str:
    if decision.free:
        return f"none spent: {_FREE.get(decision.free, decision.free)}"
    if decision.retries_left is None:
        return ""
    return f"{counted(decision.retries_left, 'retry', 'retries')} left"


def _changes(outcome: Outcome, decision: Decision) -> Iterator[str]:
    """How the next attempt differs."""
    if decision.action != "retry":
        return
    for resource, request, _ in RESOURCES:
        if resource in decision.grown:
            yield f"{resource} {show_field(outcome, request)} -> {show_field(decision, request)}"
    if decision.delay_s:
        yield f"waits {show_time(decision.delay_s)}"
    if decision.avoid_hosts or decision.avoid_sites:
        yield f"avoids {some([*decision.avoid_hosts, *decision.avoid_sites], 10)}"


def overrides(resubmit: Resubmit) -> str:
    names = ("memory_mb", "disk_mb", "runtime_s", "cpus", "priority", "allow_sites", "deny_sites")
    return "; ".join(
        f"{field_name(name)} {show_field(resubmit, name)}"
        for name in names
        if getattr(resubmit, name) not in (None, (), [])
    )


def field_name(name: str) -> str:
    return name.removesuffix("_mb").removesuffix("_s").replace("_", " ")
