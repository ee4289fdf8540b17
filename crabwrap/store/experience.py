"""The experience: a folder that all of a user's DAGs share. docs/formats.md lists its files.

No hook may fail for it. A file that is unreadable, damaged or of a later release counts as empty,
and the last sort is never overwritten. Each file is replaced whole, so readers need no lock.
"""

from __future__ import annotations

import json
import os
import time

from crabwrap.core.text import digest
from crabwrap.store.files import VERSION, Lock, remove, stamp, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any, TypeVar

    from crabwrap.core.learn.experience import Needs
    from crabwrap.core.learn.knowledge import Bars
    from crabwrap.core.record import Record
    from crabwrap.store.folder import Folder

    R = TypeVar("R", bound=Record)

MOST_FILES = 1000  # of kinds, and of DAGs
LASTS_S = 30 * 86400


class Experience:
    def __init__(self, path: str | None = None) -> None:
        base = os.environ.get("XDG_STATE_HOME", "")
        base = base if os.path.isabs(base) else os.path.expanduser("~/.local/state")
        self.path = path or os.path.join(base, "crabwrap")
        self.quarantines_file = f"{self.path}/quarantines.json"
        self.bans_file = f"{self.path}/bans.json"

    @classmethod
    def of(cls, folder: Folder) -> Experience:
        """DAGMan does not pass XDG_STATE_HOME on to a hook, so the state folder has a note."""
        try:
            with open(folder.experience_file, encoding="utf-8", errors="surrogateescape") as file:
                path = file.read().removesuffix("\n")
        except OSError:
            path = ""
        return cls(path if os.path.isabs(path) and "\0" not in path else None)

    def note_in(self, folder: Folder) -> None:
        write_text(folder.experience_file, f"{self.path}\n", sync=False, locked=False)

    def enrol(self, folder: Folder, source: str) -> None:
        """Adds a DAG to those that `crabwrap hosts` speaks for."""
        self._list(folder, {"source": source})

    def note_run(self, folder: Folder, name: str) -> None:
        """Adds a DAG to those that `crabwrap status` lists, whether or not it shares anything."""
        self._list(folder, {**(self._read(self._dag_file(folder)) or {}), "ran": name})

    def withdraw(self, folder: Folder) -> None:
        remove(self._dag_file(folder))

    def dags(self, keys: Sequence[str] = ("source",)) -> list[str]:
        entries = [self._read(path) or {} for path in self.files("dags")]
        found = (entry.get(key) for entry in entries for key in keys)
        return sorted({name for name in found if isinstance(name, str)})

    def all_dags(self) -> list[str]:
        return self.dags(("source", "ran"))

    def _dag_file(self, folder: Folder) -> str:
        return f"{self.path}/dags/{folder.dag_id}.json"

    def _list(self, folder: Folder, entry: dict[str, Any]) -> None:
        try:
            self._write(self._dag_file(folder), entry, prune=True)
        except OSError:
            pass  # `hosts` and `status` with no DAG may then miss this one

    def needs_file(self, identity: str) -> str:
        return f"{self.path}/kinds/{identity}.json"

    def needs(self, identity: str) -> Needs | None:
        from crabwrap.core.learn.experience import Needs

        found = self._record(Needs, self.needs_file(identity))
        return found if found and abs(time.time() - found.time) < LASTS_S else None

    def all_needs(self) -> dict[str, Needs]:
        names = (os.path.basename(path).removesuffix(".json") for path in self.files("kinds"))
        return {identity: found for identity in names if (found := self.needs(identity))}

    def save_needs(self, identity: str, needs: Needs) -> None:
        """Of two DAGs that run one kind at once, the last to write is remembered."""
        self._write(self.needs_file(identity), needs.to_json(), prune=True)

    @property
    def news(self) -> str:
        """Changes with the quarantines and the bans. Empty if there have been none."""
        stamps = [
            found for path in (self.quarantines_file, self.bans_file) if (found := stamp(path)[1:])
        ]
        return digest(repr(stamps)) if stamps else ""

    def bars(self, path: str) -> Bars:
        from crabwrap.store.learned import Barred

        found = self._record(Barred, path)
        return found.barred if found else {"host": {}, "site": {}}

    def all_bars(self) -> Bars:
        quarantines, bans = self.bars(self.quarantines_file), self.bars(self.bans_file)
        return {level: {**quarantines[level], **bans[level]} for level in bans}

    @property
    def has_damaged_bans(self) -> bool:
        version = _json_in(self.bans_file).get("version")
        is_later = isinstance(version, int) and version > VERSION
        return os.path.isfile(self.bans_file) and not (is_later or self._read(self.bans_file))

    def save_bars(self, path: str, bars: Bars) -> bool:
        """Under `lock`. Returns False if a later release has written that file."""
        if path == self.bans_file and self.has_damaged_bans:
            os.replace(path, f"{path}.damaged")  # a person may still read their names in it
        return self._write(path, {"barred": bars}, sync=path == self.bans_file)

    def lock(self, wait: bool) -> Lock:
        os.makedirs(self.path, 0o700, exist_ok=True)
        return Lock(f"{self.path}/lock", 0, wait)

    def files(self, part: str) -> Iterator[str]:
        folder = f"{self.path}/{part}"
        try:
            yield from (f"{folder}/{name}" for name in os.listdir(folder))
        except OSError:
            return

    def _record(self, cls: type[R], path: str) -> R | None:
        from crabwrap.store.checked import DamagedError
        from crabwrap.store.learned import CODEC

        try:
            return CODEC.decode(cls, self._read(path))
        except DamagedError:
            return None

    def _read(self, path: str) -> dict[str, Any] | None:
        """A wrong figure would look like any other, so each file has a checksum."""
        values = _json_in(path)
        version, check = values.pop("version", None), values.pop("check", None)
        return values if version == VERSION and check == digest(json.dumps(values)) else None

    def _write(
        self, path: str, values: dict[str, Any], sync: bool = False, prune: bool = False
    ) -> bool:
        from crabwrap.store.learned import CODEC

        version = _json_in(path).get("version")
        if isinstance(version, int) and version > VERSION:
            return False
        if version is None:
            os.makedirs(self.path, 0o700, exist_ok=True)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if prune:
                self._prune(os.path.basename(os.path.dirname(path)))
        text = json.dumps(values, default=CODEC.encode)
        head = f'{{"version": {VERSION}, "check": "{digest(text)}", '
        write_text(path, f"{head}{text[1:]}\n", sync, locked=False)
        return True

    def _prune(self, part: str) -> None:
        """When it is full, the oldest tenth goes, so that few hooks have to look at every file."""
        paths = list(self.files(part))
        if len(paths) >= MOST_FILES:
            paths.sort(key=lambda path: stamp(path)[1:2])
            for path in paths[: len(paths) - MOST_FILES * 9 // 10]:
                remove(path)


def _json_in(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            values = json.loads(file.read())
    except (OSError, ValueError, RecursionError):
        return {}
    return values if isinstance(values, dict) else {}
