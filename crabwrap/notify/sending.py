"""Enters a DAG's concerns in its ledgers, and sends the notices that are due."""

from __future__ import annotations

import math
import os
import time

from crabwrap.analysis.standing import Status
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.notices import EVENTS, Concern, Ledger
from crabwrap.core.text import digest
from crabwrap.notify.channels import send
from crabwrap.notify.concerns import concerns_of, end_before
from crabwrap.notify.notice import notice_of
from crabwrap.store.notices import Ledgers, load_ledgers, save_ledgers


def tell(status: Status, has_asked: bool) -> float:
    """Returns when the next notice is due. `has_asked` says that `status` knows of stuck nodes.

    A notice leaves its ledger only once it is sent. So a kill can repeat one, but loses none.
    """
    folder, notify = status.paths.folder, status.policy.notify
    ledgers = load_ledgers(folder)
    before = repr(ledgers)
    _note(ledgers, status, has_asked)
    if repr(ledgers) != before:
        save_ledgers(folder, ledgers)
    is_at_rest = not status.dagman.is_alive or status.waits_for_a_person
    soonest = math.inf
    for channel, ledger in ledgers.channels.items():
        for event, due in ledger.due_times(notify.every, is_at_rest).items():
            # At a run's end all is due, since nobody will look again.
            if ledgers.has_ended or max(due, ledger.retry_time) <= time.time():
                _send(status, channel, ledger, event)
                save_ledgers(folder, ledgers)
        if status.dagman.is_alive or not ledger.failures:
            soonest = min([soonest, *ledger.due_times(notify.every, is_at_rest).values()])
    return soonest


def _note(ledgers: Ledgers, status: Status, has_asked: bool) -> None:
    notify, dagman = status.policy.notify, status.dagman
    concerns: list[Concern] = concerns_of(status) if notify.channels else []
    ledgers.channels = {name: ledgers.channels.get(name) or Ledger() for name in notify.channels}
    is_new_run = dagman.cluster != ledgers.dagman
    if is_new_run and ledgers.dagman and not ledgers.has_ended:
        concerns.append(end_before(status, ledgers.dagman))
    ledgers.dagman = dagman.cluster
    ledgers.has_ended = dagman.state != "none" and not dagman.is_alive
    on = EVENTS if notify.on is None else notify.on
    known = [event for event in on if event != "stuck" or has_asked or not dagman.is_alive]
    for name, ledger in ledgers.channels.items():
        ledger.use(digest(repr(getattr(notify, name))))
        if is_new_run:
            ledger.begin_run()
        ledger.keep_only(on)
        ledger.note(concerns, known, time.time())


def _send(status: Status, channel: str, ledger: Ledger, event: str) -> None:
    dag, held = status.paths.source, ledger.held_for(event)
    try:
        for concerns in [[each] for each in held] if event == "ended" else [held]:
            send(
                channel, status.policy.notify, notice_of(event, dag, concerns), os.path.dirname(dag)
            )
            ledger.delivered(concerns, time.time())
    except CrabwrapError as error:
        ledger.undelivered(str(error), time.time())
        status.paths.folder.log(f"The notice `{event}` could not be sent by {channel}: {error}")
