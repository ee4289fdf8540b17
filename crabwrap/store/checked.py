"""Turns stored JSON into records, and holds every value to its field's annotation.

What passes is safe to compute with. So an error after that is a bug of ours, and not damage.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, Optional, TypeVar

    from crabwrap.core.record import Record

    R = TypeVar("R", bound=Record)
    Convert = Callable[[Any], object]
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
        self._fields: dict[type, tuple[dict[str, Readers], set[str]]] = {}
        self._shapes: dict[tuple[object, ...], list[tuple[str, Convert]]] = {}

    def encode(self, record: Record) -> object:
        """For `json.dumps`, as its `default`."""
        if type(record) in self._lists:
            return [getattr(record, name) for name in record.FIELDS]
        return record.to_json()

    def decode(self, cls: type[R], stored: Any) -> R:
        if type(stored) is list and cls in self._lists:
            stored = dict(zip(cls.FIELDS, stored))
        if type(stored) is not dict:
            raise DamagedError
        # A store has many records of few shapes, so each shape is checked only once.
        shape = (cls, *stored, *map(type, stored.values()))
        if shape not in self._shapes:
            self._shapes[shape] = self._checked(cls, stored)
        record = cls.restore(stored)
        for name, convert in self._shapes[shape]:
            setattr(record, name, convert(stored[name]))
        return record

    def _checked(self, cls: type[Record], stored: dict[str, Any]) -> list[tuple[str, Convert]]:
        """The fields whose values are still to be converted, each with what does it."""
        if cls not in self._fields:
            readers = {name: self._readers(note) for name, note in cls.FIELDS.items()}
            self._fields[cls] = readers, {name for name in readers if not hasattr(cls, name)}
        readers, required = self._fields[cls]
        types = {name: type(value) for name, value in stored.items() if name in readers}
        if required - types.keys() or any(its not in readers[name] for name, its in types.items()):
            raise DamagedError
        return [(name, convert) for name, its in types.items() if (convert := readers[name][its])]

    def _readers(self, note: str) -> Readers:
        if note.endswith("]"):
            container, _, inside = note[:-1].partition("[")
            item = self._readers(inside.removeprefix("str, "))
            if container in ("dict", "Mapping", "MutableMapping"):
                return {dict: lambda table: dict(zip(table, _read(item, table.values())))}
            return {list: lambda values: _read(item, values)}
        if " | " in note:
            return {k: v for part in note.split(" | ") for k, v in self._readers(part).items()}
        if note in _PLAIN:
            return _PLAIN[note]
        cls = self._types[note]
        return {list if cls in self._lists else dict: lambda stored: self.decode(cls, stored)}


def _read(readers: Readers, values: Iterable[object]) -> list[Any]:
    read = []
    for value in values:
        if type(value) not in readers:
            raise DamagedError
        convert = readers[type(value)]
        read.append(convert(value) if convert else value)
    return read
