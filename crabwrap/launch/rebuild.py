"""Learns again from the node files, when what the DAG had learned is lost."""

from __future__ import annotations

import time

from crabwrap.attempt.learning import Change, earlier_failures
from crabwrap.core import learn
from crabwrap.core.causes import cause_of
from crabwrap.core.decision import Decision
from crabwrap.core.history import History
from crabwrap.core.learn.knowledge import Knowledge, Sighting, Surroundings, sighting_of
from crabwrap.core.outcome import Outcome
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.node import all_nodes

# The jobs that ran beside a failure are in no node file, and the pool has changed since.
_ALONE = Surroundings(
    peers=lambda: (), has_other_host=lambda hosts, sites: False, outlasting=lambda _: 0
)


def rebuild_knowledge(folder: Folder) -> None:
    """People's bans are kept if they can still be read."""
    policy, _ = policy_in_force(folder)
    attempts: list[tuple[float, Sighting, Decision | None]] = []
    for state in all_nodes(folder):
        for number, entry in enumerate(state.history):
            if "outcome" in entry:
                decision = Decision.restore(entry["decision"])
                outcome = Outcome.restore(entry["outcome"]).replace(learned={})
                outcome.cause = decision.cause and cause_of(outcome, policy.report["required"])
                earlier = earlier_failures(state.history[:number])
                seen = sighting_of(outcome, decision.rule, entry["decided"], earlier)
                attempts.append((entry["decided"], seen, decision if decision.cause else None))
    fresh = Knowledge.blank()
    for _, seen, verdict in sorted(attempts, key=lambda attempt: attempt[0]):
        if verdict is None:
            learn.succeeded(fresh, seen)
        else:
            learn.failed(fresh, policy, seen, History(), _ALONE)
            learn.decided(fresh, policy, seen, verdict, _ALONE)
    learn.tidy(fresh, policy, time.time())
    with Change(folder, policy) as knowledge:
        for kind, bars in knowledge.barred.items():
            fresh.barred[kind].update({name: bar for name, bar in bars.items() if not bar["until"]})
        fresh.folded, fresh.pause = knowledge.folded, knowledge.pause
        knowledge.__dict__ = fresh.__dict__
