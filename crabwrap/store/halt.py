"""Lets `touch my.dag.halt` halt the wrapped DAG, whose DAGMan looks for my.crab.dag.halt.

That second name becomes a link to the first. Most DAGs get it from the next hook, which is in time,
since no job starts without a PRE. But a throttled DAGMan submits jobs long after their PRE, so
there the link is made ahead, and dangles. That is not done for all: `cp *` and `scp -r` mind it.
"""

from __future__ import annotations

import os

from crabwrap.store.files import remove
from crabwrap.store.folder import SUFFIX, wrapped_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crabwrap.store.folder import Folder
    from crabwrap.store.run import DagRun
    from crabwrap.store.wrapping import Wrapping


def asks_for_halt(source: str) -> bool:
    """A halt file from before the DAG was submitted does not: condor_submit_dag would delete it."""
    try:
        touched = os.stat(f"{source}.halt").st_mtime_ns
        return touched >= os.stat(f"{wrapped_name(source)}.condor.sub").st_mtime_ns
    except OSError:
        return False


def link_ahead(folder: Folder, wrapping: Wrapping, flags: Sequence[str]) -> bool:
    """For a DAGMan that was just submitted with these flags. Returns whether it has the link."""
    source = folder.path.removesuffix(SUFFIX)
    if not asks_for_halt(source):
        remove(f"{source}.halt")
    is_flagged = any(flag.lower().lstrip("-").startswith(("maxj", "maxi")) for flag in flags)
    if is_flagged or wrapping.is_throttled:
        _link(source)
        return os.path.islink(f"{wrapped_name(source)}.halt")
    return False


def pass_on_halt(folder: Folder, run: DagRun) -> bool:
    """For each hook. Returns whether its own DAG is to halt."""
    source = folder.path.removesuffix(SUFFIX)
    if run.top and asks_for_halt(run.top):
        _link(run.top)
    if run.is_halt_linked and _link(source):
        remove(f"{source}.halt")  # whoever removed the link meant to end a halt
    if asks_for_halt(source):
        _link(source)
        return True
    return False


def _link(source: str) -> bool:
    try:
        os.symlink(f"{os.path.basename(source)}.halt", f"{wrapped_name(source)}.halt")
    except OSError:
        return False  # it is there already
    return True
