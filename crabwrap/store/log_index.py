"""Says where in a large event log a cluster's events are, so that POST need not read it all.

A job's events can lie anywhere between its submission and the log's end. The log only grows, so
each full block of it gets one small file that never changes. Its first line has the thousands in
which the block's clusters lie, which rules most blocks out. Its second has the clusters of each
part of the block. Any hook writes a file that it misses, with no lock: all would write the same.

Each run of the DAG empties the log, so a file's name and checksums come from the log's first
bytes. A file that is missing, damaged or cannot be written costs only time.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from zlib import crc32

from crabwrap.condor.events import events_between
from crabwrap.store.files import remove, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import BinaryIO

    from crabwrap.store.folder import Folder

PART = 256 * 1024
PARTS = 16  # in a block
_HEAD = 64  # an event names its cluster within this many bytes


def stretches_with(folder: Folder, path: str, cluster: int, floor: int = 0) -> Iterator[bytes]:
    """Runs of whole events, newest first, with all of the cluster's from about byte `floor` on."""
    with open(path, "rb") as log:
        size = os.fstat(log.fileno()).st_size
        lowest = max(floor // PART - 1, 0) if floor <= size else 0
        index, blocks = _Index(folder, log), max(size - _HEAD, 0) // (PART * PARTS)
        if blocks and not os.path.exists(index.file(blocks - 1)):
            index.build(blocks - 1)  # now, so that no later hook has many to build
        for part in reversed(range(max(blocks * PARTS, lowest), size // PART + 1)):
            yield events_between(log, part * PART, (part + 1) * PART)
        for block in reversed(range(lowest // PARTS, blocks)):
            for part in reversed(index.parts_with(block, b"%03d" % cluster)):
                yield events_between(log, part * PART, (part + 1) * PART)


class _Index:
    def __init__(self, folder: Folder, log: BinaryIO) -> None:
        self._folder, self._log = folder.file("log-index"), log
        self._identity = f"{crc32(log.read(4096)):08x}"

    def file(self, block: int) -> str:
        return f"{self._folder}/{self._identity}-{block}"

    def parts_with(self, block: int, cluster: bytes) -> list[int]:
        try:
            with open(self.file(block), "rb") as file:
                if b" %s " % cluster[:-3] not in self._checked(block, 0, file.readline()):
                    return []
                listed = self._checked(block, 1, file.readline())
        except (OSError, ValueError):
            listed = self.build(block)
        parts = enumerate(listed.split(b","), block * PARTS)
        return [part for part, clusters in parts if b" %s " % cluster in clusters]

    def build(self, block: int) -> bytes:
        """Writes the block's file if it can, and returns the second line."""
        parts, is_whole = [], True
        for part in range(block * PARTS, (block + 1) * PARTS):
            self._log.seek(part * PART)
            data = self._log.read(PART + _HEAD)
            is_whole &= b"\0" not in data  # NFS shows zeros for what has yet to arrive
            parts.append(set(re.findall(rb"\(([0-9]+)\.", data)))
        thousands = {cluster[:-3] for clusters in parts for cluster in clusters}
        lines = [_spaced(thousands), b",".join(map(_spaced, parts))]
        if is_whole:
            with suppress(OSError):
                self._save(block, lines)
        return lines[1]

    def _save(self, block: int, lines: list[bytes]) -> None:
        with suppress(FileExistsError):
            os.mkdir(self._folder)
        for name in os.listdir(self._folder):
            if self._identity not in name:
                remove(f"{self._folder}/{name}")
        sealed = (self._sealed(block, number, line).decode() for number, line in enumerate(lines))
        write_text(self.file(block), sealed, sync=False, locked=False)

    def _sealed(self, block: int, number: int, line: bytes) -> bytes:
        place = crc32(f"{self._identity} {block} {number} {PART} {PARTS}".encode())
        return b"%08x%s\n" % (crc32(line, place), line)

    def _checked(self, block: int, number: int, sealed: bytes) -> bytes:
        if sealed != self._sealed(block, number, sealed[8:-1]):
            raise ValueError
        return sealed[8:-1]


def _spaced(words: set[bytes]) -> bytes:
    return b" %s " % b" ".join(sorted(words))
