"""What PRE can tell of a node's needs: its own requests, which may be lowered, and its input."""

from __future__ import annotations

import os
import re
import stat

from crabwrap.condor.requests import DISK, MEMORY
from crabwrap.core.units import input_class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.attempt.context import Context
    from crabwrap.condor.submit import Description
    from crabwrap.core.causes import Cause
    from crabwrap.core.history import History

_MOST_FILES = 200
# With these, HTCondor would run a job again on the same lowered request, or keep it on hold.
_STAYS_IN_QUEUE = (
    "checkpoint_exit_code", "MY.SuccessCheckpointExitCode", "retry_request_memory",
    "retry_request_memory_max", "retry_request_disk", "retry_request_disk_max", "retry_until",
)  # fmt: skip
_UNLESS = {
    ("periodic_release", "MY.PeriodicRelease"): ("false",),
    ("on_exit_remove", "MY.OnExitRemove"): ("true",),
    ("max_retries",): ("0",),
    ("universe",): ("vanilla", "container", "docker"),
}


def own_requests(description: Description) -> dict[Cause, float]:
    """Those that are one constant."""
    found: dict[Cause, float] = {}
    for request in (MEMORY, DISK):
        text = description.value(*reversed(request.keys)) or ""
        if "," not in text and (amount := request.amount(text)) and amount > 0:
            found[request.resource] = int(amount) if amount == int(amount) else round(amount, 3)
    return found


def lowerable(context: Context, description: Description, history: History) -> list[Cause]:
    """Only where a failure on a lowered request can be made good."""
    policy, spec = context.policy, context.spec
    if not policy.sizing.lower:
        return []
    from crabwrap.core.lowering import is_retried, still_lowerable

    is_unsafe = (
        spec.unless_exit is not None
        or spec.abort_on is not None
        or context.run.schedd_releases
        or policy.checkpoints.enabled
        or description.raw(*_STAYS_IN_QUEUE)
        or any(
            (description.value(*k) or fine[0]).lower() not in fine for k, fine in _UNLESS.items()
        )
        or not re.fullmatch(r"(?i)(queue[ \t]*1?)?\s*(#.*\s*)*", description.tail.strip())
        or not is_retried(policy, context.node, spec.retries)
    )
    asked = {
        request.resource: amount
        for request in (MEMORY, DISK)
        if (amount := own_requests(description).get(request.resource))
        if not request.is_read_by(description)
    }
    return [] if is_unsafe else still_lowerable(policy, history, asked)


def input_mb(context: Context, description: Description) -> float | None:
    """Of the files that the job declares and that are here. None if there are too many."""
    folder = os.path.join(context.directory, description.initial_folder)
    names = [
        *(description.value("transfer_input_files") or "").split(","),
        description.value("input"),
    ]
    paths = [os.path.join(folder, name.strip()) for name in names if name and name.strip()]
    total = 0
    for path in paths:  # which grows, by what is in the folders
        if len(paths) > _MOST_FILES:
            return None
        try:
            found = os.stat(path)
            if stat.S_ISDIR(found.st_mode):
                with os.scandir(path) as inside:
                    paths += [entry.path for entry, _ in zip(inside, range(_MOST_FILES))]
            else:
                total += found.st_size
        except (OSError, ValueError):
            pass  # a URL, or a name that is only known at submit time
    return input_class(total)
