"""Bounded reading of logs, which can be of any size."""

from __future__ import annotations

import os


def excerpts(path: str, head: int, tail: int) -> list[str]:
    """The whole text if it fits, else its first and its last bytes; nothing if it is unreadable."""
    if not os.path.isfile(path):  # opening a pipe would block
        return []
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size <= head + tail:
                parts = [file.read(head + tail)]
            else:
                start = file.read(head)
                file.seek(-tail, os.SEEK_END)
                parts = [start.rpartition(b"\n")[0], file.read(tail)]
    except OSError:
        return []
    return [part.decode("utf-8-sig", "replace") for part in parts]
