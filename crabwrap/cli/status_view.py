"""One screen about a DAG of any size, which ends with the commands to type next."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from rich.text import Text

from crabwrap.analysis.cures import MOST_FAILED_GROUPS, MOST_GROUPS, next_steps
from crabwrap.analysis.groups import Group, groups_of, some_nodes
from crabwrap.analysis.standing import Status
from crabwrap.analysis.waits import (
    LONGEST_LINE,
    bar_in_words,
    clock,
    doubt_in_words,
    kind_in_words,
    pause_with_its_end,
)
from crabwrap.cli.terminal import text
from crabwrap.core.learn.knowledge import Size
from crabwrap.core.text import counted, shortened, some
from crabwrap.core.units import show_amount
from crabwrap.store.paths import short_path

_MOST_LINES = 6  # in a section that lists no groups
_WIDEST = 50  # a longer path pushes its own line out, and no other
_STYLES = {
    "succeeded": "green",
    "failed": "red",
    "futile": "red",
    "blocked": "red",
    "halted": "yellow",
    "parked": "yellow",
    "held": "yellow",
}
_HEADINGS = {"failed": "Failed", "parked": "Parked", "held": "Held", "waiting": "Waiting"}
_ENDS = {
    "removed": "DAGMan was removed",
    "died": "DAGMan has died: it is no longer in the queue",
    "none": "not submitted",
}


def counts_line(status: Status) -> Text:
    counts = status.counts
    # Nodes below a parked one are no less stuck than those below a failed one: one word has both.
    behind = sum(node.is_blocked and node.state == "pending" for node in status.nodes.values())
    counts["pending"] -= behind
    counts["blocked"] = behind and behind + counts["futile"]
    counts["futile"] *= not behind
    order = (
        "succeeded",
        "running",
        "idle",
        "held",
        "waiting",
        "parked",
        "failed",
        "futile",
        "blocked",
        "pending",
    )
    parts = [
        text(f"{counts[state]:,} {state}", _STYLES.get(state, ""))
        for state in order
        if counts[state]
    ]
    return Text.assemble(f"{counted(len(status.nodes), 'node')}: ", Text(", ").join(parts))


def view(status: Status) -> Text:
    groups = {state: groups_of(status, state) for state in _HEADINGS}
    lines = [_title(status), counts_line(status)]
    for state, found in groups.items():
        lines += _section(_HEADINGS[state], list(_group_lines(status, state, found)))
    for heading, items in (
        ("Idle, with no machine", _unmatched(status)),
        ("Learned", _learned(status)),
        ("Bad files", _bad_files(status)),
        ("Warnings", _warnings(status)),
    ):
        listed = list(items)
        most = _MOST_LINES
        rest = [f"and {len(listed) - most:,} more: --json has them all"] * (len(listed) > most)
        lines += _section(heading, [text(line) for line in listed[:most] + rest])
    if status.thrifty_saving:
        lines += [Text(), text(str(status.thrifty_saving))]
    lines += _section("Next", [text(line) for line in dict.fromkeys(next_steps(status, groups))])
    return Text("\n").join(lines)


def overview(statuses: Sequence[Status]) -> Text:
    """One line for each DAG."""
    rows = [
        (
            _state(each),
            text(each.dagman.cluster or "-"),
            text(short_path(each.paths.source), "bold"),
        )
        for each in statuses
    ]
    for column in zip(*rows):
        width = min(max(cell.cell_len for cell in column), _WIDEST)
        for cell in column:
            cell.pad_right(max(width - cell.cell_len, 0) + 2)
    lines = []
    for status, row in zip(statuses, rows):
        notes = [f"Needs you: {', '.join(status.needs)}"] * bool(status.needs)
        notes += ["Paused by the breaker"] * any(each.is_paused for each in status.with_inner())
        notes += ["Without crabwrap"] * status.is_plain
        notes += [_ENDS[status.dagman.state]] if status.dagman.state in ("removed", "died") else []
        notes += [counted(n, "warning")] if (n := len(list(_warnings(status)))) else []
        lines.append(Text.assemble(*row, counts_line(status), *(text(f". {n}") for n in notes)))
    return Text("\n").join(lines)


def _state(status: Status) -> Text:
    state = "halted" if status.is_halted and status.state != "held" else status.state
    return text(state, _STYLES.get(state, ""))


def _title(status: Status) -> Text:
    dagman = status.dagman
    about = _ENDS.get(dagman.state, f"DAGMan {dagman.cluster}")
    if dagman.state == "held":
        about += f": {dagman.note}"
    about += ", without crabwrap" * status.is_plain
    if status.is_halted and dagman.state == "running":
        about += ": running jobs finish, and then it ends"
    name = text(short_path(status.paths.source), "bold")
    return Text.assemble(name, ": ", _state(status), text(f" ({about})"))


def _line(message: str, style: str = "") -> Text:
    return text(shortened(message, LONGEST_LINE), style)


def _section(heading: str, lines: list[Text]) -> list[Text]:
    return [Text(), Text(heading, "bold"), *(Text("  ") + line for line in lines)] if lines else []


def _group_lines(top: Status, state: str, groups: list[Group]) -> Iterator[Text]:
    most = MOST_FAILED_GROUPS if state == "failed" else MOST_GROUPS
    for group in groups[:most]:
        names, status = [node.name for node in group.nodes], group.status
        yield Text.assemble(text(f"{len(names):,} x ", "bold"), _line(group.title))
        who = some_nodes(names)
        if status is not top:
            who += f" in {short_path(status.paths.source)}"
        if state == "waiting":
            first = min(group.nodes, key=lambda node: node.not_before or 0)
            if first.not_before:
                until = "until" if len(names) == 1 else "the first until"
                who += f"; {until} {clock(first.not_before)}. {first.reason}"
        else:
            blocked = [name for name in status.graph.below(names) if name in status.nodes]
            if blocked:
                verb = "blocks" if len(names) == 1 else "they block"
                who += f"; {verb} {some_nodes(sorted(blocked))}"
        yield _line(f"    {who}", "dim")
    rest = groups[most:]
    if rest:
        nodes = counted(sum(len(group.nodes) for group in rest), "more node")
        yield text(f"and {nodes}, in {counted(len(rest), 'other way')}: --json has them all")


def _unmatched(top: Status) -> Iterator[str]:
    for status in top.with_inner():
        for group in status.unmatched:
            yield f"{some_nodes(group.nodes)}: {group.reason}"


def _learned(top: Status) -> Iterator[str]:
    for status in top.with_inner():
        knowledge = status.knowledge
        for pause in knowledge.pauses.values() if status.dagman.is_alive else ():
            yield pause_with_its_end(status, pause)
        for doubt in knowledge.doubts.values() if status.dagman.is_alive else ():
            when = f" after {clock(doubt.until)}" if doubt.until > time.time() else ""
            said = shortened(doubt_in_words(doubt), LONGEST_LINE)
            yield f"{said}. If those few fail{when}, they all do."
        avoiding = [node for node in status.nodes.values() if node.avoids and node.state == "idle"]
        if avoiding:
            yield f"{some_nodes([node.name for node in avoiding])}: {avoiding[0].avoids}"
        for level, bars in knowledge.barred.items():
            yield from (bar_in_words(status, level, *each) for each in bars.items())
        for work, sizes in knowledge.sizes.items():
            amounts = " and ".join(_size_in_words(*each) for each in sizes.items())
            is_inherited = any(size.is_inherited for size in sizes.values())
            whose = "earlier runs, in your experience," if is_inherited else "their siblings"
            who = kind_in_words(status.kind_name(work))
            yield f"{who} start with {amounts}, which {whose} needed."


def _size_in_words(resource: str, size: Size) -> str:
    about = "about " * bool(size.slope)
    notes = [f"not {show_amount(resource, size.asked)}"] * (size.amount < size.asked)
    notes += ["by the size of their input"] * bool(size.slope)
    said = f"{about}{show_amount(resource, size.for_input(resource, None))} of {resource}"
    return f"{said} ({'; '.join(notes)})" if notes else said


def _bad_files(top: Status) -> Iterator[str]:
    for status in top.with_inner():
        for name, facts in status.bad_files.items():
            yield f"{name} is {facts['kind'] or 'bad'}" + f", at {some(facts['sites'], 10)}" * bool(
                facts["sites"]
            )


def _warnings(top: Status) -> Iterator[str]:
    for status in top.with_inner():
        label = f"{short_path(status.paths.source)}: " if status is not top else ""
        yield from (label + warning.replace("\n", " ") for warning in reversed(status.warnings))
