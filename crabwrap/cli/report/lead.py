"""The top of the page, for each DAG or history: is it done, and who must do what."""

from __future__ import annotations

import os
import socket
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from crabwrap.analysis.cures import MOST_FAILED_GROUPS, next_steps
from crabwrap.analysis.groups import Group, groups_of, some_nodes
from crabwrap.analysis.report.subjects import Subject
from crabwrap.analysis.report.troubles import STOPPED, Trouble
from crabwrap.analysis.standing import Status
from crabwrap.analysis.waits import pause_in_words
from crabwrap.cli.status_view import counts_line
from crabwrap.core.text import command_line, counted
from crabwrap.store.paths import short_path

_MOST_LINES = 10  # of sub-DAGs, and of warnings
_BAR = ("succeeded", "running", "idle", "waiting", "held", "parked", "failed", "futile", "pending")


@dataclass
class Item:
    """Some nodes that stand alike."""

    state: str
    count: str
    title: str
    about: str = ""


@dataclass
class Lead:
    label: str
    tone: str  # the state whose colour it takes
    headline: str
    counts: str
    bar: dict[str, int]  # nodes, by state
    notes: list[str] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    who: str = ""  # is to type the commands, and where
    commands: list[str] = field(default_factory=list)


def lead_of(subject: Subject, troubles: Sequence[Trouble]) -> Lead:
    status = subject.status
    if not status:
        return _of_history(subject, troubles)
    groups = {state: groups_of(status, state) for state in STOPPED}
    counts, errors = status.counts, {t.name: t.error for t in troubles if not t.dag}
    shown = {**groups, "failed": _by_error(status, groups["failed"], errors)}
    lead = Lead(
        subject.label,
        _tone(status),
        _headline(status, has_run=bool(subject.nodes)),
        counts_line(status).plain,
        {state: counts[state] for state in _BAR if counts[state]},
        [*_dagman(status), *_at_most(_inner(status), "unfinished sub-DAG")],
        [item for state, found in shown.items() for item in _items(status, state, found)],
    )
    lead.items += _idle(status)
    lead.notes += _at_most(_warnings(subject, status), "warning")
    if steps := list(dict.fromkeys(next_steps(status, groups))):
        lead.commands = [command_line("cd", os.getcwd()), *steps]  # their paths start from here
        owner = f"Its owner, {subject.owner}," if subject.owner else "Its owner"
        lead.who = f"{owner} can type this on {socket.gethostname()}:"
        if _goes_on_by_itself(status, groups):
            lead.who = f"Nobody needs to do anything. To follow it, i{lead.who[1:]}"
    return lead


def moment(when: float) -> str:
    """With its date and zone, since the reader may be elsewhere and later."""
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(when))


def _of_history(subject: Subject, troubles: Sequence[Trouble]) -> Lead:
    states = Counter(trouble.state for trouble in troubles if trouble.state != "succeeded")
    done = subject.nodes - sum(states.values())
    bar = {"succeeded": done, "failed": states["failed"], "pending": states["pending"]}
    words = ("succeeded", "failed when last tried", "resubmitted")
    parts = [f"{count:,} {said}" for count, said in zip(bar.values(), words) if count]
    notes = [
        "This is a record of the attempts that have ended. It cannot tell whether more nodes or"
        " retries are to come: a report on the DAG itself can."
    ]
    if subject.unfinished_jobs:
        notes.append(f"Where it stops, {counted(subject.unfinished_jobs, 'job')} had not ended.")
    size = counted(subject.nodes, "node")
    return Lead(
        subject.label,
        "pending",
        f"{done:,} of {size} on record succeeded" if parts else "No attempt has ended",
        f"{size}: {', '.join(parts)}" if parts else "",
        {state: count for state, count in bar.items() if count},
        [*notes, *_at_most(iter(subject.warnings), "warning")],
    )


def _headline(status: Status, has_run: bool = False) -> str:
    return f"{_state_in_words(status, has_run)}: {status.progress}"


def _state_in_words(status: Status, has_run: bool) -> str:
    state, dagman = status.state, status.dagman
    if state in ("succeeded", "held"):
        return "Succeeded" if state == "succeeded" else "DAGMan is held"
    if dagman.state in ("removed", "died"):
        return "Removed" if dagman.state == "removed" else "DAGMan has died"
    if status.is_halted:
        return "Halted"
    if state == "running":
        return "Waiting for a person" if status.waits_for_a_person else "Still running"
    if state == "pending":
        return "Not running" if has_run or dagman.state != "none" else "Not started"
    failed = (node.name for node in status.nodes.values() if node.state == "failed")
    roles = {status.graph.plain.get(name, "?")[0] for name in failed}
    return "Failed in its FINAL node" if roles == {"FINAL"} else "Failed"


def _tone(status: Status) -> str:
    is_stopped = status.is_halted or status.waits_for_a_person
    return "parked" if is_stopped and status.dagman.state != "removed" else status.state


def _goes_on_by_itself(status: Status, groups: dict[str, list[Group]]) -> bool:
    is_stuck = any(
        each.unmatched or each.is_paused or each.knowledge.doubts or each.warnings
        for each in status.with_inner()
    )
    is_stopped = any(found for state, found in groups.items() if state != "waiting")
    return status.state == "running" and not (is_stuck or is_stopped or status.is_halted)


def _dagman(status: Status) -> Iterator[str]:
    dagman = status.dagman
    if dagman.cluster:
        said = f"DAGMan {dagman.cluster} was submitted {moment(dagman.submitted)}"
        if dagman.state in ("exited", "removed") and dagman.ended:
            said += f", and {'ended' if dagman.state == 'exited' else 'was removed'}"
            said += f" {moment(dagman.ended)}"
        yield f"{said}."
    if dagman.state == "held":
        yield f"It starts nothing until it is released. Its hold reason: {dagman.note}"
    if status.is_halted and dagman.is_alive:
        yield "It is halted: running jobs finish, and then it ends."
    if status.is_plain:
        yield "Its newest run is plain DAGMan's, without crabwrap."


def _inner(top: Status) -> Iterator[str]:
    """A sub-DAG is one node in its parent's counts."""
    for status in top.with_inner():
        if status is not top and status.state != "succeeded":
            yield f"Sub-DAG {short_path(status.paths.source)}. {_headline(status)}."


def _warnings(subject: Subject, top: Status) -> Iterator[str]:
    for status in top.with_inner():
        label = f"{short_path(status.paths.source)}: " * (status is not top)
        pauses = status.knowledge.pauses.values() if status.dagman.is_alive else ()
        yield from (label + said for said in (*map(pause_in_words, pauses), *status.warnings))
    yield from subject.warnings


def _at_most(lines: Iterator[str], noun: str) -> list[str]:
    listed = list(lines)
    rest = len(listed) - _MOST_LINES
    return listed[:_MOST_LINES] + [f"And {counted(rest, f'more {noun}')}."] * (rest > 0)


def _by_error(top: Status, groups: list[Group], errors: dict[str, str]) -> list[Group]:
    """`status` knows no error of a node with no hooks. `errors` has those from the event log."""
    found = [group for group in groups if group.status is not top or group.nodes[0].failure]
    split: dict[str, Group] = {}
    plain = top.graph.plain
    for group in (group for group in groups if group.status is top and not group.nodes[0].failure):
        for node in group.nodes:
            # Where hooks gave up, the last attempt's error is not why.
            title = errors.get(node.name, group.title) if node.name in plain else group.title
            split.setdefault(title, Group(top, title, title)).nodes.append(node)
    return sorted([*found, *split.values()], key=lambda group: -len(group.nodes))


def _items(top: Status, state: str, groups: list[Group]) -> Iterator[Item]:
    for group in groups[:MOST_FAILED_GROUPS]:
        names, status = [node.name for node in group.nodes], group.status
        about = some_nodes(names)
        about += f" in {short_path(status.paths.source)}." if status is not top else "."
        if state == "waiting" and not status.dagman.is_alive:
            about += " No retry starts until the DAG runs again."
        elif state == "waiting":
            due = [node.not_before for node in group.nodes if node.not_before]
            about += f" The next retry is due {moment(min(due))}." if due else ""
        elif blocked := len(status.graph.below(names) & status.nodes.keys()):
            about += f" {counted(blocked, 'node')} below cannot start."
        if state == "parked":
            about += f" {group.nodes[0].reason}"  # which has the rule's word on the cure
        yield Item(state, f"{len(names):,} {state}", group.title, about)
    if rest := groups[MOST_FAILED_GROUPS:]:
        nodes = sum(len(group.nodes) for group in rest)
        ways = f"in {counted(len(rest), 'other way')}"
        yield Item(state, f"{nodes:,} {state}", ways, "The table of nodes has each.")


def _idle(top: Status) -> Iterator[Item]:
    for status in top.with_inner():
        for group in status.unmatched:
            yield Item(
                "held", f"{len(group.nodes):,} idle", group.reason, f"{some_nodes(group.nodes)}."
            )
