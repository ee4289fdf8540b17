"""Successes that the knowledge has not taken in yet. Use these under the lock "learned"."""

from __future__ import annotations

import json

from crabwrap.core.learn.observation import EarlierFailure, FailedRun, Observation
from crabwrap.core.text import digest
from crabwrap.store.checked import Codec, DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crabwrap.core.learn.knowledge import Folded
    from crabwrap.store.folder import Folder

MOST_BYTES = 4 * 1024  # about 15 successes, which the next failure may have to take in
_CODEC = Codec(objects=(), lists=(EarlierFailure, FailedRun))


def add_success(folder: Folder, seen: Observation) -> bool:
    """Returns whether the journal is due to be folded in."""
    with open(folder.journal_file, "ab") as file:
        # The line break comes first, to end a line that a full disk cut short.
        file.write(b"\n" + json.dumps(seen, default=_CODEC.encode).encode())
        return file.tell() > MOST_BYTES


def successes_since(folder: Folder, taken: Folded) -> tuple[list[Observation], Folded]:
    try:
        with open(folder.journal_file, encoding="utf-8", errors="replace") as file:
            journal = file.read()
    except FileNotFoundError:
        journal = ""
    # A kill can come between the saving of the knowledge and the removal of the journal.
    start = taken.length if digest(journal[: taken.length]) == taken.digest else 0
    successes = []
    for line in journal[start:].splitlines():
        try:
            successes.append(_CODEC.decode(Observation, json.loads(line)))
        except (ValueError, DamagedError):
            continue
    return successes, taken.replace(length=len(journal), digest=digest(journal))
