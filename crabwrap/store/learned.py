"""What the DAG has learned. A success only adds a line to a journal, which is folded in later.

Call everything but `read_notice` under the lock "learned".
"""

from __future__ import annotations

import json
import os

from crabwrap.core import learn
from crabwrap.core.learn.knowledge import Knowledge, Sighting
from crabwrap.core.text import digest
from crabwrap.store.files import remove, write_json, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from crabwrap.store.folder import Folder

MOST_JOURNAL_BYTES = 32 * 1024


def add_success(folder: Folder, seen: Sighting) -> bool:
    """Returns whether the journal is due to be folded in."""
    with open(folder.journal_file, "ab") as file:
        # The line break comes first, to end a line that a full disk cut short.
        file.write(b"\n" + json.dumps(seen.to_json()).encode())
        return file.tell() > MOST_JOURNAL_BYTES


def load_knowledge(folder: Folder, mend: bool = True) -> Knowledge:
    values = folder.read(folder.learned_file, mend)
    blank = Knowledge.blank()
    if values is not None and not _is_whole(values, blank):
        values = None
        if mend:
            folder.set_aside(folder.learned_file)
    knowledge = Knowledge.restore(values) if values else blank
    try:
        with open(folder.journal_file, encoding="utf-8", errors="replace") as file:
            journal = file.read()
    except FileNotFoundError:
        journal = ""
    # A kill can come between the saving of the knowledge and the removal of the journal.
    length, mark = knowledge.folded
    for line in journal[length if digest(journal[:length]) == mark else 0 :].splitlines():
        try:
            seen = Sighting.restore(json.loads(line))
        except ValueError:
            continue
        learn.succeeded(knowledge, seen)
    knowledge.folded = [len(journal), digest(journal)]
    return knowledge


def _is_whole(values: Mapping[str, Any], blank: Knowledge) -> bool:
    if any(type(values.get(name)) is not type(table) for name, table in blank.to_json().items()):
        return False
    tables = (values[name].get(kind) for name in ("places", "barred") for kind in ("host", "site"))
    return all(isinstance(table, dict) for table in tables)


def save_knowledge(folder: Folder, knowledge: Knowledge) -> None:
    # Losing this to a power cut costs no attempt, so it is not worth an fsync.
    write_json(folder.learned_file, knowledge.to_json(), sync=False)
    remove(folder.journal_file)


def write_include(folder: Folder, notice: Mapping[str, Any], lines: Iterable[str]) -> None:
    """The first line is a comment for PRE, which cannot afford to load all the knowledge."""
    text = "\n".join([f"# {json.dumps(notice)}", *lines, ""])
    try:
        with open(folder.learned_include, encoding="utf-8", errors="replace") as file:
            if file.read() == text:
                return
    except FileNotFoundError:
        pass
    write_text(folder.learned_include, text)


def read_notice(folder: Folder) -> dict[str, Any]:
    """Also makes sure that the file is there: DAGMan 23.9 fails a submit whose `ifexist` is not."""
    with open(os.open(folder.learned_include, os.O_RDONLY | os.O_CREAT, 0o666), "rb") as file:
        line = file.readline()
    try:
        return dict(json.loads(line[2:])) if line else {}
    except (ValueError, TypeError):
        folder.set_aside(folder.learned_include)  # it would make every submit fail
        return read_notice(folder)


def dag_id(folder: Folder) -> str:
    """What the DAG's jobs carry as `CrabwrapDag`."""
    return digest(os.path.realpath(folder.path), 16)
