"""Writes the plan: a line for each distinct spec, under a name that its content gives.

A running DAG therefore keeps its own plan when the DAG is wrapped again.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from crabwrap.condor.dag import Node, Script
from crabwrap.core.text import digest
from crabwrap.store.files import VERSION, write_text
from crabwrap.store.folder import Folder

_NUMBERS = ("retries", "unless_exit", "abort_on", "abort_return", "pre_skip")
_numbers = attrgetter(*_NUMBERS)


def write_plan(
    folder: Folder, nodes: Iterable[Node], hints: Mapping[str, Mapping[str, str]]
) -> tuple[str, dict[str, int]]:
    """The plan's name, and the offset of each node's line. `hints` are about their kinds."""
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
    placed: dict[str, int] = {}
    descriptions: dict[str, int] = {}
    simple: dict[object, int] = {}  # most nodes repeat another's spec, and JSON is slow
    for node in nodes:
        key, hint = None, hints.get(node.name)
        if not (node.variables or node.pre or node.post or node.numbers):
            key = (node.submit, node.inline, _numbers(node), hint and tuple(hint.items()))
            if key in simple:
                placed[node.name] = simple[key]
                continue
        spec: dict[str, Any] = {
            name: value for name, value in zip(_NUMBERS, _numbers(node)) if value is not None
        }
        if hint:
            spec.update(hint)
        if node.inline is None or node.numbers:
            spec["submit"] = node.submit
        if node.settings:
            spec["settings"] = node.settings
        elif node.inline is not None:
            spec["inline"] = descriptions.get(node.inline) or place(node.inline)
            descriptions[node.inline] = spec["inline"]
        if node.numbers:
            spec["numbers"] = node.numbers
        if node.kept:
            spec["kept"] = node.kept
        if node.variables:
            spec["variables"] = node.variables
        if node.pre:
            spec["pre"] = _script(node.pre)
        if node.post:
            spec["post"] = _script(node.post)
        placed[node.name] = place(spec)
        if key:
            simple[key] = placed[node.name]
    text = "\n".join([*offsets, ""])
    name = digest(text, 12)
    write_text(folder.plan_file(name), text)
    return name, placed


def _script(script: Script) -> dict[str, Any]:
    return {"command": script.command, "defer": script.defer}
