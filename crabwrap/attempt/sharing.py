"""Passes what a DAG learns to the user's experience, and takes what other DAGs have put there."""

from __future__ import annotations

import os
import time

from crabwrap.core.learn import experience
from crabwrap.core.learn.knowledge import Knowledge
from crabwrap.store.experience import Experience

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.learn.experience import Needs
    from crabwrap.core.learn.knowledge import Bar
    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder

_REST_S = 10  # between writes for a kind that has many nodes
_MANY = 100
_TRIES = 20


def hear(folder: Folder, policy: Policy, known: Knowledge, again: bool = False) -> None:
    shared = Experience.of(folder) if policy.experience.enabled else None
    news = shared.news if shared else ""
    if again or news != known.heard:
        bars = shared.all_bars() if shared else Knowledge.blank().barred
        experience.take_bars(known, policy, bars, time.time())
        known.heard = news


def tell_bars(folder: Folder, changes: dict[tuple[str, str], Bar | None]) -> None:
    """It waits a second at the most for another DAG's hook, which may have been stopped."""
    shared = Experience.of(folder)
    for _ in range(_TRIES):
        try:
            with shared.lock(wait=False):
                old = shared.bars(shared.quarantines_file)
                new = experience.merged(old, changes, time.time())
                shared.save_bars(shared.quarantines_file, new)
            return
        except BlockingIOError:
            time.sleep(1 / _TRIES)
        except OSError as error:
            folder.log(f"Other DAGs were not told of a quarantine: {error}")
            return


def tell_needs(folder: Folder, identity: str, needs: Needs, successes: int) -> None:
    shared = Experience.of(folder)
    try:
        path = shared.needs_file(identity)
        is_fresh = os.path.exists(path) and abs(time.time() - os.path.getmtime(path)) < _REST_S
        if successes < _MANY or not is_fresh:
            shared.save_needs(identity, needs)
    except OSError as error:
        if successes <= 1:
            folder.log(f"The next run will not know what {needs.name} needed: {error}")
