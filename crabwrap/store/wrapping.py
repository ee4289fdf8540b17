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
    rescue: object = None  # tells which rescue file of the unwrapped DAG has been carried over
    top: str | None = None  # for a sub-DAG: the wrapped top DAG
    digest: str | None = None  # for a sub-DAG: of its source's text
    flags: Sequence[str] = ()  # for condor_submit_dag, which a resubmit repeats
    submitted_from: str | None = None

    @property
    def home(self) -> str | None:
        return self.source + SUFFIX if self.source else None


def load_wrapping(folder: Folder) -> Wrapping:
    """In a folder that was copied or moved, its paths lead into the new place."""
    wrapping = Wrapping.restore(folder.read(folder.dag_file, mend=False) or {})
    home, origin = wrapping.home, wrapping.origin
    if not folder.has_left(home):
        return wrapping

    def came_along(path: object) -> str | None:
        new = folder.moved(path, home) if isinstance(path, str) else None
        return new if new and new != path and os.path.exists(new) else None

    inner = (folder.moved(source, home) for source in wrapping.inner)
    return wrapping.replace(
        # A directory that stayed behind holds the original's results, so it is forgotten.
        directory=came_along(wrapping.directory),
        submitted_from=came_along(wrapping.submitted_from),
        origin=came_along(origin) or origin,
        inner=[source for source in inner if os.path.isdir(source + SUFFIX)],
        top=came_along(wrapping.top),
    )


def save_wrapping(folder: Folder, wrapping: Wrapping) -> None:
    write_json(folder.dag_file, wrapping.to_json())
