"""Carries a DAG's progress between plain DAGMan and crabwrap, in either direction.

Each side has its own rescue files. Whichever side ran last says which nodes are done.
"""

from __future__ import annotations

import os
from collections.abc import Container
from dataclasses import dataclass

from crabwrap.analysis.dagman import (
    Dagman,
    as_plain,
    dagman_of,
    has_run_wrapped,
    newer_plain_dagman,
)
from crabwrap.analysis.status import graph_of, newest_status
from crabwrap.attempt.undone import reopen
from crabwrap.condor.dagman import rescue_written
from crabwrap.condor.rescue import (
    fitted,
    latest_rescue,
    next_rescue,
    read_rescue,
    retire_rescues,
    why_written,
)
from crabwrap.condor.submit import read_source
from crabwrap.core.text import digest
from crabwrap.store.files import write_text
from crabwrap.store.node import all_nodes
from crabwrap.store.paths import Paths
from crabwrap.store.run import load_run
from crabwrap.store.wrapping import load_wrapping

_CARRIED = "the finished nodes of "


@dataclass
class _News:
    """What the plain DAG has finished."""

    mark: list[object]  # by which it is carried over only once
    source: str  # for people
    done: set[str]
    is_whole: bool  # no other node counts as done


def carry_rescue(paths: Paths, carried: object, nodes: Container[str]) -> object:
    """Makes the wrapped DAG's rescue file fit for its next run, given the DAG's `nodes`.

    The plain DAG's progress carries over once. `carried` and the result tell which has.
    """
    last, plain = dagman_of(paths, ask=False), newer_plain_dagman(paths)
    theirs, ours = latest_rescue(paths.source), latest_rescue(paths.wrapped)
    if (plain and plain.is_alive) or (last.is_alive and dagman_of(paths).is_alive):
        pass
    elif news := _news(paths, plain, carried):
        done = news.done | read_rescue(None if news.is_whole else ours)[0]
        if news.is_whole:
            states = ("succeeded", "failed", "parked") if plain else ("succeeded",)
            _reopen_all_but(paths, done, states)
        write_text(*next_rescue(paths.wrapped, done, news.source))
        carried = news.mark
    elif ours and not theirs and not (plain and _is_of_run(carried, plain)):
        is_unused = (why_written(ours) or "").startswith(_CARRIED) and last.has_written(ours)
        if is_unused or plain:  # the person has deleted the plain DAG's, to start over
            retire_rescues(paths.wrapped)
    _fit_rescue(paths.wrapped, nodes)
    return carried


def reopen_subdags(paths: Paths, done: Container[str]) -> None:
    """One that has succeeded and is not `done` runs again, from its rescue file if it has one."""
    for name, source in graph_of(paths).subdags.items():
        inner = Paths.of(source)
        if name in done or dagman_of(inner, ask=False).exit_code != 0:
            continue
        if os.path.isdir(inner.folder.nodes) and not newer_plain_dagman(inner, ask=False):
            _reopen_all_but(inner, read_rescue(latest_rescue(inner.wrapped))[0], ("succeeded",))


def _reopen_all_but(paths: Paths, done: Container[str], states: Container[str]) -> None:
    names = (n.name for n in all_nodes(paths.folder) if n.state in states and n.name not in done)
    reopen(paths.folder, load_run(paths.folder), names)
    reopen_subdags(paths, done)


def _fit_rescue(dag: str, nodes: Container[str]) -> None:
    rescue = latest_rescue(dag)
    if rescue and (text := fitted(rescue, nodes)):
        before = os.stat(rescue)
        write_text(rescue, text)
        os.utime(rescue, ns=(before.st_atime_ns, before.st_mtime_ns))  # that tells whose run it was


def has_rescue_to_carry(paths: Paths) -> bool:
    carried = load_wrapping(paths.folder).rescue
    return not paths.by_hand and bool(_news(paths, newer_plain_dagman(paths), carried))


def _news(paths: Paths, plain: Dagman | None, carried: object) -> _News | None:
    """`plain` is the plain DAG's DAGMan, if that ran last."""
    rescue = latest_rescue(paths.source)
    name = os.path.basename(rescue or "")
    # By its content, which a copy keeps.
    mark: list[object] = [name, digest(read_source(rescue, 2**31), 16)] if rescue else []
    if plain and _has_left_no_rescue(paths, plain):
        if _is_of_run(carried, plain):
            return None
        nodes = newest_status(paths).nodes
        done = {name for name, node in nodes.items() if node.state == "succeeded"}
        source = f"what plain DAGMan {plain.cluster} finished"
        return _News(["DAGMan", plain.cluster, *mark], source, done, True)  # that file is spent too
    if not rescue:
        return None
    is_whole = bool(plain or why_written(rescue))
    is_outdated = not is_whole and dagman_of(as_plain(paths), ask=False).state != "none"
    marks = (mark, [name, os.stat(rescue).st_mtime_ns])  # release 1.0 noted its time
    if is_outdated or (isinstance(carried, list) and carried[-2:] in marks):
        return None
    return _News(mark, _CARRIED + name, read_rescue(rescue)[0], is_whole)


def _has_left_no_rescue(paths: Paths, plain: Dagman) -> bool:
    """Though it has progress to keep. A DAG that succeeded before it met crabwrap runs afresh."""
    if plain.is_alive or rescue_written(paths.source):
        return False
    is_cut_off = os.path.exists(f"{paths.source}.lock")
    return is_cut_off or (plain.exit_code == 0 and has_run_wrapped(paths))


def _is_of_run(mark: object, plain: Dagman) -> bool:
    return isinstance(mark, list) and mark[:2] == ["DAGMan", plain.cluster]
