"""The machines that a node's own requirements match.

Every hook of a failed job may ask, so answers are kept for a minute, in a fixed number of files.
They need no lock: each is written whole, and any recent answer is as good as another.
"""

from __future__ import annotations

import json
import time

from crabwrap.condor.classads import quoted
from crabwrap.condor.pool import NoAnswerError, find
from crabwrap.condor.requirements import constraint_of
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.pool import Machine, Matches
from crabwrap.core.text import digest
from crabwrap.store.files import write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from crabwrap.attempt.context import Context

FRESH_S = 60
_FILES = 32
_DOWN = "down"  # the key under which a collector that gave no answer is remembered


def matches_of(
    context: Context, ran_on: str | None = None, keep: bool = True, cpus: int | None = None
) -> Matches | None:
    """Busy or not, and whatever its memory and disk. None if that is unknown.

    If the job `ran_on` a host that is not among them, then the collector does not know all the
    machines, or we misread the requirements. `cpus` is a resubmit's, in place of the file's.
    Without `keep`, nothing is written.
    """
    constraint = own_constraint(context, cpus)
    answer = constraint and _answer(context, constraint, keep)
    if not answer:
        return None
    if ran_on and digest(ran_on.lower()) not in answer["hosts"]:
        that_host = f"{constraint} && Machine == {quoted(ran_on)}"
        if not (answer["is_cut"] and _answer(context, that_host, keep).get("count")):
            return None
    return Matches(machines=list(map(Machine.restore, answer["machines"])), count=answer["count"])


def own_constraint(context: Context, cpus: int | None = None) -> str | None:
    description = context.describe_if_readable()
    return constraint_of(description, cpus) if description else None


def _answer(context: Context, constraint: str, keep: bool) -> dict[str, Any]:
    """In its stored form. Empty if unknown."""
    site = context.policy.pool.site_attribute
    key = digest(f"{site} {constraint}", 16)
    for each in (key, _DOWN):
        if (kept := _recall(context, each)) is not None:
            return kept
    try:
        found = find(constraint, site)
    except NoAnswerError:
        key, found = _DOWN, None
    answer: dict[str, Any] = {}
    if found:
        answer = {
            "machines": [vars(machine) for machine in found.machines],
            "count": found.count,
            "hosts": " ".join(map(digest, found.hosts)),
            "is_cut": found.is_cut,
        }
    if keep:
        _remember(context, key, answer)
    return answer


def _file(context: Context, key: str) -> str:
    return context.folder.file(f"pool-{key if key == _DOWN else int(key[:8], 16) % _FILES}.json")


def _remember(context: Context, key: str, answer: dict[str, Any]) -> None:
    text = json.dumps(answer)
    values = {"key": key, "time": time.time(), "answer": text, "check": digest(text)}
    try:
        write_json(_file(context, key), values, sync=False, locked=False)
    except OSError:
        pass  # the next hook asks again


def _recall(context: Context, key: str) -> dict[str, Any] | None:
    """The checksum stands in for checking each field: a damaged file is only a miss."""
    try:
        kept = context.folder.read(_file(context, key), mend=False) or {}
        is_fresh = kept["key"] == key and abs(time.time() - kept["time"]) < FRESH_S
        is_good = is_fresh and digest(kept["answer"]) == kept["check"]
        return dict(json.loads(kept["answer"])) if is_good else None
    except (OSError, CrabwrapError, KeyError, TypeError, AttributeError):
        return None
