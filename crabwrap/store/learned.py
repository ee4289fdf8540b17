"""What the DAG has learned, and people's bans. Change these only under the lock "learned".

What was learned can be learned again, so it is cheaply written. A ban cannot, so bans have a file
of their own that is synced.

learned.json is one JSON object. Its first line has the `Summary`, and the large tables follow with
a row on each line: see rows.py. So a row is checked only when it is read, and raises then.
"""

from __future__ import annotations

import json

from crabwrap.core.learn import door
from crabwrap.core.learn import knowledge as rows
from crabwrap.core.learn.knowledge import LEVELS, Bar, Knowledge, Summary
from crabwrap.core.record import Record
from crabwrap.store.checked import Codec, DamagedError
from crabwrap.store.files import remove, write_json, write_text
from crabwrap.store.journal import successes_since
from crabwrap.store.rows import Rows, lines_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, MutableMapping
    from typing import Any

    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder

CODEC = Codec(
    objects=(Bar, rows.Place, rows.Kind, rows.Fit, rows.Prospects, rows.Pause, rows.Doubt),
    lists=(rows.Folded, rows.Mark, rows.Result, rows.Outage, rows.Size),
)
_START, _TABLES, _BETWEEN, _END = (
    b'{"version": 2, ',
    b', "tables": [[',
    b"\nnull], [",
    b"\nnull]]}\n",
)


class _Bans(Record):
    barred: dict[str, dict[str, Bar]]


def load_knowledge(
    folder: Folder, policy: Policy, mend: bool = True, is_whole: bool = False
) -> Knowledge:
    """With the bans and the journal in it. Only a hook should leave rows unread.

    With `mend`, a damaged file is set aside. Without, it counts as empty, and every row is read.
    """
    try:
        knowledge = _load(folder, mend, is_whole or not mend) or Knowledge.blank()
    except DamagedError:
        if mend:
            folder.set_aside(folder.learned_file)
        knowledge = Knowledge.blank()
    bans = _load_bans(folder, mend)
    # With no such file, any bans are those that release 1.0 kept among the quarantines.
    for level in LEVELS if bans else ():
        quarantines = {name: bar for name, bar in knowledge.barred[level].items() if bar.until}
        knowledge.barred[level] = {**quarantines, **(bans or {})[level]}
    successes, knowledge.folded = successes_since(folder, knowledge.folded)
    for seen in successes:
        door.succeeded(knowledge, policy, seen)
    return knowledge


def _load(folder: Folder, mend: bool, is_whole: bool) -> Knowledge | None:
    try:
        with open(folder.learned_file, "rb", buffering=0) as file:
            text = file.readall()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not text.startswith(_START):
        from crabwrap.store.learned_format1 import migrated

        values = folder.read(folder.learned_file, mend, newest=2)
        return None if values is None else migrated(values, CODEC)
    try:
        hosts, sites, kinds = _tables_in(text)
        summary = CODEC.decode(Summary, json.loads(text[: hosts.start - len(_TABLES)] + b"}"))
    except (ValueError, RecursionError):
        raise DamagedError from None
    if summary.barred.keys() != set(LEVELS):
        raise DamagedError
    tables = [Rows(text, hosts, CODEC, rows.Place), Rows(text, sites, CODEC, rows.Place)]
    tables.append(Rows(text, kinds, CODEC, rows.Kind))
    *places, kinds_read = [table.whole() for table in tables] if is_whole else tables
    values = {name: value for name, value in vars(summary).items() if name != "version"}
    return Knowledge.restore({**values, "places": dict(zip(LEVELS, places)), "kinds": kinds_read})


def _tables_in(text: bytes) -> list[range]:
    """Where the hosts, the sites and the kinds are. Raises ValueError."""
    if not text.endswith(_END):
        raise DamagedError
    second = text.rindex(_BETWEEN)
    first = text.rindex(_BETWEEN, 0, second)
    return [
        range(text.index(b"\n"), first),
        range(first + len(_BETWEEN), second),
        range(second + len(_BETWEEN), len(text) - len(_END)),
    ]


def _load_bans(folder: Folder, mend: bool) -> dict[str, dict[str, Bar]] | None:
    values = folder.read(folder.bans_file, mend)
    try:
        bans = None if values is None else CODEC.decode(_Bans, values).barred
        if bans is None or bans.keys() == set(LEVELS):
            return bans
    except DamagedError:
        pass
    if mend:
        folder.set_aside(folder.bans_file)
    return None


def save_knowledge(folder: Folder, knowledge: Knowledge) -> None:
    bans = knowledge.bans()
    plain = {level: {n: bar.to_json() for n, bar in bars.items()} for level, bars in bans.items()}
    stored = folder.read(folder.bans_file, mend=False)
    if plain != stored.get("barred") if stored else any(plain.values()):
        write_json(folder.bans_file, {"barred": plain})
    write_text(folder.learned_file, _stored(knowledge), sync=False)
    remove(folder.journal_file)


def _stored(knowledge: Knowledge) -> Iterator[bytes | memoryview]:
    values = {name: v for name, v in knowledge.to_json().items() if name in Summary.FIELDS}
    values["barred"] = {
        level: {name: vars(bar) for name, bar in bars.items() if bar.until}
        for level, bars in knowledge.barred.items()
    }
    yield _START + json.dumps(values, default=CODEC.encode)[1:-1].encode() + _TABLES
    tables: list[MutableMapping[str, Any]] = [
        *map(knowledge.places.__getitem__, LEVELS),
        knowledge.kinds,
    ]
    for table, after in zip(tables, (_BETWEEN, _BETWEEN, _END)):
        yield from table.stored() if isinstance(table, Rows) else [lines_of(table, CODEC)]
        yield after
