"""A node whose DONE line a person takes out of the rescue file runs again, as in a plain DAG.

Otherwise a node's own state says that it is done, since DAGMan may not have heard of its success.
"""

from __future__ import annotations

import os
import time

from crabwrap.condor.rescue import is_edited, read_rescue
from crabwrap.store.node import all_nodes, load_node, save_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from crabwrap.store.folder import Folder
    from crabwrap.store.run import DagRun


def reopen_undone(folder: Folder, run: DagRun, rescue: str | None) -> None:
    """Only while none of the DAG's other hooks can go on."""
    if not (rescue and is_edited(rescue)):
        return
    done, edited = read_rescue(rescue)[0], os.path.getmtime(rescue)
    undone = (
        node.name
        for node in all_nodes(folder)
        if node.state == "succeeded" and node.name not in done
        # A success that came to light after the edit had no line to take out.
        if not node.last_attempt or node.last_attempt.decided <= edited + 1
    )
    reopen(folder, run, undone)


def reopen(folder: Folder, run: DagRun, names: Iterable[str]) -> None:
    for name in names:
        with folder.lock_node(name):
            save_node(folder, load_node(folder, name).reopened(run.number, time.time()))
