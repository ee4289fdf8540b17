"""Writes the plan: a line for each distinct spec, under a name that its content gives.

A running DAG therefore keeps its own plan when the DAG is wrapped again.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from crabwrap.condor.dag import Node, Script
from crabwrap.core.text import digest
from crabwrap.store.files import VERSION, write_text
from crabwrap.store.folder import Folder

_NUMBERS = ("retries", "unless_exit", "abort_on", "abort_return", "pre_skip")


def write_plan(folder: Folder, nodes: Iterable[Node]) -> tuple[str, dict[str, int]]:
    """The plan's name, and the offset of each node's line."""
    offsets: dict[str, int] = {}
    size = 0

    def place(value: object) -> int:
        nonlocal size
        line = json.dumps(value)  # ASCII, so that its length is its size
        offset = offsets.setdefault(line, size)
        if offset == size:
            size += len(line) + 1
        return offset

    place({"version": VERSION})
    placed = {}
    for node in nodes:
        own = vars(node)
        spec: dict[str, Any] = {name: own[name] for name in _NUMBERS if name in own}
        if node.inline is None:
            spec["submit"] = node.submit
        else:
            spec["inline"] = place(node.inline)
        if node.variables:
            spec["variables"] = node.variables
        if node.pre:
            spec["pre"] = _script(node.pre)
        if node.post:
            spec["post"] = _script(node.post)
        placed[node.name] = place(spec)
    text = "\n".join([*offsets, ""])
    name = digest(text, 12)
    write_text(folder.plan_file(name), text)
    return name, placed


def _script(script: Script) -> dict[str, Any]:
    return {"command": script.command, "defer": script.defer}
