"""Sizes and times as people type them. Sizes are in MB, times in seconds; multiples are 1024."""

from __future__ import annotations

import re

_MEGABYTES = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}
_SECONDS = {
    name: length
    for length, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+"
LARGEST = 2**31 - 1  # HTCondor keeps requests and durations in 32 bits


def round_up(value: float) -> int:
    """The ceiling, but 2000 * 1.3 is 2600 and not 2601."""
    return int(-(-round(value, 6) // 1))


def megabytes(value: object, bare: float | None = 1) -> float:
    """`bare` is the size in MB of a number with no unit, or None if a unit is required."""
    text = str(value).strip().lower()
    if bare is not None and text.isascii() and text.isdigit():
        return _in_range(value, int(text) * bare)
    if text.isascii() and text[:-2].isdigit() and text[-2:] in ("mb", "gb"):
        return _in_range(value, int(text[:-2]) * _MEGABYTES[text[-2]])  # a hook is spared a regex
    found = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(?:i?b)?)?", text)
    if not found:
        raise ValueError(f"{value!r} is not a size. Write it like 500MB or 2GB.")
    scale = _MEGABYTES[found[2]] if found[2] else bare
    if scale is None:
        raise ValueError(f"{value!r} needs a unit. Write it like {found[1]}MB or {found[1]}GB.")
    return _in_range(value, float(found[1]) * scale)


def seconds(value: object) -> float:
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        return _in_range(value, float(text))
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, text)
    if not parts or re.sub(part, "", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{value!r} is not a time. Write it like 90s, 15m, 1h30m or 7d.")
    return _in_range(value, sum(float(number) * _SECONDS[unit] for number, unit in parts))


def _in_range(typed: object, value: float) -> float:
    if value > LARGEST:
        raise ValueError(f"{typed!r} is more than HTCondor can count. Give a smaller value.")
    return int(value) if value == int(value) else value


def input_class(size_bytes: float) -> float | None:
    """In MB, to the nearest of eight steps in each doubling: each value can make an autocluster."""
    from math import log2

    return float(f"{2 ** (round(8 * log2(size_bytes)) / 8 - 20):.3g}") if size_bytes >= 1 else None


def show_size(mb: float) -> str:
    for unit, scale in (("TB", 1024**2), ("GB", 1024)):
        if mb >= scale:
            return f"{round(mb / scale, 1):g} {unit}"
    return f"{round(mb, 1):g} MB"


def show_time(length: float) -> str:
    if length < 60:
        return f"{round(length, 1):g}s"
    rest, parts = round(length), []
    for unit, scale in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if rest >= scale:
            parts.append(f"{rest // scale}{unit}")
            rest %= scale
    return "".join(parts[:2])


def show_amount(resource: str, amount: float) -> str:
    return show_time(amount) if resource == "runtime" else show_size(amount)
