"""The commands that a person should type next. Each works as pasted, from this directory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from crabwrap.analysis.dagman import as_last_time
from crabwrap.analysis.groups import Group
from crabwrap.analysis.standing import Status
from crabwrap.condor.rescue import latest_rescue
from crabwrap.core.text import command_line
from crabwrap.core.units import round_up, show_time
from crabwrap.store.pack import pack_file
from crabwrap.store.paths import as_argument, short_path

MOST_FAILED_GROUPS = 6
MOST_GROUPS = 3  # of any other state
_MANY_NODES = 1000  # whose files are worth packing


def next_steps(status: Status, groups: Mapping[str, list[Group]]) -> Iterator[str]:
    """`groups` are by state: failed, parked and held. A command can come twice."""
    dag, dagman = as_argument(short_path(status.paths.source)), status.dagman
    stopped = [*groups["failed"][:MOST_FAILED_GROUPS], *groups["parked"][:MOST_GROUPS]]
    explained = next((group for group in stopped if group.nodes[0].failure), None)
    if explained:
        yield explain_command(explained.status.paths.source, explained.nodes[0].name)
    if dagman.state == "held":
        yield command_line("condor_release", str(dagman.cluster))
    for group in groups["held"][:MOST_GROUPS]:
        yield from _release(group)
    for group in stopped:
        yield from with_more(dag, group)
    for each in status.with_inner():
        yield from (group.cure for group in each.unmatched[:MOST_GROUPS])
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


def explain_command(source: str, name: str) -> str:
    dag = as_argument(short_path(source))
    return command_line("crabwrap", "explain", dag, *["--"] * name.startswith("-"), name)


def _after_halt(status: Status, dag: str) -> Iterator[str]:
    for inner in status.with_inner():
        if inner.dagman.is_alive and not inner.is_halted:
            halt = command_line("touch", f"{as_argument(short_path(inner.paths.source))}.halt")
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


def _release(group: Group) -> Iterator[str]:
    """We leave some holds alone: a person's, and a job's that would lose its checkpoint."""
    jobs = [node.job for node in group.nodes[:20] if node.job]
    ids = [f"{job.cluster}.{job.proc}" for job in jobs]
    more = group.nodes[0].more_to_release
    if more:
        yield command_line("condor_qedit", *ids, *map(str, more))
    yield command_line("condor_release", *ids)


def with_more(dag: str, group: Group) -> Iterator[str]:
    failure = group.nodes[0].failure
    amounts = [node.failure.worth_asking or 0 for node in group.nodes if node.failure]
    amount = round_up(max(amounts, default=0))
    if failure and amount:
        value = show_time(amount) if failure.cause == "runtime" else f"{amount}MB"
        names = [node.name for node in group.nodes]
        if len(names) > 5 or any(name.startswith("-") for name in names):
            names = ["--cause", failure.cause]
        yield command_line("crabwrap", "resubmit", dag, *names, f"--{failure.cause}", value)
