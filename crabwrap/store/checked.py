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
    # The JSON types that an annotation allows, each with what converts it, if anything must.
    Readers = dict[type, Optional[Callable[[Any], object]]]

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

    def encode(self, record: Record) -> object:
        """For `json.dumps`, as its `default`."""
        if type(record) in self._lists:
            return [*map(vars(record).get, record.FIELDS)]
        return record.to_json()

    def decode(self, cls: type[R], stored: Any) -> R:
        if cls not in self._fields:
            readers = {name: self._readers(note) for name, note in cls.FIELDS.items()}
            self._fields[cls] = readers, {name for name in readers if not hasattr(cls, name)}
        readers, required = self._fields[cls]
        if cls in self._lists and type(stored) is list:
            stored = dict(zip(readers, stored))
        if type(stored) is not dict or not required <= stored.keys():
            raise DamagedError
        record = cls.restore(stored)
        for name, value in stored.items():
            allowed = readers.get(name)
            # Most values are plain and sound, and a store has many: spare those the call.
            if allowed and (type(value) not in allowed or allowed[type(value)]):
                setattr(record, name, _read(allowed, value))
        return record

    def _readers(self, note: str) -> Readers:
        if note.endswith("]"):
            container, _, inside = note[:-1].partition("[")
            item = self._readers(inside.removeprefix("str, "))
            if container in ("dict", "Mapping", "MutableMapping"):
                return {dict: lambda table: {k: _read(item, v) for k, v in table.items()}}
            return {list: lambda values: [_read(item, value) for value in values]}
        if " | " in note:
            return {k: v for part in note.split(" | ") for k, v in self._readers(part).items()}
        if note in _PLAIN:
            return _PLAIN[note]
        cls = self._types[note]
        return {list if cls in self._lists else dict: lambda stored: self.decode(cls, stored)}


def _read(readers: Readers, value: object) -> Any:
    if type(value) not in readers:
        raise DamagedError
    convert = readers[type(value)]
    return convert(value) if convert else value
