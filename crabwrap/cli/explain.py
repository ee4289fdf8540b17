"""`crabwrap explain`."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator

import click
from rich.text import Text

from crabwrap.analysis.dagman import dagman_of, newer_plain_dagman
from crabwrap.analysis.waits import clock
from crabwrap.cli import attempts
from crabwrap.cli.options import DAG
from crabwrap.cli.terminal import console, text
from crabwrap.condor.rescue import latest_rescue, read_rescue
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.node import Attempt, Node, Renewal
from crabwrap.core.policy import Policy
from crabwrap.core.text import command_line, counted, nearest
from crabwrap.core.units import show_time
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.bulletin import peek_bulletin
from crabwrap.store.node import has_state, peek_node
from crabwrap.store.paths import Paths, locate
from crabwrap.store.source import read_nodes

_STYLES = {"succeed": "green", "retry": "yellow", "park": "yellow"}
_MOST_COMPARED = 5000  # names, in search of the one that was meant


@click.command("explain")
@click.argument("dag", type=DAG)
@click.argument("node")
@click.option(
    "--lines",
    metavar="N",
    type=click.IntRange(min=0),
    default=10,
    show_default=True,
    help="How much of each attempt's log tail to show.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def explain_command(dag: str, node: str, lines: int, as_json: bool) -> None:
    """Show each attempt of one node, and why it was decided so.

    \b
    Examples:
      crabwrap explain my.dag fit_17
      crabwrap explain my.dag fit_17 --lines 50
      crabwrap explain my.dag fit_17 --json
    """
    paths, state = _find(locate(dag), dag, node)
    if as_json:
        told = [
            {"outcome": one.outcome.to_json(), "decision": one.decision.to_json()}
            for one in state.attempts
        ]
        click.echo(json.dumps({"node": state.name, "attempts": told}))
        return
    policy = policy_in_force(paths.folder, keep=False)[0] if state.not_before else Policy()
    waits = peek_bulletin(paths.folder).waits
    is_held = bool(state.entries) and state.held_until(waits) is not None
    out = console()
    present = _by_dagman(paths, state) or _present(state, policy, dag, is_held)
    for line in (*_story(state, lines), Text(), *map(text, present)):
        out.print(line)


def _find(top: Paths, dag: str, node: str) -> tuple[Paths, Node]:
    """The DAG's own node, else a sub-DAG's."""
    dags = [top, *top.inner()]
    names: list[str] = []
    for paths in dags:
        state = _state_in(paths, node)
        if state:
            return paths, state
        names += _names_in(paths)
        if node in names:
            return paths, Node(name=node)
    alike = sorted(names, key=lambda name: -len(os.path.commonprefix([name.lower(), node.lower()])))
    close = nearest(node, alike[:_MOST_COMPARED])
    listing = command_line("crabwrap", "status", dag, "--json")
    cure = f"Did you mean {close}?" if close else f"List them with: {listing}"
    raise CrabwrapError(f"{dag} has no node {node}. {cure}")


def _names_in(paths: Paths) -> list[str]:
    graph = paths.folder.read(paths.folder.graph_file, mend=False)
    if graph:
        return list(graph.get("names", ()))
    if not os.path.isfile(paths.source):
        return []
    return [node.name for node in read_nodes(paths, os.getcwd()).nodes]


def _state_in(paths: Paths, node: str) -> Node | None:
    path = paths.folder.node_file(node)
    if not has_state(paths.folder, node):
        return None
    state = peek_node(paths.folder, path)
    if not state:
        raise CrabwrapError(f"{path} is damaged. The node's next hook will set it aside.")
    return state


def _story(state: Node, lines: int) -> Iterator[Text]:
    counts = [counted(len(state.attempts), "attempt")]
    if state.history.resubmits:
        counts.append(counted(state.history.resubmits, "resubmit"))
    yield Text.assemble(text(state.name, "bold"), f": {', '.join(counts)}")
    number = 0
    for entry in state.entries:
        yield Text()
        if isinstance(entry, Renewal):
            line = entry.resubmit
            when = f" at {clock(line.time)}" if line.time else ""
            given = attempts.overrides(line)
            said = f"Resubmitted{when}" + (f", with {given}" if given else "")
            yield text(f"Went on{when}: {entry.found} was there" if entry.found else said, "bold")
        else:
            number += 1
            yield from _attempt(number, entry, lines)


def _attempt(number: int, attempt: Attempt, lines: int) -> Iterator[Text]:
    outcome, decision = attempt.outcome, attempt.decision
    yield Text.assemble(
        text(f"Attempt {number}: ", "bold"),
        text(decision.cause or "success", f"bold {_STYLES.get(decision.action, 'red')}"),
        text(attempts.heading(outcome, clock)),
    )
    log = attempts.log_lines(outcome)
    shown = log[max(len(log) - lines, 0) :]
    if len(shown) < len(log):
        shown.insert(0, f"({counted(len(log) - lines, 'line')} more with --lines {len(log)})")
    for label, values in attempts.rows(outcome, decision, shown):
        for n, value in enumerate(values):
            yield Text.assemble(text(f"  {'' if n else label:<10}", "dim"), text(value))


def _by_dagman(paths: Paths, state: Node) -> list[str]:
    """Where DAGMan has gone on without the node's hooks."""
    if state.state == "succeeded":
        return []
    if newer_plain_dagman(paths, ask=False):
        return ["The DAG has run without crabwrap since. crabwrap status tells of that run."]
    if state.name in read_rescue(latest_rescue(paths.wrapped))[0]:
        return ["The rescue file says that the node is done."]
    if state.state == "started" and dagman_of(paths, ask=False).state in ("exited", "removed"):
        return ["DAGMan ended before its last attempt was settled. A resubmit settles it."]
    return []


def _present(state: Node, policy: Policy, dag: str, is_held: bool) -> Iterator[str]:
    if state.state == "succeeded":
        yield "The node succeeded."
    elif state.state in ("failed", "parked"):
        last = state.last_attempt
        if last and (more := state.reason.removeprefix(last.decision.reason).strip()):
            yield more
        yield "The node failed." if state.state == "failed" else "The node is parked."
        guard = ["--"] if state.name.startswith("-") else []
        yield f"To start it again: {command_line('crabwrap', 'resubmit', dag, *guard, state.name)}"
    elif state.state == "started":
        yield f"Attempt {len(state.attempts) + 1} is prepared or under way."
        yield f"If its job stays idle, see why: {command_line('crabwrap', 'status', dag)}"
    elif (wait := state.wait(policy, time.time())) and (due := wait.not_before):
        why = "its own script to ask again" if due == state.script_due else "its delay"
        yield f"The node waits for {why}, until {clock(due)} ({show_time(due - time.time())} more)."
    elif is_held:
        yield f"It waits while its siblings try. See: {command_line('crabwrap', 'status', dag)}"
    elif state.entries:
        yield "The node waits for DAGMan to start its next attempt."
    else:
        yield "No attempt of this node has ended under crabwrap's hooks."
