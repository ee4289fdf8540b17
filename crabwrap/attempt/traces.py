"""Reads what a job left behind, its logs and its report. None of it is trusted."""

from __future__ import annotations

import json
import os
import re
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from crabwrap.core.policy import Policy

READ_BYTES = 256 * 1024  # from the end of each log
KEPT_CHARACTERS = 4 * 1024  # of each
MOST_REPORT_BYTES = 16 * 1024**2


class UnusableError(Exception):
    """Its text says why, to follow the file's name."""


def _read_end(path: str, since: float, most_bytes: int, flags: int = 0) -> tuple[bytes, bool]:
    """The file's last bytes, and whether they are all of it."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | flags), "rb") as file:
            facts = os.fstat(file.fileno())
            if not stat.S_ISREG(facts.st_mode):
                raise UnusableError("is not a plain file")
            if facts.st_mtime < since:
                raise UnusableError("was left by an earlier attempt")
            file.seek(max(facts.st_size - most_bytes, 0))
            return file.read(most_bytes), facts.st_size <= most_bytes
    except FileNotFoundError:
        raise UnusableError("is missing") from None
    except (OSError, ValueError) as error:
        why = "it is a link" if os.path.islink(path) else getattr(error, "strerror", error)
        raise UnusableError(f"cannot be read: {why}") from None


def read_report(path: str, since: float) -> dict[str, Any]:
    data, whole = _read_end(path, since, MOST_REPORT_BYTES, os.O_NOFOLLOW)
    if not whole:
        raise UnusableError(f"is larger than {MOST_REPORT_BYTES // 1024**2} MB")
    try:
        report = json.loads(data, strict=False)
    except (ValueError, RecursionError):
        raise UnusableError("is cut short, or not JSON" if data.strip() else "is empty") from None
    code = report.get("exitCode") if isinstance(report, dict) else None
    if type(code) in (str, float) and re.fullmatch(r"-?[0-9]{1,10}(\.0)?", str(code)):
        code = int(float(str(code)))
    if type(code) is not int or abs(code) >= 2**31:
        raise UnusableError("has no whole number as its exitCode")
    return {**report, "exitCode": code}


def read_logs(paths: Sequence[str], since: float, policy: Policy) -> tuple[str | None, list[str]]:
    """The text to keep, and the files that are this attempt's.

    The decision is made on the kept text alone, so that a replay agrees. It therefore also has
    any earlier lines that a rule looks for.
    """
    texts, usable = [], []
    for path in paths:
        try:
            data, _ = _read_end(path, since, READ_BYTES)
        except UnusableError:
            continue
        usable.append(path)
        texts.append(data.decode("utf-8-sig", "replace").replace("\r\n", "\n").rstrip())
    kept = "\n".join(filter(None, map(_tail, texts)))
    if kept and any(rule.log for rule in policy.rules):
        from crabwrap.attempt.matches import with_matches

        kept = with_matches(kept, "\n".join(filter(None, texts)), policy.rules)
    return kept or None, usable


def _tail(text: str) -> str:
    tail = text[-KEPT_CHARACTERS:]
    return (tail.partition("\n")[2] or tail) if len(tail) < len(text) else tail
