"""Hands a DAG's progress back to plain DAGMan, as a rescue file of the user's own DAG."""

from __future__ import annotations

import os
from dataclasses import dataclass

from crabwrap.analysis.dagman import as_last_time, has_run_wrapped, newer_plain_dagman
from crabwrap.analysis.standing import Status
from crabwrap.analysis.status import newest_status, status_of
from crabwrap.condor.dag import read_dag
from crabwrap.condor.rescue import latest_rescue, next_rescue, read_rescue, retire_rescues
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line
from crabwrap.launch.leftovers import settle_leftovers
from crabwrap.launch.plain import has_rescue_to_carry
from crabwrap.launch.progress import heed_rescue, refuse_if_discarded
from crabwrap.launch.submit import refuse_if_running
from crabwrap.store.files import remove, write_text
from crabwrap.store.paths import Paths, short_path, source_of
from crabwrap.store.wrapping import load_wrapping


@dataclass
class Unwrapped:
    rescue: str | None  # from which plain DAGMan will go on
    done: int  # the nodes that it marks
    command: str | None  # that goes on, unless a plain run has finished the DAG already


def unwrap(paths: Paths) -> Unwrapped:
    """The progress moves, so that deleting the new rescue file discards it. The history stays."""
    if paths.by_hand:
        raise CrabwrapError(
            f"{paths.source} names the hooks itself. Take their SCRIPT lines out of it."
        )
    if paths.is_submit_file:
        again = command_line("crabwrap", "resubmit", short_path(paths.source))
        raise CrabwrapError(
            f"{paths.source} is a submit file, and condor_submit keeps no progress. Go on with:"
            f" {again}\nOr take the finished items out of its list: status --json names them."
        )
    if not os.path.exists(paths.folder.dag_file):
        raise CrabwrapError(f"{paths.source} is not wrapped, so there is nothing to unwrap.")
    with paths.folder.lock("launch"):
        refuse_if_running(paths)
        every, command = (paths, *paths.inner()), as_last_time(paths, "condor_submit_dag")
        if not (plain := newer_plain_dagman(paths, ask=False)):
            for each in every:
                refuse_if_discarded(paths, each)
            for each in every:
                heed_rescue(each)
                settle_leftovers(each.folder)
            _write_rescues(status_of(paths))
        for each in every:
            retire_rescues(each.wrapped)
            if os.path.isfile(each.wrapped) and source_of(each.wrapped):
                remove(each.wrapped)
            remove(f"{each.wrapped}.halt")
            remove(f"{each.wrapped}.lock")
    if plain and newest_status(paths).state == "succeeded":
        return Unwrapped(None, 0, None)
    rescue = latest_rescue(paths.source)
    return Unwrapped(rescue, len(read_rescue(rescue)[0]), command)


def _write_rescues(status: Status) -> None:
    paths = status.paths
    for name, inner in status.inner.items():
        if status.nodes[name].state != "succeeded":
            _write_rescues(inner)
    if not has_run_wrapped(paths):
        return  # it has never run
    if has_rescue_to_carry(paths):
        return  # the plain DAG's own is newer
    directory = load_wrapping(paths.folder).directory or os.path.dirname(paths.source)
    nodes = read_dag(paths.source, directory).nodes
    # DAGMan marks no other kind of node as done.
    names = {node.name for node in nodes if node.kind in ("JOB", "SUBDAG")}
    done = {name for name, node in status.nodes.items() if node.state == "succeeded"} & names
    write_text(*next_rescue(paths.source, done, "the nodes that finished under crabwrap"))
    remove(f"{paths.source}.lock")  # or DAGMan would recover the plain run from before
