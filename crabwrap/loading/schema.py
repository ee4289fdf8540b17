"""Checks one policy document against the published schema, and converts its units."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from crabwrap.core import units
from crabwrap.core.text import did_you_mean, nearest

SHIPPED = Path(__file__).parent.parent / "policies"
KeyPath = Sequence["str | int"]
Mistake = tuple[KeyPath, str]

_TYPES = {
    "integer": "a whole number, without quotes",
    "number": "a number",
    "string": "text in quotes",
    "boolean": "true or false, without quotes",
    "array": "a list in [ ]",
    "object": "a table",
}


@cache
def schema() -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads((SHIPPED / "schema.json").read_bytes())
    return loaded


def part_of(parent: dict[str, Any], key: str | int) -> tuple[dict[str, Any], str]:
    """The schema of a member, and the name of the definition that it refers to."""
    if isinstance(key, int):
        part = parent.get("items", {})
    else:
        part = parent.get("properties", {}).get(key) or parent.get("additionalProperties") or {}
    kind = part.get("$ref", "").rpartition("/")[2]
    return (schema()["$defs"][kind] if kind else part), kind


def _regex(value: str) -> str:
    try:
        re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}. Put \\ before ( [ * + ?") from None
    return value


def _expression(value: str) -> str:
    from crabwrap.core.when import mistake_in

    mistake = mistake_in(value)
    if mistake:
        raise ValueError(mistake)
    return value


def _addresses(value: bool | str | list[object]) -> bool | list[str]:
    """A mail program would take some other texts for an option, a file or a command."""
    if isinstance(value, bool):
        return value
    listed = [value] if isinstance(value, str) else map(str, value)
    found = [address for text in listed for address in re.findall(r"[^\s,;]+", text)]
    for address in found:
        if not re.fullmatch(r"\w[\w.%+'-]*(@\w[\w.-]*)?", address, re.ASCII):
            raise ValueError(f'has {address!r:.60}. Give bare addresses, such as "me@example.org".')
    return found


_CONVERT: dict[str, Callable[[Any], object]] = {
    "time": units.seconds,
    "time_or_auto": lambda v: "auto" if str(v).strip().lower() == "auto" else units.seconds(v),
    "factor_or_auto": lambda v: "auto" if isinstance(v, str) else v,
    "memory": lambda v: units.round_up(units.megabytes(v)),
    "disk": lambda v: units.round_up(units.megabytes(v, bare=None)),
    "hold_code": lambda v: ":".join(str(int(part)) for part in str(v).split(":")),
    "addresses": _addresses,
    "regex": _regex,
    "expression": _expression,
}


def checked(document: dict[str, Any]) -> tuple[dict[str, Any], list[Mistake]]:
    """The document with its units converted, and one mistake for each place that has any."""
    from jsonschema import Draft202012Validator

    mistakes: dict[KeyPath, str] = {}
    tidied = _tidy(document, schema(), (), mistakes)
    for error in Draft202012Validator(schema()).iter_errors(tidied):
        for place, message in _explain(error):
            mistakes.setdefault(tuple(place), message)
    return _convert(tidied, schema(), "", (), mistakes), list(mistakes.items())


def _tidy(value: Any, part: dict[str, Any], place: KeyPath, mistakes: dict[KeyPath, str]) -> Any:
    """Forgive letter case and stray spaces in our own words: keys, and values from a fixed set."""
    if not part:
        return value
    if isinstance(value, dict):
        tidied = {}
        for typed, member in value.items():
            key = str(typed).strip().lower() if "properties" in part else str(typed)
            if key in tidied:
                mistakes[(*place, key)] = "is given twice. Keep one."
            tidied[key] = _tidy(member, part_of(part, key)[0], (*place, key), mistakes)
        return tidied
    if isinstance(value, (list, tuple)):
        item = part_of(part, 0)[0]
        return [_tidy(member, item, (*place, n), mistakes) for n, member in enumerate(value)]
    if isinstance(value, float) and not abs(value) < 1e15:
        mistakes[place] = f"is {value}. Give an ordinary number."
    elif isinstance(value, float) and part.get("type") == "integer" and value.is_integer():
        return int(value)
    elif isinstance(value, str) and ("enum" in part or place[-1] == "handler"):
        return value.strip().lower()
    elif isinstance(value, str) and place[-1] not in ("reason", "log") and place[0] != "notify":
        return value.strip()
    return value


def _convert(
    value: Any, part: dict[str, Any], kind: str, place: KeyPath, mistakes: dict[KeyPath, str]
) -> Any:
    if place in mistakes or not part:
        return value
    if isinstance(value, dict):
        return {k: _convert(v, *part_of(part, k), (*place, k), mistakes) for k, v in value.items()}
    if isinstance(value, list) and kind not in _CONVERT:
        return [_convert(v, *part_of(part, 0), (*place, n), mistakes) for n, v in enumerate(value)]
    try:
        return _CONVERT[kind](value) if kind in _CONVERT else value
    except ValueError as error:
        mistakes[place] = str(error)
        return value


def _explain(error: Any) -> Iterator[Mistake]:
    place, value, wanted = tuple(error.absolute_path), error.instance, error.validator_value
    shown = f"{value!r:.60}"
    if error.validator == "additionalProperties":
        for key in value:
            if key not in error.schema["properties"]:
                yield (*place, key), _unknown(key, error.schema["properties"])
    elif error.validator == "required":
        for key in wanted:
            if key not in value and not nearest(key, value.keys() - error.schema["properties"]):
                example = "version = 1" if key == "version" else 'name = "..."'
                yield (*place, key), f"is missing. Add {example}"
    elif error.validator == "enum" and place == ("version",):
        yield place, f"is {shown}, but this crabwrap reads version = 1."
    elif error.validator == "enum":
        yield place, f"cannot be {shown}. {did_you_mean(str(value), wanted)}"
    elif error.validator == "type" and place == ("rule",):
        yield place, "must be a list of tables. Start each rule with [[rule]]."
    elif error.validator in ("type", "pattern"):
        kinds = error.schema.get("type")
        if error.schema in schema()["$defs"].values() and "description" in error.schema:
            yield place, f"cannot be {shown}. It takes: {error.schema['description']}"
        else:
            yield place, f"must be {_TYPES[kinds]}, not {shown}."
    elif error.validator in ("minimum", "maximum", "exclusiveMinimum"):
        bound = {"minimum": "at least", "maximum": "at most"}.get(error.validator, "more than")
        yield place, f"must be {bound} {wanted}, not {shown}."
    elif error.validator in ("minItems", "minLength"):
        yield place, "is empty. Fill it in, or leave the key out."
    else:
        yield place, f"is too long: the limit is {wanted:,}. Shorten it."


def _unknown(key: str, known: dict[str, Any]) -> str:
    top = schema()["properties"]
    homes = [f"[{name}]" for name, part in top.items() if key in part.get("properties", ())]
    if key in top:
        return "does not belong here. Move it to the top of the file, above the first table."
    if homes and not nearest(key, known):
        return f"does not belong here. Move it under {' or '.join(homes)}."
    return f"is not a key. {did_you_mean(key, known)}"
