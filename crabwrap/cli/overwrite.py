"""Keeps a slip of the pen from replacing a user's file with a command's output."""

from __future__ import annotations

import os
import re

from crabwrap.core.errors import CrabwrapError

_READ_BYTES = 1024**2


def refuse_to_replace(path: str, unless: bytes, what: str, cure: str) -> None:
    """An earlier output may be replaced: one whose start matches `unless`. Links are followed."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    with open(path, "rb") as file:
        if not re.match(unless, file.read(_READ_BYTES)):
            raise CrabwrapError(f"{path} exists, and is not {what}. Remove it, or {cure}.")
