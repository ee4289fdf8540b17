"""Tells the jobs in the queue what the bulletin says. One hook does it, and no other waits."""

from __future__ import annotations

import os
import time

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.store.bulletin import read_macros
from crabwrap.store.pushed import Pushed, load_pushed, save_pushed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder

_REST_S = 60  # after the schedd has refused, or hung
_MOST_ROUNDS = 3


def push(folder: Folder, policy: Policy, slipped: float = 0, insist: bool = False) -> str | None:
    """Returns what went wrong, if anything did.

    A job that was submitted just as the others were edited can miss a push. It shows by starting
    where it is barred, and `slipped` is when it did. A command can `insist`: it waits its turn.
    """
    error = None
    for _ in range(_MOST_ROUNDS):
        # Looking again once the lock is free finds the news of a hook that left it to this one.
        if not (insist or _is_due(folder, policy, slipped)):
            break
        try:
            with folder.lock("push", wait=insist):
                if insist or _is_due(folder, policy, slipped):
                    error = _push(folder, policy, insist or bool(slipped))
        except BlockingIOError:
            break
        insist, slipped = False, 0
    return error


def _last(folder: Folder, policy: Policy) -> Pushed:
    """Release 1.0 kept no such record, so its jobs may have been told anything."""
    if pushed := load_pushed(folder):
        return pushed
    from crabwrap.condor.barring import macros_of

    is_upgraded = os.path.islink(folder.old_learned_include)
    return Pushed(macros={} if is_upgraded else macros_of(Knowledge.blank(), policy))


def _is_due(folder: Folder, policy: Policy, slipped: float) -> bool:
    last = _last(folder, policy)
    if last.error:
        return abs(time.time() - last.time) >= _REST_S
    macros = read_macros(folder)
    return bool(macros) and (slipped > last.time or macros != last.macros)


def _push(folder: Folder, policy: Policy, check_all: bool) -> str | None:
    from crabwrap.condor import broadcast
    from crabwrap.condor.barring import TOLD

    last, new = _last(folder, policy), read_macros(folder)
    try:
        if TOLD in new and (check_all or last.error or new[TOLD] != last.macros.get(TOLD)):
            broadcast.push_barring(folder.dag_id, last.macros, new)
        broadcast.push_sizes(folder.dag_id, policy, last.macros, new)
    except CrabwrapError as error:
        said = f"Jobs in the queue were not told what the DAG has learned: {error}"
        save_pushed(folder, last.replace(time=time.time(), error=said))
        folder.log(said)
        return said
    save_pushed(folder, Pushed(macros=new, time=time.time()))
    return None
