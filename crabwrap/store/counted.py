"""Tells a hook, for the price of a few `stat`s, whether the counts in DAGMan's ad may be stale.

The file is dated as the newest of the DAG's files that the counts take in. It is empty while they
are all zero.
"""

from __future__ import annotations

import os

from crabwrap.store.files import stamp, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from crabwrap.store.folder import Folder


def newest_ns(paths: Iterable[str]) -> int:
    return max((found[1] for found in map(stamp, paths) if found[1:]), default=0)


def note_counted(folder: Folder, as_of_ns: int, has_any: bool) -> None:
    write_text(folder.counted_file, "\n" * has_any, sync=False)
    os.utime(folder.counted_file, ns=(as_of_ns, as_of_ns))


def is_stale(folder: Folder, paths: Iterable[str], waits: bool) -> bool:
    """`waits` says that the caller's own node does. Zeros stay true until one does."""
    try:
        facts = os.stat(folder.counted_file)
    except OSError:
        return waits
    return (waits or facts.st_size > 0) and newest_ns(paths) > facts.st_mtime_ns


def last_counted(folder: Folder) -> float:
    try:
        return os.stat(folder.counted_file).st_ctime
    except OSError:
        return 0
