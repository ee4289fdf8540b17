"""Enters a DAG's concerns in its ledgers, and sends the notices that are due."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from crabwrap.analysis.standing import Status
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.notices import EVENTS, TRIES_AFTER_END, Ledger
from crabwrap.core.policy import NotifyTable
from crabwrap.core.text import digest
from crabwrap.notify.channels import send
from crabwrap.notify.concerns import concerns_of
from crabwrap.notify.notice import notice_of
from crabwrap.store.notices import Ledgers, load_ledgers, load_watcher_job, save_ledgers
from crabwrap.store.paths import Paths


@dataclass
class Outbox:
    """What a look has left to send. It can be sent with no further look, which may be costly."""

    paths: Paths
    notify: NotifyTable
    ledgers: Ledgers
    is_alive: bool  # DAGMan
    is_at_rest: bool  # no more nodes will park or fail for now

    @classmethod
    def after(cls, status: Status, has_asked: bool) -> Outbox:
        """`has_asked` says that `status` knows of stuck nodes."""
        folder, is_alive = status.paths.folder, status.dagman.is_alive
        ledgers = load_ledgers(folder)
        before = repr(ledgers)
        _note(ledgers, status, has_asked)
        if repr(ledgers) != before:
            save_ledgers(folder, ledgers)
        is_at_rest = not is_alive or status.waits_for_a_person
        return cls(status.paths, status.policy.notify, ledgers, is_alive, is_at_rest)

    def send_due(self) -> float:
        """Returns when the next notice is due."""
        soonest = math.inf
        for channel, ledger in self.ledgers.channels.items():
            is_last = self.ledgers.has_ended and not ledger.failures
            times = self._due_times(ledger).items()
            self._send(channel, [event for event, when in times if is_last or when <= time.time()])
            # With no DAGMan there is nothing else to stay for, so a channel that fails is given up.
            if self.is_alive or ledger.failures < TRIES_AFTER_END:
                soonest = min([soonest, *self._due_times(ledger).values()])
        return soonest

    def _due_times(self, ledger: Ledger) -> dict[str, float]:
        return ledger.due_times(self.notify.every, self.is_at_rest)

    def _send(self, channel: str, events: Sequence[str]) -> None:
        """A notice leaves its ledger once it is sent. So a kill can repeat one, but loses none."""
        dag, folder, ledger = self.paths.source, self.paths.folder, self.ledgers.channels[channel]
        errors: dict[str, str] = {}
        for event in events:
            held = ledger.held_for(event)
            try:
                for concerns in [[each] for each in held] if event == "ended" else [held]:
                    notice = notice_of(event, dag, concerns)
                    send(channel, self.notify, notice, os.path.dirname(dag))
                    ledger.delivered(concerns, time.time())
                    save_ledgers(folder, self.ledgers)
            except CrabwrapError as error:
                errors[event] = str(error)
                folder.log(f"The notice `{event}` could not be sent by {channel}: {error}")
        if errors:
            ledger.undelivered(list(errors), errors.popitem()[1], time.time())
            save_ledgers(folder, self.ledgers)


def _note(ledgers: Ledgers, status: Status, has_asked: bool) -> None:
    notify, dagman = status.policy.notify, status.dagman
    concerns = [*load_watcher_job(status.paths.folder).ends, *concerns_of(status)]
    ledgers.channels = {name: ledgers.channels.get(name) or Ledger() for name in notify.channels}
    before = ledgers.dagman, ledgers.has_ended
    ledgers.dagman, ledgers.has_ended = dagman.cluster, dagman.has_ended
    on = EVENTS if notify.on is None else notify.on
    known = [event for event in on if event != "stuck" or has_asked or not dagman.is_alive]
    for name, ledger in ledgers.channels.items():
        ledger.use(digest(repr(getattr(notify, name))))
        if before != (ledgers.dagman, ledgers.has_ended):
            ledger.start_over()
        ledger.keep_only(on)
        ledger.note(concerns, known, time.time())
