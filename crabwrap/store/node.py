"""A node's state file: its attempts and resubmits, and the attempt that is under way."""

from __future__ import annotations

import os

from crabwrap.core.decision import Decision
from crabwrap.core.history import History
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.record import Record
from crabwrap.store.files import write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from typing import Any

    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder

_STATES = {"retry": "waiting", "park": "parked", "succeed": "succeeded"}


class NodeState(Record):
    """`history` is the truth. The counters and the request repeat it, for people and scripts."""

    node: str
    state: str = "ready"  # or waiting, parked, succeeded, failed
    reason: str = ""
    retries: int = 0
    resubmits: int = 0
    request: Mapping[str, float] = {}
    not_before: float | None = None
    renewals: int = 0  # the run's count when this node last looked
    script_due: float | None = None  # when its own deferred script may run again
    is_scout: bool = False  # its retry goes ahead of new nodes: see core/learn/hopeless.py
    # The attempt that PRE prepared and nobody has settled: see hooks/pre.py.
    pending: Mapping[str, Any] | None = None
    # Each entry has "run", and either "resubmit" or "outcome", "decision" and "decided".
    history: Sequence[Mapping[str, Any]] = ()

    def attempts(self) -> list[Mapping[str, Any]]:
        return [entry for entry in self.history if "outcome" in entry]

    def last_attempt(self) -> Mapping[str, Any] | None:
        """The newest entry, unless that is a resubmit."""
        return self.history[-1] if self.history and "outcome" in self.history[-1] else None

    def settled(self, run: int, cluster: int | str) -> Decision | None:
        """The decision on that job, if it has one already."""
        for entry in reversed(self.attempts()):
            job_id = entry["outcome"].get("job_id") or ""
            if entry["run"] == run and job_id.partition(".")[0] == str(cluster):
                return Decision.restore(entry["decision"])
        return None

    def due(self, policy: Policy) -> float | None:
        """When a waiting node may start. An edit of the policy can shorten the wait."""
        last = self.last_attempt()
        if not (self.not_before and last) or last["decision"].get("policy") == policy.hash:
            return self.not_before
        from crabwrap.core.decide import decide

        again = decide(policy, self.folded(-1), Outcome.restore(last["outcome"]))
        return float(min(self.not_before, last["decided"] + again.delay_s))

    def lines(self) -> Iterator[Outcome | Resubmit]:
        for entry in self.history:
            if "outcome" in entry:
                yield Outcome.restore(entry["outcome"])
            else:
                yield Resubmit.restore(entry["resubmit"])

    def folded(self, upto: int | None = None) -> History:
        history = History()
        for entry, line in zip(self.history[:upto], self.lines()):
            if isinstance(line, Resubmit):
                history = history.renewed(line)
            else:
                history = history.after(line, Decision.restore(entry["decision"]))
        return history

    def add_attempt(
        self, outcome: Outcome, decision: Decision, run: int, now: float, **notes: object
    ) -> None:
        entry = {"outcome": outcome.to_json(), "decision": decision.to_json(), "decided": now}
        self.history = [*self.history, {**entry, "run": run, **notes}]
        self.state = _STATES.get(decision.action, "failed")
        if decision.cause is None:  # even if its own ABORT-DAG-ON 0 now ends the DAG
            self.state = "succeeded"
        self.reason, self.pending, self.script_due = decision.reason, None, None
        self.not_before = now + decision.delay_s if decision.delay_s else None

    def add_resubmit(self, resubmit: Resubmit, run: int) -> None:
        self.history = [*self.history, {"resubmit": resubmit.to_json(), "run": run}]
        self.state, self.reason = "ready", "Resubmitted."
        self.not_before = self.script_due = None


def load_node(folder: Folder, node: str, renewals: int = 0) -> NodeState:
    """Call this under the node's lock: a damaged file is set aside."""
    path = folder.node_file(node)
    values = folder.read(path)
    state = values and checked_node(values)
    if values is not None and not state:
        folder.set_aside(path)
    return state or NodeState(node=node, renewals=renewals)


def checked_node(values: dict[str, Any]) -> NodeState | None:
    """Valid JSON can still be damaged."""
    state = NodeState.restore(values)
    try:
        whole = (
            isinstance(state.node, str)
            and isinstance(values["history"], list)
            and values["state"] in ("ready", "failed", *_STATES.values())
            and state.retries + state.resubmits + state.renewals >= 0
            and (state.pending is None or "token" in state.pending)
            and all(
                entry["run"] >= 0
                and (
                    "node" in entry.get("resubmit", ())
                    or (
                        entry["outcome"]["node"]
                        and entry["decision"]["action"]
                        and entry["decided"]
                    )
                )
                for entry in state.history
            )
        )
    except (AttributeError, KeyError, TypeError):
        return None
    return state if whole else None


def save_node(folder: Folder, state: NodeState) -> None:
    history = state.folded()
    state.retries, state.resubmits = history.retries, history.resubmits
    state.request = history.requests
    values = {"node": state.node, "state": state.state, **state.to_json()}
    write_json(folder.node_file(state.node), {**values, "history": state.history})


def all_nodes(folder: Folder, damaged: list[str] | None = None) -> Iterator[NodeState]:
    """Every node that has a state file, without changing any. Adds the unreadable to `damaged`."""
    for name in sorted(os.listdir(folder.nodes)) if os.path.isdir(folder.nodes) else ():
        if name.endswith(".json") and not name.startswith("."):
            path = f"{folder.nodes}/{name}"
            values = folder.read(path, mend=False)
            state = values and checked_node(values)
            if state:
                yield state
            elif damaged is not None and os.path.exists(path):
                damaged.append(path)
