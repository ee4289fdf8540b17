"""Turns stored JSON into records, and holds every value to its field's annotation.

What passes is safe to compute with. So an error after that is a bug of ours, and not damage.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, Optional, TypeVar

    from crabwrap.core.record import Record

    R = TypeVar("R", bound=Record)
    Convert = Callable[[list[Any]], list[Any]]  # of many values at once, which is far quicker
    # The JSON types that an annotation allows, each with what converts it, if anything must.
    Readers = dict[type, Optional[Convert]]

_PLAIN: dict[str, Readers] = {
    "str": {str: None},
    "Cause": {str: None},
    "int": {int: None},
    "float": {int: None, float: None},
    "bool": {bool: None},
    "None": {type(None): None},
}


class DamagedError(Exception):
    """A stored value is not of the form in which we write it."""


class Codec:
    """For these types of record. The numerous ones are stored as lists of their fields' values."""

    def __init__(self, objects: Sequence[type[Record]], lists: Sequence[type[Record]] = ()) -> None:
        self._types, self._lists = {cls.__name__: cls for cls in (*objects, *lists)}, lists
        self._known: dict[str, Readers] = dict(_PLAIN)  # by annotation

    def encode(self, record: Record) -> object:
        """For `json.dumps`, as its `default`."""
        if type(record) in self._lists:
            return [getattr(record, name) for name in record.FIELDS]
        return record.to_json()

    def decode(self, cls: type[R], stored: Any) -> R:
        if type(stored) is not (list if cls in self._lists else dict):
            raise DamagedError
        return self._records(cls, [stored])[0]

    def _records(self, cls: type[R], stored: list[Any]) -> list[R]:
        if cls in self._lists:
            stored = [dict(zip(cls.FIELDS, values)) for values in stored]
        records = list(map(cls.restore, stored))
        for name, note in cls.FIELDS.items():
            column = [values[name] for values in stored if name in values]
            if len(column) < len(stored) and not hasattr(cls, name):
                raise DamagedError
            if column and (read := _read(self._readers(note), column)) is not column:
                for record, value in zip((r for r in records if name in vars(r)), read):
                    setattr(record, name, value)
        return records

    def _readers(self, note: str) -> Readers:
        if note not in self._known:
            self._known[note] = self._new_readers(note)
        return self._known[note]

    def _new_readers(self, note: str) -> Readers:
        if note.endswith("]"):
            container, _, inside = note[:-1].partition("[")
            item = self._readers(inside.removeprefix("str, "))
            if container in ("dict", "Mapping", "MutableMapping"):
                return {dict: lambda tables: _tables(item, tables)}
            return {list: lambda lists: _lists(item, lists)}
        if " | " in note:
            return {k: v for part in note.split(" | ") for k, v in self._readers(part).items()}
        cls = self._types[note]
        return {list if cls in self._lists else dict: lambda stored: self._records(cls, stored)}


def _read(readers: Readers, values: list[Any]) -> list[Any]:
    """The same list, if nothing in it has to be converted."""
    types = set(map(type, values))
    if not types <= readers.keys():
        raise DamagedError
    converts = [convert for its in types if (convert := readers[its])]
    if not converts:
        return values
    return converts[0](values) if len(types) == 1 else [_read(readers, [v])[0] for v in values]


def _lists(item: Readers, lists: list[list[Any]]) -> list[list[Any]]:
    items = [value for each in lists for value in each]
    if (read := _read(item, items)) is items:
        return list(map(list, lists))
    rest = iter(read)
    return [[next(rest) for _ in each] for each in lists]


def _tables(item: Readers, tables: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rest = iter(_read(item, [value for table in tables for value in table.values()]))
    return [dict(zip(table, rest)) for table in tables]
