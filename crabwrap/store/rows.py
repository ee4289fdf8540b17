"""A large table that costs a hook only the rows that it uses.

The rows are spread over a fixed number of small files, by a checksum of their keys. A line is a key
and a row, in JSON, with a tab between. Each file has the row that was used longest ago first, and
drops that when it is full.

A row is checked when it is read. A file with a damaged row counts as empty, so damage costs a few
rows and never a decision.
"""

from __future__ import annotations

import json
from collections.abc import MutableMapping
from zlib import crc32

from crabwrap.store.checked import DamagedError
from crabwrap.store.files import remove, write_text
from crabwrap.store.pack import packed_in, read_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from crabwrap.core.record import Record
    from crabwrap.store.checked import Codec
    from crabwrap.store.folder import Folder

    _Table = MutableMapping[str, Any]
else:
    _Table = MutableMapping

PARTS = 64


class Rows(_Table):
    """Changes to a row that was read are kept, from `save` on."""

    def __init__(
        self, folder: Folder, name: str, codec: Codec, cls: type[Record], most: int, mend: bool
    ) -> None:
        """With `mend`, a damaged file is set aside."""
        self._folder, self._name, self._codec, self._cls = folder, name, codec, cls
        # The parts fill unevenly. With this much room, none is full before the table has `most`.
        self._most = int(most / PARTS + 5 * (most / PARTS) ** 0.5) + 1
        self._mend = mend
        self._parts: dict[
            int, dict[str, Any]
        ] = {}  # keys in JSON, and so each row until it is read
        self._texts: dict[int, str] = {}

    def _file(self, number: int) -> str:
        return f"{self._folder.tables}/{self._name}-{number:02}"

    def _part(self, number: int) -> dict[str, Any]:
        if number not in self._parts:
            self._parts[number] = {}
            try:
                self._texts[number] = read_file(self._file(number)).decode()
                lines = self._texts[number].splitlines()
                self._parts[number] = dict(line.split("\t") for line in lines)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except ValueError:
                self._give_up(number)
        return self._parts[number]

    def _give_up(self, number: int) -> None:
        """Only the rows that are in use stay."""
        part = self._parts[number]
        self._parts[number] = {key: row for key, row in part.items() if type(row) is not str}
        if self._mend:
            self._folder.set_aside(self._file(number))

    def __getitem__(self, key: str) -> Any:
        number, key = _address(key)
        part = self._part(number)
        if type(part[key]) is str:
            try:
                part[key] = self._codec.decode(self._cls, json.loads(part[key]))
            except (ValueError, RecursionError, DamagedError):
                self._give_up(number)
                raise KeyError(key) from None
        return part[key]

    def __setitem__(self, key: str, row: Any) -> None:
        number, key = _address(key)
        self._part(number)[key] = row

    def __delitem__(self, key: str) -> None:
        number, key = _address(key)
        del self._part(number)[key]

    def __iter__(self) -> Iterator[str]:
        keys = []
        for number in range(PARTS):
            try:
                keys += [str(json.loads(key)) for key in self._part(number)]
            except (ValueError, RecursionError):
                self._give_up(number)
        return iter([key for key in keys if key in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def replaced_by(self, table: Mapping[str, Any]) -> Rows:
        self._parts = {number: {} for number in range(PARTS)}
        self.update(table)
        return self

    def save(self) -> None:
        encode = json.JSONEncoder(default=self._codec.encode, separators=(",", ":")).encode
        for number, part in self._parts.items():
            text = "".join(
                f"{key}\t{row if type(row) is str else encode(row)}\n"
                for key, row in list(part.items())[-self._most :]
            )
            if not part and not packed_in(self._folder.tables):  # or its packed copy would count
                remove(self._file(number))
            elif text != self._texts.get(number):
                write_text(self._file(number), text, sync=False)


def _address(key: str) -> tuple[int, str]:
    """Its part, and how it is written there."""
    written = json.dumps(key)
    return crc32(written.encode()) % PARTS, written
