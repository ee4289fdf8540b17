"""The notes by which the gate (hooks/gate.sh) answers for a waiting node, with no Python.

A node's note holds while it is newer than the node's state. What can end a wait from outside, an
edit of the policy or news of the DAG, is in one note for all nodes. That one lapses within seconds,
and the next node to be polled then runs its hook, which renews it.
"""

from __future__ import annotations

import os
import time

from crabwrap.core.record import Record
from crabwrap.core.text import digest
from crabwrap.store.files import write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.store.folder import Folder


class Wait(Record):
    until: float = 0
    keys: Sequence[str] = ()  # after that, it waits while the DAG holds one of these back
    awaited: str = ""  # a path whose arrival ends it


def note_wait(
    folder: Folder, node: str, wait: Wait, policy_hash: str, held: Mapping[str, float]
) -> None:
    """Call this under the node's lock. `held` is as `learn.door.waits` gives it."""
    dagman = os.environ.get("CONDOR_ID")
    if not dagman or "\n" in wait.awaited:
        return
    keys = " ".join(map(digest, wait.keys))
    own = f"{dagman} {policy_hash} {int(wait.until)} {keys}\n{wait.awaited}\n"
    holds = [f"{digest(key)} {int(until)}\n" for key, until in held.items()]
    try:
        with open("/proc/uptime") as file:  # the only clock that a shell can read by itself
            shared = [f"{int(time.time())} {file.read().partition('.')[0]} {policy_hash}\n", *holds]
        if _has(folder.wait_file(node), own):
            os.utime(folder.wait_file(node))  # the watcher would take a new file for news
        else:
            write_text(folder.wait_file(node), own, sync=False)
        write_text(folder.waiting_file, shared, sync=False, locked=False)
    except OSError:
        pass  # then the next poll runs the hook


def _has(path: str, note: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read() == os.fsencode(note)
    except OSError:
        return False
