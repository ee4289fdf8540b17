"""Finds in a DAG's status what a person should be told."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from crabwrap.analysis.cures import next_steps, with_more
from crabwrap.analysis.groups import Group, groups_of
from crabwrap.analysis.standing import NodeStatus, Status
from crabwrap.analysis.waits import bar_in_words, clock, pause_with_its_end
from crabwrap.core.notices import Concern
from crabwrap.core.text import command_line, counted, shortened

_ByPlace = defaultdict[str, list[NodeStatus]]  # by the name of a host or site
_MOST_GROUPS = 5  # that a run's end lists
_ENDS = {"removed": "was removed", "died": "has died: DAGMan is no longer in the queue"}


def concerns_of(top: Status) -> list[Concern]:
    found = [_of_group(top, "parked", group) for group in groups_of(top, "parked")]
    found += [_of_group(top, "failed", group) for group in groups_of(top, "failed")]
    for status in top.alive():
        failed = _failed_by_place(status)
        found += [
            *_pauses(top, status, failed),
            *_quarantines(top, status, failed),
            *_stuck(status),
        ]
    return [*found, end_of(top)] if top.dagman.has_ended else found


def _nodes(nodes: Iterable[NodeStatus]) -> dict[str, int]:
    return {node.name: node.resubmits for node in nodes}


def _resubmit(top: Status, why: str) -> str:
    return f"{command_line('crabwrap', 'resubmit', top.paths.source)}  # {why}"


def _of_group(top: Status, event: str, group: Group) -> Concern:
    nodes, first = _nodes(group.nodes), group.nodes[0]
    cures = [*with_more(top.paths.source, group), _resubmit(top, "once the causes are mended")]
    # A failure that outlives a resubmit is news.
    key = f"{group.sort} {max(nodes.values())}" if event == "failed" else group.sort
    text = shortened(group.title)
    if event == "parked" and first.failure:
        text += f"\n{shortened(first.reason)}"
    dag = group.status.paths.source
    return Concern(event=event, key=key, dag=dag, text=text, nodes=nodes, cures=cures)


def _pauses(top: Status, status: Status, failed: _ByPlace) -> Iterator[Concern]:
    for work, pause in status.knowledge.pauses.items():
        if pause.is_local:  # to a person, that is a quarantine
            there = {n.name for place in (*pause.hosts, *pause.sites) for n in failed[place]}
            nodes = [node for node in status.nodes.values() if node.name in there]
        else:
            nodes = [node for node in status.nodes.values() if node.pause is pause]
        yield Concern(
            event="quarantined" if pause.is_local else "paused",
            key=f"{work} {pause.since}",
            dag=status.paths.source,
            text=pause_with_its_end(status, pause),
            nodes=_nodes(nodes),
            cures=[_resubmit(top, "ends the pause, once the cause is mended")],
        )


def _quarantines(top: Status, status: Status, failed: _ByPlace) -> Iterator[Concern]:
    """Not a person's ban, nor what another DAG has found and told of."""
    hosts = ("crabwrap", "hosts", top.paths.source)
    for level, bars in status.knowledge.barred.items():
        for name, bar in bars.items():
            if bar.until and not bar.is_inherited:
                yield Concern(
                    event="quarantined",
                    key=f"{level} {name} {bar.since}",
                    dag=status.paths.source,
                    text=bar_in_words(status, level, name, bar),
                    nodes=_nodes(failed[name]),
                    cures=[
                        command_line(*hosts),
                        command_line(*hosts, f"--ban={name}") + "  # keeps jobs off it for good",
                    ],
                )


def _failed_by_place(status: Status) -> _ByPlace:
    """In one pass over the nodes, since a DAG can have hundreds of quarantines."""
    found: _ByPlace = defaultdict(list)
    for node in status.nodes.values():
        for place in filter(None, node.failed_at):
            found[place].append(node)
    return found


def _stuck(status: Status) -> Iterator[Concern]:
    for group in status.unmatched:
        yield Concern(
            event="stuck",
            key=group.reason,
            dag=status.paths.source,
            text=group.reason,
            nodes=_nodes(status.nodes[name] for name in group.nodes),
            cures=[group.cure],
        )


def end_of(top: Status) -> Concern:
    """Its nodes are those that did not succeed, with the guilty ones first."""
    dag, dagman = top.paths.source, top.dagman
    groups = {state: groups_of(top, state) for state in ("failed", "parked", "held")}
    stopped = [*groups["failed"], *groups["parked"]]
    left = [node for group in stopped for node in group.nodes]
    if top.state != "succeeded":
        left += [n for n in top.nodes.values() if n.state not in ("succeeded", "failed", "parked")]
    how = "was halted" if top.is_halted else _ENDS.get(dagman.state, f"has {top.state}")
    lines = [f"{os.path.basename(dag)} {how}, with {top.progress}."]
    lines.append(f"It ran as job {dagman.cluster}, from {clock(dagman.submitted, dated=True)}.")
    for group in stopped[:_MOST_GROUPS]:
        lines.append(f"{len(group.nodes):,} x {shortened(group.title)}")
    if rest := stopped[_MOST_GROUPS:]:
        lines.append(f"and {counted(sum(len(group.nodes) for group in rest), 'more node')}")
    lines += [shortened(warning).replace("\n", " ") for warning in top.warnings[-_MOST_GROUPS:]]
    report = command_line("crabwrap", "report", dag) + "  # where the hours went"
    return Concern(
        event="ended",
        key=str(dagman.cluster),
        dag=dag,
        text="\n".join(lines),
        nodes=_nodes(left),
        cures=[*dict.fromkeys(next_steps(top, groups)), report],
    )
