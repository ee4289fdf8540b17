"""Starts the DAG's watcher (see notify/watcher.py) if one is wanted, and does not wait for it."""

from __future__ import annotations

import os
import sys
import time

from crabwrap.core.decision import DEFER
from crabwrap.store.counted import is_stale
from crabwrap.store.folder import SUFFIX, Folder, wrapped_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.attempt.context import Context
    from crabwrap.core.node import Answer

_BRIEF_S = 5  # a wait that is over before its count could be set
# The watcher has the lock from its birth, so twenty hooks at once start only one. If it cannot
# start, the shell keeps the lock for a minute.
_START = 'cd /; { "$0" -m crabwrap.notify "$1" || sleep 60; } >/dev/null 2>&1 &'


def summon_watcher(context: Context, answer: Answer | None = None) -> None:
    """`answer` is PRE's."""
    run = context.run
    top = Folder(run.top + SUFFIX) if run.top else context.folder
    try:
        # A DAGMan that restarts writes to its log, and sets the counts to zero.
        logs = (f"{dag}.dagman.log" for dag in (run.dag, run.top and wrapped_name(run.top)) if dag)
        files = [context.folder.nodes, *logs]
        if context.policy.notify.channels or (run.has_ad and is_stale(top, files, _waits(answer))):
            with top.lock("watcher", wait=False) as descriptor:
                _start(top, descriptor)
    except Exception:
        pass  # It runs already, or the next hook tries again. The node's answer stands.


def _waits(answer: Answer | None) -> bool:
    if not answer or answer.exit_code != DEFER:
        return False
    return answer.not_before is None or answer.not_before > time.time() + _BRIEF_S


def _start(folder: Folder, lock: int) -> None:
    import subprocess
    from urllib.parse import quote

    state = quote(os.fsencode(folder.path))
    subprocess.run(
        ["/bin/sh", "-c", _START, sys.executable, state],
        stdin=subprocess.DEVNULL,
        pass_fds=[lock],
        start_new_session=True,
    )
