"""What PRE has the DAG learn before a job is submitted. Most of the time that is nothing."""

from __future__ import annotations

import os
import time

from crabwrap.store.experience import Experience

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.attempt.context import Context
    from crabwrap.core.node import Pending
    from crabwrap.store.bulletin import Bulletin

LOOK_S = 120  # between a DAG's questions to the schedd about its running jobs
_TOO_EARLY_S = 600  # with no job ended, running ones tell nothing before this


def meet(context: Context, pending: Pending, bulletin: Bulletin) -> None:
    is_new = has_news = False
    if context.policy.experience.enabled:
        shared = Experience.of(context.folder)
        news = shared.news
        has_news = news != bulletin.heard
        if pending.identity and pending.work not in bulletin.known:
            is_new = bool(news) or os.path.exists(shared.needs_file(pending.identity))
        elif pending.identity and pending.lowerable:
            is_new = pending.work in bulletin.await_lowerable
    may_look = pending.lowerable and time.time() > context.run.started + _TOO_EARLY_S
    if is_new or has_news or (may_look and is_time_to_look(context)):
        from crabwrap.attempt.learning import catch_up

        catch_up(context, pending if is_new else None, bool(may_look))


def is_time_to_look(context: Context) -> bool:
    if not (context.policy.sizing.lower and context.run.cluster):
        return False
    path = context.folder.looked_file
    return not os.path.exists(path) or abs(time.time() - os.path.getmtime(path)) >= LOOK_S
