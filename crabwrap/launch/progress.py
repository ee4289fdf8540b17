"""Whether the next run goes on from the last one, or starts over.

DAGMan's rescue file decides that, as it does for a plain DAG. The nodes' state stands in for a
rescue file that DAGMan never wrote, but never for one that a person has deleted.
"""

from __future__ import annotations

import os

from crabwrap.analysis.dagman import (
    Dagman,
    as_last_time,
    dagman_of,
    has_run_wrapped,
    newer_plain_dagman,
)
from crabwrap.analysis.status import newest_status, status_of
from crabwrap.attempt.undone import reopen_undone
from crabwrap.condor.dagman import rescue_written, was_aborted
from crabwrap.condor.rescue import is_edited, latest_rescue, next_rescue, read_rescue
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line, counted
from crabwrap.launch.plain import has_rescue_to_carry, reopen_subdags
from crabwrap.store.files import write_text
from crabwrap.store.node import all_nodes
from crabwrap.store.paths import Paths, short_path
from crabwrap.store.run import load_run


def _will_resume(paths: Paths, last: Dagman) -> bool:
    """Whether DAGMan has a record of the last run: a rescue file, or a lock file to recover by."""
    return last.has_written(latest_rescue(paths.wrapped)) or os.path.exists(f"{paths.wrapped}.lock")


def is_discarded(paths: Paths) -> bool:
    """Whether a person has deleted the rescue file of a run that left state."""
    last, out = dagman_of(paths, ask=False), f"{paths.wrapped}.dagman.out"
    states = (all_nodes(each.folder) for each in (paths, *paths.inner()))
    if last.is_alive or has_rescue_to_carry(paths) or _will_resume(paths, last):
        return False
    if not any(map(any, states)):
        return False
    if newer_plain_dagman(paths, ask=False):
        return True  # that run left no rescue file, and came after all that we know
    if os.path.exists(out):
        written = rescue_written(paths.wrapped)
        return bool(written and not os.path.exists(written))
    # With no word from DAGMan: it writes one unless every node has succeeded.
    return last.state == "none" or status_of(paths, ask=False).state != "succeeded"


def refuse_if_discarded(top: Paths, paths: Paths) -> None:
    if is_discarded(paths):
        afresh = as_last_time(top, "crabwrap", "submit", more=["-force"])
        go_on = command_line("touch", next_rescue(paths.wrapped, (), "")[0])
        raise CrabwrapError(
            f"The rescue file of the last run of {paths.source} is gone, so its finished nodes"
            f" may no longer count. Nothing was started.\nTo run every node again: {afresh}\n"
            f"To keep the finished nodes, repeat your command after: {go_on}"
        )


def refuse_if_succeeded(paths: Paths) -> None:
    """A plain run counts if the DAG has been wrapped before, or was halted to be taken over."""
    if newer_plain_dagman(paths, ask=False):
        matters = has_run_wrapped(paths) or os.path.exists(f"{paths.source}.halt")
    else:
        matters = dagman_of(paths, ask=False).state != "none" and os.path.isdir(paths.folder.nodes)
    if matters and newest_status(paths).state == "succeeded":
        name = short_path(paths.source)
        again = as_last_time(paths, "crabwrap", "submit", more=["-force"])
        raise CrabwrapError(f"{name} has succeeded already. To run it all again: {again}")


def heed_rescue(paths: Paths) -> None:
    """Undo the nodes that a person has taken out of the rescue file."""
    last, rescue = dagman_of(paths, ask=False), latest_rescue(paths.wrapped)
    # Only a DAGMan that was removed or aborted can have missed a success.
    has_heard_all = last.state == "exited" and not was_aborted(paths.wrapped)
    is_whole = has_heard_all and rescue == rescue_written(paths.wrapped)
    is_whole &= not paths.is_submit_file  # whose items stay finished while they are off its list
    reopen_undone(paths.folder, load_run(paths.folder), rescue, is_whole)
    if not (rescue and os.path.getsize(rescue) and last.has_written(rescue)):
        return
    if is_whole or is_edited(rescue):
        reopen_subdags(paths, read_rescue(rescue)[0])


def how_it_goes_on(paths: Paths, cluster: int | None) -> str | None:
    """What a person should know who submits a DAG that has run before."""
    rescue, name = latest_rescue(paths.wrapped), short_path(paths.source)
    if not rescue:
        return None
    kept = read_rescue(rescue)[0]
    if not kept:  # an empty one stands for the nodes' state
        kept = {node.name for node in all_nodes(paths.folder) if node.state == "succeeded"}
    done = counted(len(kept), "finished node")
    afresh = as_last_time(paths, "crabwrap", "submit", more=["-force"])
    first = f"end it with condor_rm {cluster}, and " if cluster else ""
    return (
        f"{name} goes on from its last run, and keeps {done} ({short_path(rescue)})."
        f" To start over instead, {first}use: {afresh}"
    )


def refuse_anothers_state(paths: Paths) -> None:
    """The copy of a hand-wired DAG with an absolute `--state` still names the original's."""
    owner = load_run(paths.folder, mend=False).dag
    if not (paths.by_hand and owner and os.path.isfile(owner) and os.path.isfile(paths.source)):
        return
    here = os.path.realpath(os.path.dirname(paths.source))
    is_inside = os.path.realpath(paths.folder.path).startswith(here + "/")
    if not is_inside and here != os.path.realpath(os.path.dirname(owner)):
        raise CrabwrapError(
            f"{paths.source} names {paths.folder.path}, which holds the state of {owner}."
            " Copy that folder, and give the copy as --state in the SCRIPT lines."
        )


def keep_progress(paths: Paths, last: Dagman) -> None:
    """Write the rescue file that DAGMan did not: with none, it would start over."""
    if last.state == "none" or _will_resume(paths, last):
        return
    known = set((paths.folder.read(paths.folder.graph_file) or {}).get("names", ()))
    done = {
        s.name
        for s in all_nodes(paths.folder)
        if s.state == "succeeded" and (s.name in known or not known)
    }
    done |= read_rescue(latest_rescue(paths.wrapped))[0]
    write_text(*next_rescue(paths.wrapped, done, "DAGMan left no rescue file"))
