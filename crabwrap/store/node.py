"""A node's state file. docs/formats.md names the fields that other programs may read."""

from __future__ import annotations

import json
import os

from crabwrap.core.decision import Decision
from crabwrap.core.evidence import Evidence
from crabwrap.core.node import TRANSITIONS, Attempt, Node, Pending, Renewal
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.store.files import write_json
from crabwrap.store.pack import packed_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from crabwrap.store.folder import Folder


def load_node(folder: Folder, name: str, renewals: int = 0) -> Node:
    """Call this under the node's lock: a damaged file is set aside."""
    path = folder.node_file(name)
    values = _stored(folder, path, mend=True)
    node = values and _decoded(values)
    if values is not None and not node:
        folder.set_aside(path)
    return node or Node(name=name, renewals=renewals)


def peek_node(folder: Folder, path: str) -> Node | None:
    """None if the file is missing or damaged. This needs no lock, and changes nothing."""
    values = _stored(folder, path, mend=False)
    return _decoded(values) if values else None


def has_state(folder: Folder, name: str) -> bool:
    path = folder.node_file(name)
    return os.path.exists(path) or os.path.basename(path) in packed_in(folder.nodes)


def _stored(folder: Folder, path: str, mend: bool) -> dict[str, Any] | None:
    """From the loose file if there is one, else from the pack."""
    values = folder.read(path, mend)
    if values is None and not os.path.exists(path):
        data = packed_in(folder.nodes).get(os.path.basename(path))
        return _unpacked(data) if data else folder.read(path, mend)  # unpacked just now?
    return values


def _unpacked(data: bytes) -> dict[str, Any]:
    """Only sound files are packed, and the pack has a checksum."""
    values: dict[str, Any] = json.loads(data)
    del values["version"]
    return values


def all_nodes(folder: Folder, damaged: list[str] | None = None) -> Iterator[Node]:
    """Every node that has a state file, without changing any. Adds the unreadable to `damaged`."""
    packed = packed_in(folder.nodes)
    loose = set(os.listdir(folder.nodes) if os.path.isdir(folder.nodes) else ())
    packed = packed or packed_in(folder.nodes)  # `clean` may be at work
    for name in sorted({*loose, *packed}):
        if name.endswith(".json") and not name.startswith("."):
            path = f"{folder.nodes}/{name}"
            node = peek_node(folder, path) if name in loose else _decoded(_unpacked(packed[name]))
            if node:
                yield node
            elif damaged is not None and os.path.exists(path):
                damaged.append(path)


def save_node(folder: Folder, node: Node) -> Node:
    history, values = node.history, node.to_json()
    values.pop("entries", None)
    stored = {
        "node": values.pop("name"),
        **values,
        # The file shows a started node as one that is ready and has something pending.
        "state": "ready" if node.state == "started" else node.state,
        # These three only repeat the history, for people and scripts.
        "retries": history.retries,
        "resubmits": history.resubmits,
        "request": history.requests,
        "history": [_encoded(entry) for entry in node.entries],
    }
    write_json(folder.node_file(node.name), stored)
    return node


def _encoded(entry: Attempt | Renewal) -> object:
    """A decision is stored with just the fields that it was made with."""
    if isinstance(entry, Attempt):
        return {**entry.to_json(), "decision": vars(entry.decision)}
    return entry


def _decoded(values: dict[str, Any]) -> Node | None:
    """Valid JSON can still be damaged."""
    try:
        name, stored = values.pop("node"), values.pop("history")
        node = Node.restore(values)
        node.name, node.entries = name, [_entry(entry) for entry in stored]
        if values.get("pending") is not None:
            node.state, node.pending = "started", _pending(values["pending"])
        is_whole = isinstance(name, str) and isinstance(stored, list) and node.renewals >= 0
        return node if is_whole and values["state"] in TRANSITIONS.keys() - {"started"} else None
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _entry(stored: dict[str, Any]) -> Attempt | Renewal:
    entry: Attempt | Renewal
    if "resubmit" in stored:
        entry = Renewal.restore(stored)
        entry.resubmit = Resubmit.restore(stored["resubmit"])
        is_whole = "node" in stored["resubmit"]
    else:
        entry = Attempt.restore(stored)
        entry.outcome = Outcome.restore(stored["outcome"])
        entry.decision = Decision.restore(stored["decision"])
        is_whole = bool(entry.outcome.node and entry.decision.action and entry.decided)
    if not is_whole or entry.run < 0:
        raise ValueError
    return entry


def _pending(stored: dict[str, Any]) -> Pending:
    pending = Pending.restore(stored)
    if "outcome" in stored:
        pending.outcome = Outcome.restore(stored["outcome"])
        pending.evidence = Evidence.restore(stored["evidence"])
    elif "token" not in stored:
        raise ValueError
    return pending
