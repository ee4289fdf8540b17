"""What a DAG's watcher remembers. Losing it costs a notice that is sent once more."""

from __future__ import annotations

from contextlib import suppress
from typing import TypeVar

from crabwrap.core.notices import Concern, Ledger
from crabwrap.core.record import Record
from crabwrap.store.checked import Codec, DamagedError
from crabwrap.store.files import write_json
from crabwrap.store.folder import Folder

_R = TypeVar("_R", bound=Record)


class Ledgers(Record):
    """Only the watcher writes this."""

    dagman: int | None = None  # whose run it last looked at
    has_ended: bool = False
    channels: dict[str, Ledger] = {}


class WatcherJob(Record):
    """Written under the lock "launch"."""

    dagman: int | None = None  # for whose run it was submitted
    cluster: int | None = None
    refusal: str | None = None  # by the schedd
    ends: list[Concern] = []  # of runs that the next one followed before a watcher saw them end


def load_ledgers(folder: Folder) -> Ledgers:
    return _load(Ledgers, folder, folder.notices_file)


def save_ledgers(folder: Folder, ledgers: Ledgers) -> None:
    write_json(folder.notices_file, ledgers.to_json())


def load_watcher_job(folder: Folder) -> WatcherJob:
    return _load(WatcherJob, folder, folder.watcher_file)


def save_watcher_job(folder: Folder, job: WatcherJob) -> None:
    write_json(folder.watcher_file, job.to_json())


def _load(cls: type[_R], folder: Folder, path: str) -> _R:
    with suppress(DamagedError):
        return Codec((Ledger, Concern)).decode(cls, folder.read(path, mend=False) or {})
    return cls()
