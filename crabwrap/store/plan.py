"""What `wrap` knows of each node. A hook reads one line of the plan, by its offset."""

from __future__ import annotations

import json

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from crabwrap.store.folder import Folder


class Spec(Record):
    """A node as its user wrote it."""

    submit: str | None = None  # a path, from the node's directory
    inline: str | None = None  # or the description itself
    variables: Sequence[Sequence[Any]] = ()  # whether a VARS line appends, and its pairs
    # Each has "command", and perhaps "defer": the status and the seconds.
    pre: Mapping[str, Any] | None = None
    post: Mapping[str, Any] | None = None
    retries: int | None = None
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None
    pre_skip: int | None = None


def read_spec(folder: Folder, address: str) -> Spec:
    """`address` is PLAN:OFFSET. An inline description is the offset of a line of its own."""
    name, _, offset = address.partition(":")
    with open(folder.plan_file(name), "rb") as file:
        file.seek(int(offset))
        values = json.loads(file.readline())
        if "inline" in values:
            file.seek(values["inline"])
            values["inline"] = json.loads(file.readline())
    return Spec.restore(values)
