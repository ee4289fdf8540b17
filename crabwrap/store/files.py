"""Whole-or-nothing writes, and locks that a killed process cannot leave behind."""

from __future__ import annotations

import fcntl
import json
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

VERSION = 1  # of the JSON files in the state folder, but for learned.json


def write_text(
    path: str,
    text: str | Iterable[str | bytes | memoryview],
    sync: bool = True,
    locked: bool = True,
) -> None:
    """Write, fsync, rename. Under a lock the draft's name is fixed, so that none pile up."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{'new' if locked else os.getpid()}")
    try:
        with open(draft, "wb") as file:
            for part in [text] if isinstance(text, str) else text:
                file.write(
                    part.encode("utf-8", "surrogateescape") if isinstance(part, str) else part
                )
            file.flush()
            if sync:
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        remove(draft)
        error.filename = path
        raise
    if sync:
        descriptor = os.open(folder or ".", os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_json(
    path: str, values: Mapping[str, Any], sync: bool = True, locked: bool = True
) -> None:
    text = json.dumps({"version": VERSION, **values}, default=lambda record: record.to_json())
    write_text(path, text + "\n", sync, locked)


def stamp(path: str) -> list[Any]:
    """Changes whenever the file does."""
    try:
        stat = os.stat(path)
    except OSError:
        return [path]
    return [path, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino]


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        pass


class Lock:
    """Holds one byte of the lock file, so that a million nodes need no file each.

    Without `wait`, entering raises BlockingIOError if the lock is held.
    """

    def __init__(self, path: str, byte: int, wait: bool = True) -> None:
        self._path, self._byte = path, byte
        self._command = fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK

    def __enter__(self) -> int:
        """Returns its descriptor. A child that inherits that holds the lock too."""
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        # Locks on the open file, unlike the process's own, also keep threads apart.
        region = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, self._byte, 1, 0)
        try:
            fcntl.fcntl(self._descriptor, self._command, region)
        except BaseException:
            os.close(self._descriptor)
            raise
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
