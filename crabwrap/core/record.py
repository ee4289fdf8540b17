"""A dataclass for hooks: importing `dataclasses` costs as much as starting Python."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, ClassVar

    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_: object) -> object:
        return lambda cls: cls


class _OwnEmpty:
    """Stands for a default of `{}` or `[]`, and gives each record its own on first use."""

    def __init__(self, name: str, kind: type) -> None:
        self.name, self.kind = name, kind

    def __get__(self, record: object, _: object) -> object:
        return self if record is None else vars(record).setdefault(self.name, self.kind())


@dataclass_transform(kw_only_default=True)
class Record:
    """Fields are the annotated names. Defaults live on the class, so a record is cheap to make."""

    if TYPE_CHECKING:
        FIELDS: ClassVar[dict[str, str]]  # each one's annotation
        _MUTABLE: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        cls.FIELDS = {**getattr(cls, "FIELDS", {}), **cls.__annotations__}
        own = [name for name in cls.FIELDS if type(vars(cls).get(name)) in (dict, list)]
        cls._MUTABLE = (*getattr(cls, "_MUTABLE", ()), *own)
        for name in own:
            setattr(cls, name, _OwnEmpty(name, type(vars(cls)[name])))

    def __init__(self, **values: Any) -> None:
        if not values.keys() <= self.FIELDS.keys():
            unknown = ", ".join(sorted(values.keys() - self.FIELDS.keys()))
            raise TypeError(f"{type(self).__name__} has no field {unknown}")
        self.__dict__ = values

    @classmethod
    def restore(cls, values: Mapping[str, Any]) -> Self:
        """From JSON that we wrote ourselves. Fields that a later release added are kept."""
        record = cls.__new__(cls)
        record.__dict__.update(values)
        return record

    def replace(self, **changes: Any) -> Self:
        values = {**self.__dict__, **changes}
        for name in self._MUTABLE:
            if type(values.get(name)) in (dict, list):
                values[name] = values[name].copy()
        return self.restore(values)

    def to_json(self) -> dict[str, Any]:
        """The fields that have a value."""
        return {
            name: value
            for name, value in self.__dict__.items()
            if value or (value is not None and name not in self._MUTABLE)
        }

    def _comparable(self) -> list[object]:
        values = (getattr(self, name, None) for name in self.FIELDS)
        return [list(value) if isinstance(value, tuple) else value for value in values]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._comparable() == other._comparable()

    def __repr__(self) -> str:
        fields = ", ".join(f"{k}={v!r}" for k, v in Record.to_json(self).items())
        return f"{type(self).__name__}({fields})"
