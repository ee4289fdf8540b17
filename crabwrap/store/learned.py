"""What the DAG has learned, and people's bans. Change these only under the lock "learned".

A success only adds a line to a journal, which is folded in later. What was learned can be learned
again, so it is cheaply written. A ban cannot, so bans have a file of their own that is synced.
"""

from __future__ import annotations

import json

from crabwrap.core import learn
from crabwrap.core.learn import knowledge as rows
from crabwrap.core.learn.knowledge import LEVELS, Bar, Folded, Knowledge
from crabwrap.core.learn.observation import EarlierFailure, FailedRun, Observation
from crabwrap.core.record import Record
from crabwrap.core.text import digest
from crabwrap.store.checked import Codec, DamagedError
from crabwrap.store.files import remove, write_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from crabwrap.store.folder import Folder

MOST_JOURNAL_BYTES = 32 * 1024
_RENAMED = {"storm": "failures_in_a_row", "storm_excused": "failures_excused"}  # since 1.0
_CODEC = Codec(
    objects=(Bar, rows.Place, rows.Fit, rows.Prospects, rows.Pause),
    lists=(Folded, rows.Mark, rows.Result, rows.Outage, EarlierFailure, FailedRun),
)


class _Bans(Record):
    barred: dict[str, dict[str, Bar]]


def add_success(folder: Folder, seen: Observation) -> bool:
    """Returns whether the journal is due to be folded in."""
    with open(folder.journal_file, "ab") as file:
        # The line break comes first, to end a line that a full disk cut short.
        file.write(b"\n" + json.dumps(seen, default=_CODEC.encode).encode())
        return file.tell() > MOST_JOURNAL_BYTES


def load_knowledge(folder: Folder, mend: bool = True) -> Knowledge:
    """With the bans and the journal in it. With `mend`, a damaged file is set aside."""
    knowledge = _load(folder, folder.learned_file, Knowledge, mend) or Knowledge.blank()
    bans = _load(folder, folder.bans_file, _Bans, mend)
    # With no such file, any bans are those that release 1.0 kept among the quarantines.
    for level in LEVELS if bans else ():
        quarantines = {name: bar for name, bar in knowledge.barred[level].items() if bar.until}
        knowledge.barred[level] = {**quarantines, **bans.barred[level]}
    _fold_journal(folder, knowledge)
    return knowledge


def _load(folder: Folder, path: str, cls: type[Record], mend: bool) -> Any:
    values = folder.read(path, mend)
    if values is None:
        return None
    try:
        record = _CODEC.decode(cls, {_RENAMED.get(key, key): v for key, v in values.items()})
        by_level = (values[name] for name in ("places", "barred") if name in cls.FIELDS)
        if all(table.keys() == set(LEVELS) for table in by_level):
            return record
    except DamagedError:
        pass
    if mend:
        folder.set_aside(path)
    return None


def _fold_journal(folder: Folder, knowledge: Knowledge) -> None:
    try:
        with open(folder.journal_file, encoding="utf-8", errors="replace") as file:
            journal = file.read()
    except FileNotFoundError:
        journal = ""
    # A kill can come between the saving of the knowledge and the removal of the journal.
    taken = knowledge.folded
    start = taken.length if digest(journal[: taken.length]) == taken.digest else 0
    for line in journal[start:].splitlines():
        try:
            seen = _CODEC.decode(Observation, json.loads(line))
        except (ValueError, DamagedError):
            continue
        learn.succeeded(knowledge, seen)
    knowledge.folded = Folded(length=len(journal), digest=digest(journal))


def save_knowledge(folder: Folder, knowledge: Knowledge) -> None:
    bans, stored = knowledge.bans(), _load(folder, folder.bans_file, _Bans, mend=False)
    if bans != (stored.barred if stored else Knowledge.blank().barred):
        write_json(folder.bans_file, {"barred": bans})
    quarantines = {
        level: {name: bar for name, bar in bars.items() if bar.until}
        for level, bars in knowledge.barred.items()
    }
    values = {**knowledge.to_json(), "barred": quarantines}
    write_json(folder.learned_file, values, sync=False, encode=_CODEC.encode)
    remove(folder.journal_file)
