"""A rule's `when`: a ClassAd expression over the outcome's fields."""

from __future__ import annotations

import re
from functools import lru_cache

import classad2

from crabwrap.core.holds import failed_at
from crabwrap.core.outcome import Outcome
from crabwrap.core.text import did_you_mean

_NAMES = (*Outcome.FIELDS, "code", "failed_at")
_verdicts: dict[str, bool] = {}  # a replay meets the same few values again and again


def mistake_in(expression: str) -> str | None:
    try:
        tree = classad2.ExprTree(expression)
    except (classad2.ClassAdException, ValueError):
        return 'is not a ClassAd expression. Write it like: memory_used_mb > 4000 && site == "A"'
    bare = re.sub(r'"(?:[^"\\]|\\.)*"', "", str(tree))
    for name in re.findall(r"(?<![\w.])([A-Za-z_]\w*)\b(?!\s*\()", bare):
        if name.lower() not in (*_NAMES, "true", "false", "undefined", "error", "is", "isnt"):
            return f"uses {name}, which is no field of an outcome. {did_you_mean(name, _NAMES)}"
    return None


@lru_cache(maxsize=256)
def _fields_in(expression: str) -> list[str]:
    words = set(re.findall(r"\w+", expression.lower()))
    return [name for name in _NAMES if name in words]


def holds(expression: str, outcome: Outcome, cause: str) -> bool:
    """Only a true value holds: an absent field is UNDEFINED."""
    values = {name: _value_of(name, outcome, cause) for name in _fields_in(expression)}
    key = f"{expression}{values}"
    verdict = _verdicts.get(key)
    if verdict is None:
        ad = classad2.ClassAd(_for_classad(values))
        ad["crabwrap_when"] = classad2.ExprTree(f"({expression}\n) ? true : false")
        verdict = ad.eval("crabwrap_when") is True
        if len(_verdicts) < 10_000 and len(key) < 1000:
            _verdicts[key] = verdict
    return verdict


def _value_of(name: str, outcome: Outcome, cause: str) -> object:
    if name == "failed_at":
        return failed_at(outcome)
    return cause if name == "cause" else getattr(outcome, name)


def _for_classad(value: object) -> object:
    """ClassAds have no null, no NUL, no lone surrogate and no integer past 64 bits."""
    if isinstance(value, dict):
        return {_for_classad(k): _for_classad(v) for k, v in value.items() if k and v is not None}
    if isinstance(value, (list, tuple)):
        return [_for_classad(item) for item in value if item is not None]
    if isinstance(value, str):
        return value.replace("\0", " ").encode(errors="replace").decode()
    if isinstance(value, int) and abs(value) >= 2**63:
        return float("inf")
    return value
