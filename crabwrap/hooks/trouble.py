"""Our own failure is never a success and never a rerun: the hook defers, for a bounded time."""

from __future__ import annotations

import os
import time

from crabwrap.core.decision import DEFER, FAIL
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.core.units import show_time
from crabwrap.store.files import remove

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.store.folder import Folder


def in_trouble(
    folder: Folder, node: str, policy: Policy | None, error: BaseException
) -> tuple[int, str]:
    """The exit code, and the message that was logged."""
    limit = (policy or Policy()).limits.trouble
    markers = folder.trouble_markers(node)
    began = trouble_began(folder, node)
    said = str(error)
    if not isinstance(error, (OSError, CrabwrapError)):
        import traceback

        lines = traceback.format_exception(type(error), error, error.__traceback__)
        said = f"a bug in crabwrap: {error!r}" + ("" if began else "\n" + "".join(lines))
    if began is None and any(map(_mark, markers)):
        began = time.time()
    if began is not None and time.time() < began + limit:
        code, message = DEFER, f"{node} waits, because its hook failed: {said}"
    else:
        clear(folder, node)
        code, message = (
            FAIL,
            f"{node} fails, because its hook has failed for {show_time(limit)}: {said}",
        )
    folder.log(message)
    return code, message


def trouble_began(folder: Folder, node: str) -> float | None:
    for path in folder.trouble_markers(node):
        try:
            facts = os.lstat(path)
        except OSError:
            continue
        if facts.st_uid == os.getuid():
            return facts.st_mtime
    return None


def _mark(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except OSError:
        return False
    return True


def clear(folder: Folder, node: str) -> None:
    for path in folder.trouble_markers(node):
        remove(path)
