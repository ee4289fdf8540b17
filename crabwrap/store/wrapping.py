"""What the last `wrap` and the last `submit` noted of a DAG."""

from __future__ import annotations

import os

from crabwrap.core.record import Record
from crabwrap.store.files import write_json
from crabwrap.store.folder import SUFFIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from crabwrap.store.folder import Folder


class Wrapping(Record):
    source: str = ""  # where the user's DAG was then; empty if it was never wrapped
    directory: str | None = None  # where DAGMan was expected to run
    usedagdir: bool = False
    origin: str | dict[str, Any] = "default"  # of its policy
    settings: Sequence[str] = ()
    plan: str = ""
    inner: Sequence[str] = ()  # the sources of its wrapped sub-DAGs
    warnings: Sequence[str] = ()
    is_throttled: bool = False  # DAGMan may submit a job with no hook just before
    rescue: object = None  # tells which rescue file of the unwrapped DAG has been carried over
    top: str | None = None  # for a sub-DAG: the wrapped top DAG
    digest: str | None = None  # for a sub-DAG: of its source's text
    flags: Sequence[str] = ()  # for condor_submit_dag, which a resubmit repeats
    own_flags: Sequence[str] = ()  # those that a plain submit file's settings come to
    submitted_from: str | None = None
    home: str | None = None  # where the state folder really was, with no link on its path

    def moved(self, folder: Folder, path: str) -> str:
        """Where a path that was stored with this is now. It may have been typed through a link."""
        found = (
            folder.moved(path, home) for home in (self.source and self.source + SUFFIX, self.home)
        )
        return next((new for new in found if new != path), path)


def load_wrapping(folder: Folder) -> Wrapping:
    """In a folder that was copied or moved, its paths lead into the new place."""
    wrapping = Wrapping.restore(folder.read(folder.dag_file, mend=False) or {})
    if not folder.has_left(wrapping.home or (wrapping.source and wrapping.source + SUFFIX)):
        return wrapping

    def came_along(path: object) -> str | None:
        new = wrapping.moved(folder, path) if isinstance(path, str) else None
        return new if new and new != path and os.path.exists(new) else None

    inner = (wrapping.moved(folder, source) for source in wrapping.inner)
    return wrapping.replace(
        # A directory that stayed behind holds the original's results, so it is forgotten.
        directory=came_along(wrapping.directory),
        submitted_from=came_along(wrapping.submitted_from),
        origin=came_along(wrapping.origin) or wrapping.origin,
        inner=[source for source in inner if os.path.isdir(source + SUFFIX)],
        top=came_along(wrapping.top),
    )


def save_wrapping(folder: Folder, wrapping: Wrapping) -> None:
    write_json(folder.dag_file, wrapping.replace(home=folder.home).to_json())
