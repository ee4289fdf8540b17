"""What `wrap` knows of each node. A hook reads one line of the plan, by its offset."""

from __future__ import annotations

import json

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from crabwrap.store.folder import Folder


class OwnScript(Record):
    """A node's own PRE or POST."""

    command: Sequence[str]
    defer: Sequence[int] | None = None  # the exit code that defers it, and for how many seconds

    def defers(self, code: int) -> bool:
        return bool(self.defer and self.defer[0] == code)

    @property
    def interval(self) -> int:
        return self.defer[1] if self.defer else 0


class Spec(Record):
    """A node as its user wrote it, and what sets its kind apart."""

    submit: str | None = None  # a path, from the node's directory
    inline: str | None = None  # or the description itself
    variables: Sequence[Sequence[Any]] = ()  # whether a VARS line appends, and its pairs
    pre: OwnScript | None = None
    post: OwnScript | None = None
    retries: int | None = None
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None
    pre_skip: int | None = None
    # What `wrap` saw of its kind, by comparing it with the other nodes.
    stage: str | None = None  # which of several programs its wrapper script runs
    words: str | None = None  # those in its VARS that all its siblings have too
    family: str | None = None  # shared by siblings that each have a description of their own
    script: str | None = None  # a name for their program, if each has a script of its own too
    # For one job of a plain submit file. `submit` is then only a name, and is not read.
    settings: str | None = None  # its description's file in the state folder, in place of `inline`
    numbers: Sequence[int] = ()  # condor_submit's: clusters before its own, Process, Row and Step
    kept: Sequence[int] = ()  # a first DAGMan's cluster, and the numbers that hold if that goes on


def read_spec(folder: Folder, address: str) -> Spec:
    """`address` is PLAN:OFFSET. An inline description is the offset of a line of its own."""
    name, _, offset = address.partition(":")
    with open(folder.plan_file(name), "rb") as file:
        file.seek(int(offset))
        values = json.loads(file.readline())
        if "inline" in values:
            file.seek(values["inline"])
            values["inline"] = json.loads(file.readline())
    scripts = {name: OwnScript.restore(values[name]) for name in ("pre", "post") if name in values}
    return Spec.restore({**values, **scripts})
