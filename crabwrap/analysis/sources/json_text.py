"""Outcomes as JSON: one to a line, or spread over lines as `jq` prints them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from crabwrap.analysis.sources.entry import Entry, Reading
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.lines import read_line

LONGEST = 16 * 1024**2  # characters in one line, or one object
_BATCH = 256 * 1024
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")
_decode = json.JSONDecoder().raw_decode


def read_lines(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    for number, text in enumerate(lines, 1):
        try:
            value, end = _decode(text)
        except (ValueError, RecursionError):
            end = 0
        if end and text[end:] == "\n":
            yield _entry(value, number, reading)
        else:  # a blank line, stray spaces, the BOM of a file that was joined on, or a mistake
            for _, value in objects(iter([text]), reading, number):
                yield _entry(value, number, reading)


def read_spread(lines: Iterator[str], reading: Reading) -> Iterator[Entry]:
    for number, value in objects(lines, reading):
        yield _entry(value, number, reading)


def _entry(value: Any, number: int, reading: Reading) -> Entry:
    try:
        line = read_line(value)
    except CrabwrapError as error:
        raise reading.error(number, error) from None
    return str(value.get("dag") or ""), line, None


def objects(lines: Iterator[str], reading: Reading, number: int = 1) -> Iterator[tuple[int, Any]]:
    """The line number and value of each object, whether they stand in arrays or not."""
    text, at, ended = "", 0, False
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        number += text.count("\n", at, start)
        if ended and start == len(text):
            return
        try:
            value, at = _decode(text, start)
        except json.JSONDecodeError as error:
            if len(text) - start >= LONGEST:
                raise reading.error(number, "no whole JSON object in 16 MB. Mend it.") from None
            if ended:
                place = min(error.pos, len(text.rstrip()))
                raise reading.error(
                    number + text.count("\n", start, place),
                    f"not valid JSON ({error.msg.removesuffix(' at')}). Mend or remove the line.",
                ) from None
            more = _batch(lines, max(_BATCH, len(text) - start))
            text, at, ended = text[start:] + more, 0, not more
        except (ValueError, RecursionError):
            raise reading.error(number, "a value is too long or too deep. Remove it.") from None
        else:
            yield number, value
            number += text.count("\n", start, at)


def _batch(lines: Iterator[str], size: int) -> str:
    taken = []
    while size > 0 and (line := next(lines, "")):
        taken.append(line)
        size -= len(line)
    return "".join(taken)
