"""One screen about a DAG of any size, which ends with the commands to type next."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.text import Text

from crabwrap.analysis.dagman import as_last_time
from crabwrap.analysis.standing import NodeStatus, Status
from crabwrap.analysis.waits import doubt_in_words, kind_in_words, pause_in_words
from crabwrap.cli.terminal import clock, text
from crabwrap.condor.rescue import latest_rescue
from crabwrap.core.causes import OUT_OF
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Size
from crabwrap.core.text import LONGEST_MESSAGE, command_line, counted, shortened, some
from crabwrap.core.units import round_up, show_amount, show_time
from crabwrap.store.pack import pack_file
from crabwrap.store.paths import short_path

_MOST_GROUPS = 6
_MOST_LINES = 3  # in each other section
_LONGEST = LONGEST_MESSAGE + 200  # a message, and what we say around it
_MANY_NODES = 1000  # whose files are worth packing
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


@dataclass
class _Group:
    """Nodes of one DAG that stand alike, for one reason."""

    status: Status
    title: str
    nodes: list[NodeStatus] = field(default_factory=list)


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
    groups = {state: _groups(status, state) for state in _HEADINGS}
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
        most = _MOST_LINES * 2
        rest = [f"and {len(listed) - most:,} more: --json has them all"] * (len(listed) > most)
        lines += _section(heading, [text(line) for line in listed[:most] + rest])
    if status.thrifty_saving:
        lines += [Text(), text(str(status.thrifty_saving))]
    lines += _section("Next", [text(line) for line in dict.fromkeys(_next(status, groups))])
    return Text("\n").join(lines)


def _title(status: Status) -> Text:
    dagman = status.dagman
    about = _ENDS.get(dagman.state, f"DAGMan {dagman.cluster}")
    if dagman.state == "held":
        about += f": {dagman.note}"
    about += ", without crabwrap" * status.is_plain
    name, state = text(short_path(status.paths.source), "bold"), status.state
    if status.is_halted and state != "held":
        state = "halted"
        about += ": running jobs finish, and then it ends" * dagman.is_alive
    return Text.assemble(name, ": ", text(state, _STYLES.get(state, "")), text(f" ({about})"))


def _line(message: str, style: str = "") -> Text:
    return text(shortened(message, _LONGEST), style)


def _some(names: list[str]) -> str:
    """Long names tend to differ at their ends."""
    return some([shortened(name, 60) for name in names[:3]] + names[3:])


def _section(heading: str, lines: list[Text]) -> list[Text]:
    return [Text(), Text(heading, "bold"), *(Text("  ") + line for line in lines)] if lines else []


def _groups(top: Status, state: str) -> list[_Group]:
    groups: dict[tuple[object, ...], _Group] = {}
    for status in top.with_inner():
        for node in status.nodes.values():
            if node.state == state and node.name not in status.inner:
                title = _about(node)
                what, _, line = title.partition(": ")
                words = re.split(r"""[\s'":,;()]+""", re.sub(r"\S*\d\S*", "#", line))
                key = (id(status), what, *("#" if word == node.name else word for word in words))
                if key not in groups:
                    groups[key] = _Group(status, title)
                groups[key].nodes.append(node)
    return sorted(groups.values(), key=lambda group: -len(group.nodes))


def _about(node: NodeStatus) -> str:
    failure = node.failure
    if node.state == "held" or not failure or (node.state == "waiting" and not node.not_before):
        return f"{node.state}: {node.reason}" if node.state == "held" else node.reason
    if failure.cause == "script" and failure.line:
        return failure.line  # which names the script, and its code
    what = (
        f"out of {failure.cause}"
        if failure.cause in OUT_OF
        else f"{failure.cause} {failure.code or ''}".strip()
    )
    if failure.amount:
        most = ", the most that its machines have" * failure.is_most
        return f"{what} at {show_amount(failure.cause, failure.amount)}{most}"
    return f"{what}: {failure.line}" if failure.line else what


def _group_lines(top: Status, state: str, groups: list[_Group]) -> Iterator[Text]:
    most = _MOST_GROUPS if state == "failed" else _MOST_LINES
    for group in groups[:most]:
        names, status = [node.name for node in group.nodes], group.status
        yield Text.assemble(text(f"{len(names):,} x ", "bold"), _line(group.title))
        who = _some(names)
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
                who += f"; {'blocks' if len(names) == 1 else 'they block'} {_some(sorted(blocked))}"
        yield _line(f"    {who}", "dim")
    rest = groups[most:]
    if rest:
        nodes = counted(sum(len(group.nodes) for group in rest), "more node")
        yield text(f"and {nodes}, in {counted(len(rest), 'other way')}: --json has them all")


def _unmatched(top: Status) -> Iterator[str]:
    for status in top.with_inner():
        for group in status.unmatched:
            yield f"{_some(group.nodes)}: {group.reason}"


def _learned(top: Status) -> Iterator[str]:
    for status in top.with_inner():
        knowledge = status.knowledge
        for pause in knowledge.pauses.values() if status.dagman.is_alive else ():
            trial = "" if pause.is_local else f" Next trial: {clock(pause.next_trial)}."
            ends = clock(door.pause_ends(pause, status.policy))
            end = f"It ends at {ends}, unless more fail" if pause.is_local else f"It ends by {ends}"
            yield f"{shortened(pause_in_words(pause), _LONGEST)}{trial} {end}."
        for doubt in knowledge.doubts.values() if status.dagman.is_alive else ():
            when = f" after {clock(doubt.until)}" if doubt.until > time.time() else ""
            said = shortened(doubt_in_words(doubt), _LONGEST)
            yield f"{said}. If those few fail{when}, they all do."
        avoiding = [node for node in status.nodes.values() if node.avoids and node.state == "idle"]
        if avoiding:
            yield f"{_some([node.name for node in avoiding])}: {avoiding[0].avoids}"
        for level, bars in knowledge.barred.items():
            for name, bar in bars.items():
                until = f"in quarantine until {clock(bar.until)}" if bar.until else "out"
                whom = some(list(filter(None, map(status.kind_name, bar.works))))
                until += f", for {whom}" if whom else ""
                until += ", from your experience" * bar.is_inherited
                yield shortened(f"The {level} {name} is {until}: {bar.why}", _LONGEST)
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


def _next(status: Status, groups: dict[str, list[_Group]]) -> Iterator[str]:
    dag, dagman = _argument(short_path(status.paths.source)), status.dagman
    stopped = [*groups["failed"][:_MOST_GROUPS], *groups["parked"][:_MOST_LINES]]
    explained = next((group for group in stopped if group.nodes[0].failure), None)
    if explained:
        name = explained.nodes[0].name
        source = _argument(short_path(explained.status.paths.source))
        yield command_line("crabwrap", "explain", source, *["--"] * name.startswith("-"), name)
    if dagman.state == "held":
        yield command_line("condor_release", str(dagman.cluster))
    for group in groups["held"][:_MOST_LINES]:
        yield from _release(group)
    for group in stopped:
        yield from _with_more(dag, group)
    for each in status.with_inner():
        yield from (group.cure for group in each.unmatched[:_MOST_LINES])
    if status.is_plain:
        yield from _take_over(status, dag)
    elif status.is_halted:
        yield from _after_halt(status, dag)
    elif status.is_discarded:
        yield as_last_time(status.paths, "crabwrap", "submit") + "  # starts over"
    elif any(each.is_paused for each in status.with_inner()):
        yield command_line("crabwrap", "resubmit", dag) + "  # ends the pause"
    elif dagman.is_alive and any(each.knowledge.doubts for each in status.with_inner()):
        yield command_line("crabwrap", "resubmit", dag) + "  # once mended: ends the wait"
    elif stopped or status.state == "failed":
        when = "  # once the causes are mended" * bool(stopped or dagman.exit_code)
        yield command_line("crabwrap", "resubmit", dag) + when
    elif status.state == "pending" and not status.paths.by_hand:
        yield command_line("crabwrap", "submit", dag)
    elif status.state == "running":
        yield command_line("crabwrap", "status", dag, "--watch")
    elif status.state == "succeeded" and _is_worth_cleaning(status):
        yield command_line("crabwrap", "clean", dag) + "  # packs the nodes' files into one"


def _after_halt(status: Status, dag: str) -> Iterator[str]:
    for inner in status.with_inner():
        if inner.dagman.is_alive and not inner.is_halted:
            halt = command_line("touch", f"{_argument(short_path(inner.paths.source))}.halt")
            yield f"{halt}  # or the DAG waits for all of that sub-DAG"
    if status.dagman.is_alive and os.path.exists(f"{dag}.halt"):
        yield command_line("rm", f"{dag}.halt") + "  # ends the halt, but not on DAGMan 25"
    when = "once it has ended: " * status.dagman.is_alive
    yield command_line("crabwrap", "resubmit", dag) + f"  # {when}goes on from here"


def _take_over(status: Status, dag: str) -> Iterator[str]:
    """From plain DAGMan, with no work lost."""
    submit = as_last_time(status.paths, "crabwrap", "submit")
    if status.dagman.is_alive:
        if not status.is_halted:
            yield command_line("touch", f"{dag}.halt") + "  # to take it over: no more nodes start"
        if held := [node.job for node in status.nodes.values() if node.job][:20]:
            ids = (f"{job.cluster}.{job.proc}" for job in held)
            yield command_line("condor_rm", *ids) + "  # or a halted DAG waits for its held jobs"
        yield command_line("crabwrap", "status", dag, "--watch") + "  # until its jobs have ended"
        yield f"{submit}  # then: its finished nodes stay finished"
    elif status.state != "succeeded":
        source = status.paths.source
        has_rescue = bool(latest_rescue(source)) or os.path.exists(f"{source}.lock")
        yield submit + "  # its finished nodes stay finished" * has_rescue


def _is_worth_cleaning(top: Status) -> bool:
    loose = (each for each in top.with_inner() if not os.path.exists(pack_file(each.paths.folder)))
    return sum(len(each.nodes) for each in loose) >= _MANY_NODES


def _argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _release(group: _Group) -> Iterator[str]:
    """We leave some holds alone: a person's, and a job's that would lose its checkpoint."""
    jobs = [node.job for node in group.nodes[:20] if node.job]
    ids = [f"{job.cluster}.{job.proc}" for job in jobs]
    more = group.nodes[0].more_to_release
    if more:
        yield command_line("condor_qedit", *ids, *map(str, more))
    yield command_line("condor_release", *ids)


def _with_more(dag: str, group: _Group) -> Iterator[str]:
    failure = group.nodes[0].failure
    amounts = [node.failure.worth_asking or 0 for node in group.nodes if node.failure]
    amount = round_up(max(amounts, default=0))
    if failure and amount:
        value = show_time(amount) if failure.cause == "runtime" else f"{amount}MB"
        names = [node.name for node in group.nodes]
        if len(names) > 5 or any(name.startswith("-") for name in names):
            names = ["--cause", failure.cause]
        yield command_line("crabwrap", "resubmit", dag, *names, f"--{failure.cause}", value)
