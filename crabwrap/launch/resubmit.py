"""Records a person's resubmit in the state of the nodes that it names."""

from __future__ import annotations

import time
from collections.abc import Sequence

from crabwrap.attempt.learning import note_resubmit
from crabwrap.core.outcome import Resubmit
from crabwrap.hooks import trouble
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.node import load_node, save_node
from crabwrap.store.run import load_run, save_run


def record_resubmit(folder: Folder, nodes: Sequence[str], overrides: Resubmit) -> list[str]:
    """`nodes` have failed or are parked. Returns the parked ones, which need no new run."""
    run, parked = load_run(folder), []
    for node in nodes:
        trouble.clear(folder, node)
        with folder.lock_node(node):
            state = load_node(folder, node, run.renewals)
            if state.state == "succeeded":
                continue
            attempts = state.attempts()
            if (
                state.state != "failed"
                and attempts
                and attempts[-1]["decision"]["action"] == "park"
            ):
                parked.append(node)
            given = overrides.replace(node=node, time=time.time())
            if state.history and "resubmit" in state.history[-1]:
                # It has not run since, so this is the same resubmit, with more said.
                *state.history, earlier = state.history
                values = {key: value for key, value in given.to_json().items() if value != []}
                given = Resubmit.restore({**earlier["resubmit"], **values})
            state.renewals = run.renewals
            state.add_resubmit(given, run.number)
            save_node(folder, state)
    note_resubmit(folder, policy_in_force(folder)[0])
    return parked


def choose_for_next_run(folder: Folder) -> None:
    """The next run then starts only the failed nodes that were named."""
    with folder.lock("run"):
        save_run(folder, load_run(folder).replace(chosen=True))
