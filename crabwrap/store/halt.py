"""Lets `touch my.dag.halt` halt the wrapped DAG, whose DAGMan looks for my.crab.dag.halt.

That second name becomes a link to the first. Most DAGs get it from the next hook, which is in time,
since no job starts without a PRE. But a throttled DAGMan submits jobs long after their PRE, so
there the link is made ahead, and dangles. That is not done for all: `cp *` and `scp -r` mind it.
"""

from __future__ import annotations

import os
from contextlib import suppress

from crabwrap.store.files import remove
from crabwrap.store.folder import SUFFIX, wrapped_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.store.folder import Folder
    from crabwrap.store.run import DagRun
    from crabwrap.store.wrapping import Wrapping

SUBMITTED_AT_ONCE = 100  # DAGMAN_MAX_SUBMITS_PER_INTERVAL, by default


def asks_for_halt(source: str) -> bool:
    """A halt file from before the DAG was submitted does not: condor_submit_dag would delete it."""
    try:
        touched = os.stat(f"{source}.halt").st_mtime_ns
        return touched >= os.stat(f"{wrapped_name(source)}.condor.sub").st_mtime_ns
    except OSError:
        return False


def link_ahead(folder: Folder, wrapping: Wrapping, flags: Sequence[str]) -> None:
    """For a DAGMan that was just submitted with these flags."""
    source = folder.path.removesuffix(SUFFIX)
    if not asks_for_halt(source):
        remove(f"{source}.halt")
    limits = (
        int(value)
        for flag, value in zip(flags, flags[1:])
        if flag.lower().lstrip("-").startswith(("maxj", "maxi")) and value.isdecimal()
    )
    if wrapping.is_throttled or any(0 < limit < SUBMITTED_AT_ONCE for limit in limits):
        _link(source)


def pass_on_halt(folder: Folder, run: DagRun) -> bool:
    """For each hook. Returns whether its own DAG is to halt."""
    source = folder.path.removesuffix(SUFFIX)
    asking = [each for each in (source, run.top) if each and asks_for_halt(each)]
    for each in asking:
        _link(each)
    return source in asking


def _link(source: str) -> None:
    with suppress(OSError):  # it is there already
        os.symlink(f"{os.path.basename(source)}.halt", f"{wrapped_name(source)}.halt")
