"""A node whose DONE line a person takes out of the rescue file runs again, as in a plain DAG.

Otherwise a node's own state says that it is done, since DAGMan may not have heard of its success.
"""

from __future__ import annotations

import os
import time

from crabwrap.condor.rescue import is_edited, read_rescue, taken_out
from crabwrap.store.files import write_text
from crabwrap.store.node import all_nodes, load_node, save_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from crabwrap.store.folder import Folder
    from crabwrap.store.run import DagRun


def reopen_undone(folder: Folder, run: DagRun, rescue: str | None, is_whole: bool = False) -> None:
    """Only while none of the DAG's other hooks can go on. `is_whole`: it had every success.

    A node that has been taken out of the DAG is undone too, since another may come under its name.
    Not so in a plain submit file, where the name is the item.
    """
    if not (rescue and os.path.getsize(rescue)):  # an empty one says to go by the nodes' state
        return
    gone, is_changed = taken_out(rescue), is_whole or is_edited(rescue)
    undone = set() if os.path.exists(folder.roster_file) else gone
    if not (undone or is_changed):
        return
    kept, edited = read_rescue(rescue)[0] | gone, os.path.getmtime(rescue)
    names = (
        node.name
        for node in all_nodes(folder)
        if node.state == "succeeded"
        and (node.name in undone or (is_changed and node.name not in kept))
        # A success that came to light after the edit had no line to take out.
        and (not node.last_attempt or node.last_attempt.decided <= edited)
    )
    reopen(folder, run, names)


def reopen(folder: Folder, run: DagRun, names: Iterable[str]) -> None:
    for count, name in enumerate(names):
        if not count:
            write_text(folder.undone_file, "# Written by crabwrap\n", locked=False)
        with folder.lock_node(name):
            save_node(folder, load_node(folder, name).reopened(run.number, time.time()))
