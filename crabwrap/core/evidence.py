"""What a handler is given beside the outcome."""

from __future__ import annotations

from crabwrap.core.record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any


class Evidence(Record):
    """Where the attempt left its traces. Their content came from a worker: do not trust it."""

    directory: str  # the node's directory
    logs: Sequence[str] = ()  # this attempt's stdout and stderr files, those that came back
    since: float = 0  # a file last changed before this Unix time is an earlier attempt's
    report: Mapping[str, Any] = {}  # the job report
    dumps: str | None = None  # the folder of the Flight Recorder dumps that the runner returned
    roots: Sequence[str] = ()  # folders that POST filled itself, which may be outside `directory`
