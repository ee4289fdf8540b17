"""Turns a job's own requirements into a constraint that the collector can evaluate with no job.

The job's attributes are replaced by their values, and a slot's free memory, disk, cores and GPUs by
its totals, so that a busy machine matches as an empty one would. Whatever only the queued job
could tell makes the whole unknown: a guess here could fail a node that would have run.
"""

from __future__ import annotations

import re

from crabwrap.condor.pool import total

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.condor.submit import Description

_LONGEST = 32 * 1024
_MOST_LOOKUPS = 200  # which also ends attributes that refer to each other
_TOKEN = r'"(?:[^"\\]|\\.)*"|[\w.]+(?:\s*\()?|[\'$]'
_OWN_SIZE = r"(?i)(?<![\w.])(?:target\.)?(memory|disk)\s*>=?\s*(?:my\.)?request\1\b(?!\s*[-+*/])"
_WORDS = ("true", "false", "undefined", "error", "is", "isnt")
# How the names begin that condor_submit and the schedd give a job. With no MY. or TARGET., any
# other name that the submit file does not set is the machine's.
_OF_THE_JOB = (
    "request", "job", "num", "last", "machineattr", "dag", "owner", "user", "acc", "qdate",
    "clusterid", "procid", "cmd", "iwd", "arg", "imagesize", "diskusage", "memoryusage",
    "residentsetsize", "enteredcurrentstatus", "remote", "exit", "hold", "transfer", "want",
    "x509", "filesystemdomain", "allowed", "crabwrap",
)  # fmt: skip
_NEEDS_NO_MACHINE = ("local", "scheduler", "grid")
# A busy machine does not advertise what sort of GPUs it has in a way that these could be tested.
_GPU_SORT = (
    "require_gpus", "gpus_minimum_memory", "gpus_minimum_capability", "gpus_maximum_capability",
    "gpus_minimum_runtime",
)  # fmt: skip


class _NeedsJobError(Exception):
    pass


def constraint_of(description: Description, cpus: int | None = None) -> str | None:
    """None if that takes the job itself. `cpus` stands in for the description's own request."""
    universe = (description.value("universe") or "").lower()
    if universe in _NEEDS_NO_MACHINE or description.value(*_GPU_SORT):
        return None
    job = _Job(description, cpus)
    asked = description.value("+Requirements", "requirements") or "true"
    try:
        # A submit file that was wired by hand includes the clauses of our last attempt.
        own = job.rewritten(asked.partition(" && MY.Crabwrap")[0])
        enough = [f"{total(name)} >= {job.attribute(f'request{name}')}" for name in job.counted]
    except (_NeedsJobError, RecursionError):
        return None
    return " && ".join([f"({own})", *enough])


class _Job:
    def __init__(self, description: Description, cpus: int | None) -> None:
        self._description, self._cpus, self._lookups = description, cpus, 0
        self.counted = ["cpus", "gpus"] if self._value("requestgpus") != "0" else ["cpus"]

    def rewritten(self, text: str) -> str:
        if "request" in text.lower():
            text = re.sub(_OWN_SIZE, "true", text)
        text = re.sub(_TOKEN, self._token, text)
        if len(text) > _LONGEST:
            raise _NeedsJobError
        return text

    def attribute(self, name: str) -> str:
        value = self._value(name)
        self._lookups += 1
        if value is None or self._lookups > _MOST_LOOKUPS:
            raise _NeedsJobError
        return f"({self.rewritten(value)})"

    def _value(self, name: str) -> str | None:
        value = self._description.value
        if name == "requestcpus":
            return value("+RequestCpus") or str(self._cpus or value("request_cpus", name) or 1)
        if name == "requestgpus":
            return value("+RequestGPUs", "request_gpus", name) or "0"
        # These two differ from attempt to attempt.
        return None if name in ("requestmemory", "requestdisk") else value(f"+{name}")

    def _token(self, found: re.Match[str]) -> str:
        text, word = found[0], found[0].lower()
        is_macro = "$" in text and (text == "$" or "(" in text)  # one that only the submit expands
        if is_macro or text == "'" or word.rstrip("( \t") in ("eval", "random", "unparse"):
            raise _NeedsJobError
        if text[0] in '".0123456789' or text[-1] == "(" or word in _WORDS:
            return text
        scope, _, name = word.partition(".")
        if scope not in ("my", "target"):
            scope, name = "", word
        if scope == "my" or (not scope and (self._value(name) or name.startswith(_OF_THE_JOB))):
            return self.attribute(name)
        return total(name) if name in ("memory", "disk", "cpus", "gpus") else name
