"""The facts of one finished attempt, and the record of a resubmit: the lines of a history."""

from __future__ import annotations

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.record import Record
from crabwrap.core.text import did_you_mean, nearest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

# In order of precedence.
CAUSES = (
    "host", "hang", "memory", "disk", "runtime", "input", "output", "held", "removed",
    "submit", "script", "lost", "no-report", "signal", "exit",
)  # fmt: skip


class Outcome(Record):
    """The facts of one finished attempt. docs/formats.md describes each field."""

    node: str
    job_id: str | None = None
    time: float | None = None
    exit_code: int | None = None
    signal: int | None = None
    report_code: int | None = None
    pre_code: int | None = None
    post_code: int | None = None
    hold_code: int | None = None
    hold_subcode: int | None = None
    hold_reason: str | None = None
    remove_reason: str | None = None
    cause: str | None = None
    message: str | None = None  # the report's exitMsg, or our own account of the end
    host: str | None = None
    site: str | None = None
    cpus: float | None = None
    memory_mb: float | None = None
    disk_mb: float | None = None
    runtime_s: float | None = None
    memory_used_mb: float | None = None
    disk_used_mb: float | None = None
    wall_s: float | None = None
    log: str | None = None
    log_note: str | None = None  # why there is no log
    findings: Mapping[str, Any] = {}
    checkpointed: bool | None = None  # the attempt committed a new, verified checkpoint
    reruns: Sequence[Mapping[str, Any]] = ()  # earlier runs of the same job, in the queue
    work: str | None = None  # the same for nodes with the same submit description
    learned: Mapping[str, Any] = {}  # what the DAG had learned, where it bore on the decision
    own_retries: int | None = None
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None

    @property
    def code(self) -> int | None:
        """The job report's exit code when that is not zero, else the job's own."""
        return self.report_code or self.exit_code


class Resubmit(Record):
    """A person starts a node again, with any overrides."""

    node: str
    resubmit: bool = True
    time: float | None = None
    memory_mb: float | None = None
    disk_mb: float | None = None
    runtime_s: float | None = None
    cpus: int | None = None
    priority: int | None = None
    allow_sites: Sequence[str] = ()
    deny_sites: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {"node": self.node, "resubmit": True, **super().to_json()}


_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "str": ((str,), "text"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number from 0 up"),
    "bool": ((bool,), "true or false"),
    "Mapping": ((dict,), "an object"),
    "Sequence": ((list, tuple), "a list"),
}
_OUTCOME, _RESUBMIT = (
    {name: _KINDS[note.split("[")[0].split()[0]] for name, note in cls.FIELDS.items()}
    for cls in (Outcome, Resubmit)
)
_AMOUNT = _KINDS["float"]
_EVIDENCE = frozenset(
    ("exit_code", "signal", "report_code", "pre_code", "post_code", "hold_code", "hold_reason",
     "remove_reason", "cause")
)  # fmt: skip
_foreign: set[str] = set()  # unknown fields already found to be no slip of the pen


def read_line(line: object) -> Outcome | Resubmit:
    """Check one line of a history that came from outside."""
    if isinstance(line, (Outcome, Resubmit)):
        line = line.to_json()
    if not isinstance(line, dict):
        raise CrabwrapError('an outcome is an object, such as {"node": "A", "exit_code": 1}.')
    kinds = _RESUBMIT if line.get("resubmit") else _OUTCOME
    values = {}
    for name, value in line.items():
        kind = kinds.get(name)
        if kind is None:
            _refuse_misspelling(name, kinds)
        elif type(value) in kind[0] and (kind is not _AMOUNT or 0 <= value < 1e15):
            values[name] = value
        elif value is not None and value != []:
            raise CrabwrapError(f"{name} must be {kind[1]}, not {value!r:.60}.")
    if not values.get("node"):
        raise CrabwrapError('the node is not named. Add "node": "NAME".')
    if kinds is _RESUBMIT:
        sites = [*values.get("allow_sites", ()), *values.get("deny_sites", ())]
        if not all(isinstance(site, str) for site in sites):
            raise CrabwrapError("allow_sites and deny_sites must be lists of names.")
        return Resubmit.restore(values)
    if _EVIDENCE.isdisjoint(values):
        raise CrabwrapError(
            "nothing says how the attempt ended. Add exit_code, signal, hold_code or cause."
        )
    if values.get("cause", "exit") not in CAUSES:
        cause = values["cause"]
        raise CrabwrapError(f"{cause!r} is not a cause. {did_you_mean(cause, CAUSES)}")
    if "learned" in values:
        _check_learned(values["learned"])
    return Outcome.restore(values)


def _refuse_misspelling(name: str, known: Mapping[str, object]) -> None:
    """Other programs may add fields of their own, but a misspelt one would be lost silently."""
    if name in _foreign or name == "resubmit":
        return
    close = nearest(str(name), known, cutoff=0.85)
    if close:
        raise CrabwrapError(f"{name} is not a field. Did you mean {close}?")
    if len(_foreign) < 1000:
        _foreign.add(name)


def _check_learned(learned: Mapping[str, Any]) -> None:
    for name, kinds in (
        ("bad_hosts", list),
        ("bad_sites", list),
        ("outage_from", (int, float)),
        ("outage_until", (int, float)),
    ):
        if name in learned and not isinstance(learned[name], kinds):
            raise CrabwrapError(f"learned.{name} is not as crabwrap wrote it. Remove learned.")
