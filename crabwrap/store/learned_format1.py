"""Reads learned.json in format 1, which release 1.0 wrote. That kept little by kind."""

from __future__ import annotations

from crabwrap.core.learn.knowledge import LEVELS, Knowledge
from crabwrap.store.checked import Codec, DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def migrated(old: dict[str, Any], codec: Codec) -> Knowledge:
    try:
        values = _in_format2(old)
    except (AttributeError, KeyError, IndexError, TypeError, ValueError):
        raise DamagedError from None
    return codec.decode(Knowledge, values)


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
            work: {resource: [amount, 0] for resource, amount in amounts.items()}
            for work, amounts in old.get("sizes", {}).items()
        },
        "pauses": {work: {**pause, "name": ""} for work in sorted(paused)[:20]},
        "given_up": sorted(kinds)[:20] if old.get("breaker_spent") else [],
        **{name: old[name] for name in ("held_for", "folded") if name in old},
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
