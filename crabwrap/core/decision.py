"""The action, the changes for the next attempt, and the reason."""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Literal

    from crabwrap.core.causes import Cause

    Action = Literal["succeed", "retry", "park", "fail", "abort", "unreached"]
    Excuse = Literal["blameless", "checkpoint", "host", "outage", "lowered"]

# What a hook tells DAGMan.
GO_ON, RETRY, FAIL, ABORT, DEFER, SKIP = range(6)

# A parked node is retried as far as DAGMan knows, and then waits in PRE.
_EXIT_CODES = {"succeed": GO_ON, "retry": RETRY, "park": RETRY, "abort": ABORT}


class Decision(Record):
    """What to do after an attempt. docs/formats.md describes each field."""

    node: str
    action: Action
    rule: str | None = None
    cause: Cause | None = None
    code: int | None = None
    reason: str = ""
    retries: int = 0
    resubmits: int = 0
    delay_s: float = 0
    memory_mb: float | None = None
    disk_mb: float | None = None
    runtime_s: float | None = None
    ladder: str | None = None  # the site's own attribute by which to ask for `runtime_s`
    avoid_hosts: Sequence[str] = ()
    avoid_sites: Sequence[str] = ()
    grown: Sequence[str] = ()  # the requests that this decision raised
    retries_left: int | None = None  # under the tighter of the two budgets
    free: Excuse | None = None  # why the attempt spent no budget
    refunded: Sequence[int] = ()  # earlier attempts, counted from 0, whose budget is given back
    exhausted: bool = False  # a budget ran out
    policy: str = ""  # the policy's hash

    @property
    def exit_code(self) -> int:
        """What a POST script answers DAGMan."""
        return _EXIT_CODES.get(self.action, FAIL)

    def in_full(self) -> Decision:
        """With every field set, as it is stored."""
        return self.restore(self.to_json())

    def to_json(self) -> dict[str, Any]:
        """Every field, so that a reader never has to test for one."""
        values = {**_DEFAULTS, **self.__dict__}
        for name in _LISTS:
            values[name] = list(values[name])
        return values


_DEFAULTS = {name: getattr(Decision, name, None) for name in Decision.FIELDS}
_LISTS = [name for name, default in _DEFAULTS.items() if default == ()]
