"""Carries a DAG's progress between plain DAGMan and crabwrap, in either direction.

Each side has its own rescue files. Whichever side ran last says which nodes are done.
"""

from __future__ import annotations

import os
from collections.abc import Container

from crabwrap.analysis.dagman import as_plain, dagman_of, newer_plain_dagman
from crabwrap.attempt.undone import reopen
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


def carry_rescue(paths: Paths, carried: object, nodes: Container[str]) -> object:
    """Makes the wrapped DAG's rescue file fit for its next run, given the DAG's `nodes`.

    A rescue file of the plain DAG carries over once. `carried` and the result tell which has.
    """
    last = dagman_of(paths, ask=False)
    theirs, ours = latest_rescue(paths.source), latest_rescue(paths.wrapped)
    is_newer = newer_plain_dagman(paths, ask=False) is not None
    if last.is_alive and dagman_of(paths).is_alive:
        pass
    elif theirs and _is_news(theirs, carried, is_newer):
        done = read_rescue(theirs)[0] | read_rescue(None if is_newer else ours)[0]
        stopped = ("succeeded", "failed", "parked") if is_newer else ("succeeded",)
        undone = (n.name for n in all_nodes(paths.folder) if n.state in stopped)
        reopen(paths.folder, load_run(paths.folder), (name for name in undone if name not in done))
        write_text(*next_rescue(paths.wrapped, done, _CARRIED + os.path.basename(theirs)))
        carried = _mark(theirs)
    elif ours and not theirs:
        is_unused = (why_written(ours) or "").startswith(_CARRIED) and last.has_written(ours)
        if is_unused or (is_newer and not dagman_of(as_plain(paths)).is_alive):
            retire_rescues(paths.wrapped)
    fit_rescue(paths.wrapped, nodes)
    return carried


def fit_rescue(dag: str, nodes: Container[str]) -> None:
    rescue = latest_rescue(dag)
    if rescue and (text := fitted(rescue, nodes)):
        before = os.stat(rescue)
        write_text(rescue, text)
        os.utime(rescue, ns=(before.st_atime_ns, before.st_mtime_ns))  # that tells whose run it was


def has_rescue_to_carry(paths: Paths) -> bool:
    theirs = not paths.by_hand and latest_rescue(paths.source)
    is_newer = newer_plain_dagman(paths, ask=False) is not None
    return bool(theirs and _is_news(theirs, load_wrapping(paths.folder).rescue, is_newer))


def _mark(rescue: str) -> list[object]:
    """By its content, which a copy keeps."""
    return [os.path.basename(rescue), digest(read_source(rescue, 2**31), 16)]


def _is_news(rescue: str, carried: object, is_newer: bool) -> bool:
    if isinstance(carried, list) and isinstance(carried[-1], int):  # release 1.0 noted its time
        is_same_time = carried[-1] == os.stat(rescue).st_mtime_ns
        return carried[0] != os.path.basename(rescue) or (is_newer and not is_same_time)
    return carried != _mark(rescue)
