"""Words a notice: what happened, to how many nodes, and the command to type next."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from crabwrap.analysis.cures import explain_command
from crabwrap.analysis.groups import some_nodes
from crabwrap.core.notices import Concern
from crabwrap.core.text import command_line, counted, printable

MOST_NAMES = 20
_MOST_CONCERNS = 6
_HEADLINES = {  # while it lasts, and once it has passed
    "parked": ("{} parked, waiting for you", "{} had parked, but that has passed"),
    "paused": ("paused, with {} waiting", "a pause of {} has ended"),
    "quarantined": (
        "jobs are kept off a place where {} failed",
        "a place had failed {}, and is open again",
    ),
    "stuck": ("{} idle, with no known machine to match", "{} had no machine, but that has passed"),
    "failed": ("{} failed for good", "{} had failed, before a resubmit"),
}


@dataclass(frozen=True)
class Notice:
    """Its fields are those of the JSON that a command gets."""

    event: str
    dag: str
    nodes: list[str]
    count: int
    text: str  # its first line can stand alone


def notice_of(event: str, dag: str, concerns: Sequence[Concern]) -> Notice:
    """From all that is held for one event."""
    concerns = sorted(concerns, key=lambda each: (each.has_passed, -len(each.nodes)))
    nodes = dict.fromkeys((each.dag, name) for each in concerns for name in each.nodes)
    shown = concerns[:_MOST_CONCERNS]
    if event == "ended":
        headline, *lines = concerns[0].text.split("\n")
        lines = [f"  {line}" for line in lines]
    else:
        has_passed = concerns[0].has_passed  # and so have all the others
        said = _HEADLINES[event][has_passed].format(counted(len(nodes), "node"))
        headline = f"{os.path.basename(dag)}: {said}."
        lines = [line for each in shown for line in _lines(each, dag)]
    if rest := len(concerns) - len(shown):
        lines.append(f"  and {rest:,} more of other sorts")
    cures = [cure for each in shown if not each.has_passed for cure in _cures(each)]
    # What holds for all of them comes last.
    cures = list(dict.fromkeys(reversed(cures)))[::-1]
    cures += [command_line("crabwrap", "status", dag)] * bool(rest or not cures)
    lines = [headline, *lines, f"Next, on {os.uname().nodename}:", *(f"  {c}" for c in cures)]
    names = [name for _, name in nodes][:MOST_NAMES]
    return Notice(event, dag, names, len(nodes), "\n".join(map(printable, lines)))


def trial_notice(dag: str) -> Notice:
    text = f"This is a trial notice from crabwrap on {os.uname().nodename}. Nothing needs you."
    return Notice("trial", dag, [], 0, printable(text))


def _cures(concern: Concern) -> Sequence[str]:
    if concern.event not in ("parked", "failed"):
        return concern.cures
    return [explain_command(concern.dag, next(iter(concern.nodes))), *concern.cures]


def _lines(concern: Concern, top: str) -> list[str]:
    first, *others = concern.text.split("\n")
    if concern.event in ("parked", "failed", "stuck"):
        first = f"{len(concern.nodes):,} x {first}"
    who = some_nodes(list(concern.nodes)) + f" in {concern.dag}" * (concern.dag != top)
    since = "Resubmitted since." if concern.event == "failed" else "This has passed since."
    others = [who.strip(), *others, since * concern.has_passed]
    return [f"  {first}", *(f"      {line}" for line in others if line)]
