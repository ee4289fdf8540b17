"""Checks a history's line that came from outside, so that nothing further in has to."""

from __future__ import annotations

from crabwrap.core.causes import CAUSES
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.outcome import Outcome, Resubmit
from crabwrap.core.text import did_you_mean, nearest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    Shape = tuple[tuple[type, ...], str]  # the types that a value may have, and those in words

_TEXT: Shape = ((str,), "text")
_AMOUNT: Shape = ((int, float), "a number from 0 up")
_WHOLE: Shape = ((int,), "a whole number")
_TRUTH: Shape = ((bool,), "true or false")
_OBJECT: Shape = ((dict,), "an object")
_LIST: Shape = ((list, tuple), "a list")
_BY_ANNOTATION = {
    "str": _TEXT,
    "Cause": _TEXT,
    "int": _WHOLE,
    "float": _AMOUNT,
    "bool": _TRUTH,
    "Mapping": _OBJECT,
    "Facts": _OBJECT,
    "Finished": _OBJECT,
    "Sequence": _LIST,
}
_OUTCOME, _RESUBMIT = (
    {name: _BY_ANNOTATION[note.split("[")[0].split()[0]] for name, note in cls.FIELDS.items()}
    for cls in (Outcome, Resubmit)
)
_RERUN = {
    "host": _TEXT,
    "site": _TEXT,
    "wall_s": _AMOUNT,
    "failed": _TRUTH,
    "short_of": _TEXT,
    "checkpointed": _TRUTH,
}
_FACTS: dict[str, Any] = {
    "bad_hosts": list,
    "bad_sites": list,
    "outage_from": (int, float),
    "outage_until": (int, float),
    "largest": (int, float),
    "step": (int, float),
}
_EVIDENCE = frozenset(
    ("exit_code", "signal", "report_code", "pre_code", "post_code", "hold_code", "hold_reason",
     "remove_reason", "cause")
)  # fmt: skip
# Programs that were written before these may have fields of their own with names like them.
_ADDED_LATER = frozenset(
    ("work_name", "ladder", "slot_memory_mb", "slot_disk_mb", "cpus_used", "input_mb",
     "own_memory_mb", "own_disk_mb", "lowerable", "pinned", "finished_jobs")
)  # fmt: skip
_foreign: set[str] = set()  # unknown fields already found to be no slip of the pen


def read_line(line: object) -> Outcome | Resubmit:
    if isinstance(line, (Outcome, Resubmit)):
        line = line.to_json()
    if not isinstance(line, dict):
        raise CrabwrapError('an outcome is an object, such as {"node": "A", "exit_code": 1}.')
    values = _known_fields(line, _RESUBMIT if line.get("resubmit") else _OUTCOME)
    if not values.get("node"):
        raise CrabwrapError('the node is not named. Add "node": "NAME".')
    return _resubmit(values) if line.get("resubmit") else _outcome(values)


def _known_fields(
    given: Mapping[str, Any], shapes: Mapping[str, Shape], within: str = ""
) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        shape = shapes.get(name)
        if shape is None:
            if not within:
                _refuse_misspelling(name, shapes)
        elif type(value) in shape[0] and (shape is not _AMOUNT or 0 <= value < 1e15):
            values[name] = value
        elif shape is _WHOLE and type(value) is float and value.is_integer():
            values[name] = int(value)  # as a spreadsheet or pandas writes it
        elif value is not None and value != []:
            raise CrabwrapError(f"{within}{name} must be {shape[1]}, not {value!r:.60}.")
    return values


def _resubmit(values: dict[str, Any]) -> Resubmit:
    sites = [*values.get("allow_sites", ()), *values.get("deny_sites", ())]
    if not all(isinstance(site, str) for site in sites):
        raise CrabwrapError("allow_sites and deny_sites must be lists of names.")
    return Resubmit.restore(values)


def _outcome(values: dict[str, Any]) -> Outcome:
    if _EVIDENCE.isdisjoint(values):
        raise CrabwrapError(
            "nothing says how the attempt ended. Add exit_code, signal, hold_code or cause."
        )
    if values.get("cause", "exit") not in CAUSES:
        cause = values["cause"]
        raise CrabwrapError(f"{cause!r} is not a cause. {did_you_mean(cause, CAUSES)}")
    if not all(resource in ("memory", "disk") for resource in values.get("lowerable", ())):
        raise CrabwrapError('lowerable can list only "memory" and "disk".')
    for rerun in values.get("reruns", ()):
        if not isinstance(rerun, dict):
            example = '{"host": "wn-a", "failed": true}'
            raise CrabwrapError(
                f"each of reruns is an object, such as {example}, not {rerun!r:.60}."
            )
        _known_fields(rerun, _RERUN, within="reruns: ")
    for name, value in values.get("learned", {}).items():
        if not isinstance(value, _FACTS.get(name, object)):
            raise CrabwrapError(f"learned.{name} is not as crabwrap wrote it. Remove learned.")
    return Outcome.restore(values)


def _refuse_misspelling(name: str, known: Mapping[str, object]) -> None:
    """Other programs may add fields of their own, but a misspelt one would be lost silently."""
    if name in _foreign or name == "resubmit":
        return
    close = nearest(str(name), known.keys() - _ADDED_LATER, cutoff=0.85)
    if close:
        raise CrabwrapError(f"{name} is not a field. Did you mean {close}?")
    if len(_foreign) < 1000:
        _foreign.add(name)
