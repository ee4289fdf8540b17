"""Reads learned.json in format 1, which release 1.0 wrote. That kept little by kind."""

from __future__ import annotations

import json
from contextlib import suppress

from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import LEVELS, Knowledge
from crabwrap.core.learn.observation import EarlierFailure, FailedRun, Observation
from crabwrap.core.placement import MANY_HOSTS
from crabwrap.core.text import digest
from crabwrap.store.checked import Codec, DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder


def migrated(folder: Folder, policy: Policy, codec: Codec, mend: bool) -> Knowledge:
    """Blank if there is no such file. Raises DamagedError."""
    old = folder.read(folder.learned_file, mend, newest=2)
    try:
        knowledge = Knowledge.blank() if old is None else codec.decode(Knowledge, _in_format2(old))
        length, checksum = (old or {}).get("folded") or (0, "")
        successes = list(_journal(folder, int(length), checksum))
    except (AttributeError, KeyError, IndexError, TypeError, ValueError):
        raise DamagedError from None
    for seen in successes:
        door.succeeded(knowledge, policy, seen)
    return knowledge


def _journal(folder: Folder, length: int, checksum: str) -> Iterator[Observation]:
    """The successes that it had not taken in yet. A kill could leave those that it had."""
    try:
        with open(folder.old_journal_file, encoding="utf-8", errors="replace") as file:
            journal = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return
    codec = Codec(objects=(), lists=(EarlierFailure, FailedRun))
    for line in journal[length if digest(journal[:length]) == checksum else 0 :].splitlines():
        with suppress(ValueError, DamagedError):
            yield codec.decode(Observation, json.loads(line))


def _in_format2(old: dict[str, Any]) -> dict[str, Any]:
    marks = [mark for place in old["places"]["host"].values() for mark in place.get("marks", ())]
    failed = [mark for mark in marks if isinstance(mark, list)]
    kinds: dict[str, Any] = {work: {} for work in (*old.get("works", ()), *(m[0] for m in failed))}
    for work in (mark for mark in marks if isinstance(mark, str)):  # a success's mark
        kind = kinds.setdefault(work, {})
        kind["successes"] = kind.get("successes", 0) + 1
    for work, signature, _, _, wall_s, time in failed:
        kinds[work].setdefault("prospects", {}).update(
            _prospects(old, work, signature, wall_s, time)
        )
    for kind in kinds.values() if old.get("outage") else ():
        kind["outage"] = old["outage"]
    pause = old.get("pause") or {}
    # It paused the whole DAG. Now only the kinds that were failing wait.
    paused = {mark[0] for mark in failed if pause and mark[-1] >= pause["began"]}
    return {
        "places": {
            level: {name: _place(place) for name, place in old["places"][level].items()}
            for level in LEVELS
        },
        "barred": {
            level: {name: _bar(bar) for name, bar in old["barred"][level].items()}
            for level in LEVELS
        },
        "kinds": kinds,
        "sizes": {
            work: {resource: {"amount": amount} for resource, amount in amounts.items()}
            for work, amounts in old.get("sizes", {}).items()
        },
        "pauses": {work: {**pause, "name": ""} for work in sorted(paused)[:20]},
        "given_up": sorted(kinds)[:20] if old.get("breaker_spent") else [],
        "held_for": old.get("held_for", []),
        "first_hosts": min(len(old["places"]["host"]), MANY_HOSTS + 1),
        "first_sites": list(old["places"]["site"])[:2],
    }


def _place(old: dict[str, Any]) -> dict[str, Any]:
    marks: list[list[Any]] = []
    for mark in old.get("marks", ()):
        if isinstance(mark, str):
            marks = [kept for kept in marks if kept[0] != mark]
        else:
            work, _, node, host, wall_s, time = mark
            marks.append([work, node, host, time - wall_s, wall_s])
    return {**old, "marks": marks}


def _bar(old: dict[str, Any]) -> dict[str, Any]:
    return {name: old.get(name) for name in ("why", "since", "until")}


def _prospects(
    old: dict[str, Any], work: str, signature: str, wall_s: float, time: float
) -> dict[str, Any]:
    """What was known of a failure holds for each kind that is seen to have met it."""
    return {
        f"{work} {key}": {
            **dict.fromkeys(("since", "latest", "heard"), time),
            **dict.fromkeys(("nodes", "again", "exhausted"), known.get("exhausted", 0)),
            "wall_s": wall_s,
            "recovered": bool(known.get("recovered")),
        }
        for key, known in old.get("failures", {}).items()
        if key.endswith(f" {signature}")
    }
