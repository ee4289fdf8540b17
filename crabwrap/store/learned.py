"""What the DAG has learned, and people's bans. Change these only under the lock "learned".

What was learned can be learned again, so it is cheaply written. A ban cannot, so bans have a file
of their own that is synced.

Most of the `Summary` is in learned.json, and the quarantines have a file of their own: a hook reads
both, and seldom changes either. The hosts, sites and kinds change with every attempt, and are in
many small files: see rows.py. A kill between two files loses part of a lesson.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress

from crabwrap.core.learn import knowledge as rows
from crabwrap.core.learn.knowledge import LEVELS, MOST_KINDS, MOST_PLACES, Bar, Knowledge, Summary
from crabwrap.core.record import Record
from crabwrap.store.checked import Codec, DamagedError
from crabwrap.store.files import remove, write_json, write_text
from crabwrap.store.rows import Rows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder

CODEC = Codec(
    objects=(
        Bar,
        rows.Place,
        rows.Kind,
        rows.Fit,
        rows.Prospects,
        rows.Pause,
        rows.Doubt,
        rows.Size,
    ),
    lists=(rows.Mark, rows.Result, rows.Outage, rows.Sample, rows.Known),
)
_START = '{"version": 2, '


class Barred(Record):
    barred: dict[str, dict[str, Bar]]


class Stored:
    """The knowledge, with the bans in it. With `mend`, a damaged file is set aside."""

    def __init__(self, folder: Folder, policy: Policy, mend: bool = True) -> None:
        self._folder, self._mend = folder, mend
        self._read: dict[str, object] = {}  # what each file held, to tell whether it has changed
        self.knowledge = self._load(policy)
        # With no such file, any bans are those that release 1.0 kept among the quarantines.
        for level, bans in (self._bars_in(folder.bans_file) or {}).items():
            bars = self.knowledge.barred[level]
            self.knowledge.barred[level] = {
                **{name: bar for name, bar in bars.items() if not bar.is_own_ban},
                **bans,
            }

    def _table(self, name: str) -> Rows:
        cls, most = (rows.Kind, MOST_KINDS) if name == "kind" else (rows.Place, MOST_PLACES)
        return Rows(self._folder, name, CODEC, cls, most, self._mend)

    def _load(self, policy: Policy) -> Knowledge:
        folder = self._folder
        try:
            with open(folder.learned_file, encoding="utf-8", errors="replace") as file:
                text = file.read()
        except (FileNotFoundError, NotADirectoryError):
            text = ""
        try:
            if not text.startswith(_START):
                from crabwrap.store.learned_format1 import migrated

                return migrated(folder, policy, CODEC, self._mend)
            values = vars(CODEC.decode(Summary, json.loads(text)))
        except (ValueError, RecursionError, DamagedError):
            if self._mend:
                folder.set_aside(folder.learned_file)
            return Knowledge.blank()
        self._read[folder.learned_file] = text
        return Knowledge(
            **{name: values[name] for name in Summary.FIELDS if name in values},
            barred=self._bars_in(folder.quarantines_file) or Knowledge.blank().barred,
            places={level: self._table(level) for level in LEVELS},
            kinds=self._table("kind"),
        )

    def _bars_in(self, path: str) -> dict[str, dict[str, Bar]] | None:
        values = self._folder.read(path, self._mend)
        if values is None:
            return None
        with suppress(DamagedError):
            if (barred := CODEC.decode(Barred, values).barred).keys() == set(LEVELS):
                self._read[path] = values["barred"]
                return barred
        if self._mend:
            self._folder.set_aside(path)
        return None

    def save(self) -> None:
        """Writes only the files that have changed."""
        folder, knowledge = self._folder, self.knowledge
        self._save_bars(folder.bans_file, are_bans=True)
        os.makedirs(folder.tables, exist_ok=True)
        if folder.learned_file not in self._read:  # it is new, or was lost, and so is all the rest
            remove(folder.quarantines_file)
        tables: dict[str, Mapping[str, Any]] = {**knowledge.places, "kind": knowledge.kinds}
        for name, table in tables.items():
            (table if isinstance(table, Rows) else self._table(name).replaced_by(table)).save()
        self._save_bars(folder.quarantines_file, are_bans=False)
        values = {name: getattr(knowledge, name) for name in Summary.FIELDS}
        text = f"{_START}{json.dumps(values, default=CODEC.encode)[1:]}\n"
        if text != self._read.get(folder.learned_file):
            write_text(folder.learned_file, text, sync=False)
            remove(folder.old_journal_file)

    def _save_bars(self, path: str, are_bans: bool) -> None:
        plain = {
            level: {name: vars(bar) for name, bar in bars.items() if bar.is_own_ban == are_bans}
            for level, bars in self.knowledge.barred.items()
        }
        if plain != self._read.get(path, {level: {} for level in LEVELS}):
            write_json(path, {"barred": plain}, sync=are_bans)


def load_knowledge(folder: Folder, policy: Policy) -> Knowledge:
    """For reading. It needs no lock and changes nothing, and a damaged file counts as empty."""
    return Stored(folder, policy, mend=False).knowledge
