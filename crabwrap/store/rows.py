"""A large table that costs a hook only the rows that it reads.

It is stored as lines of JSON, `["key", {...}],`, with the row that was used longest ago first.
"""

from __future__ import annotations

import json
from collections.abc import MutableMapping

from crabwrap.store.checked import DamagedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from crabwrap.core.record import Record
    from crabwrap.store.checked import Codec

    _Table = MutableMapping[str, Any]
else:
    _Table = MutableMapping

_FEW = 400  # rows, which it is quicker to step through than to search


class Rows(_Table):
    """A row that is read moves out of the text, so that changes to it are kept.

    The table is the `span` of the text, which is megabytes long and so is never copied.
    """

    def __init__(self, text: bytes, span: range, codec: Codec, cls: type[Record]) -> None:
        self._text, self._codec, self._cls = text, codec, cls
        self._start, self._stop = span.start, span.stop  # each line begins with its break
        self._taken: dict[int, int] = {}  # from where to where in the text
        self._rows: dict[str, Any] = {}
        self._looked_for: set[str] = set()
        self._starts = self._starts_if_few()
        self._lines = None if self._starts is None else len(self._starts)

    def _starts_if_few(self) -> list[int] | None:
        starts: list[int] = []
        end = self._stop
        while len(starts) <= _FEW:
            end = self._text.rfind(b"\n", self._start, end)
            if end < 0:
                return starts
            starts.append(end)
        return None

    def _find(self, opening: bytes) -> int:
        if self._starts is None:
            return self._text.rfind(opening, self._start, self._stop)
        return next((at for at in self._starts if self._text.startswith(opening, at)), -1)

    def _take(self, key: str) -> None:
        if key not in self._looked_for:
            self._looked_for.add(key)
            start = self._find(b"\n[%s," % json.dumps(key).encode())
            if start >= 0:
                end = self._taken[start] = self._end_of(start)
                self._rows[key] = self._decoded(start, end)[1]

    def _end_of(self, start: int) -> int:
        end = self._text.find(b"\n", start + 1, self._stop)
        return self._stop if end < 0 else end

    def _decoded(self, start: int, end: int) -> tuple[str, Record]:
        try:
            key, stored = json.loads(self._text[start : end - 1])
        except (ValueError, TypeError, RecursionError):
            raise DamagedError from None
        if type(key) is not str:
            raise DamagedError
        return key, self._codec.decode(self._cls, stored)

    def _untaken(self) -> Iterator[tuple[str, Record]]:
        start, taken = self._start, set(self._taken)  # more may be taken during the walk
        while start < self._stop:
            end = self._end_of(start)
            if start not in taken:
                yield self._decoded(start, end)
            start = end

    def __getitem__(self, key: str) -> Any:
        self._take(key)
        return self._rows[key]

    def __setitem__(self, key: str, row: Any) -> None:
        self._take(key)
        self._rows[key] = row

    def __delitem__(self, key: str) -> None:
        self._take(key)
        del self._rows[key]

    def __iter__(self) -> Iterator[str]:
        read = list(self._rows)
        yield from (key for key, _ in self._untaken())
        yield from read

    def __len__(self) -> int:
        if self._lines is None:
            self._lines = self._text.count(b"\n", self._start, self._stop)
        return self._lines - len(self._taken) + len(self._rows)

    def whole(self) -> dict[str, Any]:
        return {**dict(self._untaken()), **self._rows}

    def stored(self) -> Iterator[bytes | memoryview]:
        position, text = self._start, memoryview(self._text)
        for start, end in sorted(self._taken.items()):
            yield text[position:start]
            position = end
        yield text[position : self._stop]
        yield lines_of(self._rows, self._codec)


def lines_of(table: _Table, codec: Codec) -> bytes:
    encode = json.JSONEncoder(default=codec.encode, separators=(",", ":")).encode
    return "".join(f"\n{encode(row)}," for row in table.items()).encode()
