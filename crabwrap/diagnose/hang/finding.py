"""Finds one attempt's dumps."""

from __future__ import annotations

import os
import re

from crabwrap.diagnose.excerpts import excerpts
from crabwrap.diagnose.hang.trace import MOST_RANKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_NUMBERED = re.compile(r"(.*?)([0-9]+)(?:\.(?:json|pkl|pickle))?", re.I | re.S)
_DUMP_NAME = re.compile(r"dump|trace", re.I)
_DUMP_KEY = re.compile(rb"pg_config|comm_lib_version|collective_seq_id|nccl_comm_state")
_PREFIX_SETTING = re.compile(
    r"""TORCH_(?:FR_DUMP|NCCL_DEBUG_INFO)_TEMP_FILE[ \t]*=[ \t]*"""
    r"""(?:"([^"\n\0]{1,4096})"|'([^'\n\0]{1,4096})'|([^\s"',;\0]{1,4096}))"""
)
_LOG_LINES, _LOG_BYTES = 1000, 2**20
_MOST_PREFIXES = 16


class Search:
    """Looks for dumps under the allowed roots, and notes why each place would not do."""

    def __init__(self, roots: Sequence[str], since: float = 0) -> None:
        self.roots = [os.path.realpath(root) for root in roots]
        self.since = since
        self.notes: list[str] = []

    def allows(self, path: str) -> bool:
        real = os.path.realpath(path)
        return any(os.path.commonpath([real, root]) == root for root in self.roots)

    def first(self, explicit: str | None, logs: Sequence[str]) -> dict[int, str]:
        """The dumps, by rank, of the first place that has any."""
        places = [explicit] if explicit else []
        # A relative prefix is the job's, whose files come back to the first root.
        places += [os.path.join(self.roots[0], prefix) for log in logs for prefix in _prefixes(log)]
        homes = [os.path.dirname(os.path.abspath(log)) for log in logs]
        homes += [home for log in logs if (home := above_logs(log))]
        places += [os.path.join(home, "checkpoints") for home in homes]
        for place in dict.fromkeys(places):
            if dumps := self.at(place):
                return dumps
        return {}

    def at(self, place: str) -> dict[int, str]:
        """`place` is a folder, a prefix, or one dump that stands for its whole set."""
        folder, prefix = (place, "") if os.path.isdir(place) else os.path.split(place)
        folder = folder or os.curdir
        if not self.allows(folder):
            self.notes.append(f"{place} is outside the allowed roots")
            return {}
        if os.path.isfile(place) and (numbered := _NUMBERED.fullmatch(prefix)):
            prefix = numbered[1]
        noted = len(self.notes)
        sets = self._sets(folder, prefix)
        if not sets and not prefix:  # as with a folder for each host
            inner = (entry.path for entry in _listing(folder) if entry.is_dir())
            sets = [found for path in inner if self.allows(path) for found in self._sets(path, "")]
        dumps: dict[int, str] = {}
        # Sets that share no rank are parts of one. Otherwise the newest counts.
        for found in sorted(sets, key=lambda s: max(map(os.path.getmtime, s.values())))[::-1]:
            if dumps.keys().isdisjoint(found):
                dumps.update(found)
        if not dumps and len(self.notes) == noted:
            self.notes.append(f"{place} has none")
        return dict(sorted(dumps.items()))

    def _sets(self, folder: str, prefix: str) -> list[dict[int, str]]:
        sets: dict[str, dict[int, str]] = {}
        left_out = set()
        for entry in _listing(folder):
            name = _NUMBERED.fullmatch(entry.name[len(prefix) :])
            if not name or not entry.name.startswith(prefix) or (prefix and name[1]):
                continue
            if int(name[2]) >= MOST_RANKS or not entry.is_file():
                continue
            if entry.is_symlink() and not self.allows(entry.path):
                left_out.add(f"{folder} has links that lead outside the allowed roots")
            elif entry.stat().st_mtime < self.since:
                left_out.add(f"{folder} has files of an earlier attempt")
            else:
                sets.setdefault(name[1], {}).setdefault(int(name[2]), entry.path)
        self.notes += sorted(left_out)
        if prefix:
            return list(sets.values())
        # A checkpoint's shards have numbered names too.
        real = [found for found in sets.values() if any(map(_has_dump_keys, found.values()))]
        return real or [found for stem, found in sets.items() if _DUMP_NAME.search(stem)]


def is_dump(path: str) -> bool:
    """Tells a dump from a log."""
    start = _start(path)
    return start[:1] == b"\x80" or (start.lstrip()[:1] == b"{" and _has_dump_keys(path))


def above_logs(log: str) -> str | None:
    """The folder that holds the nearest `logs` folder above a log."""
    folder, name = os.path.split(os.path.dirname(os.path.abspath(log)))
    while name and name != "logs":
        folder, name = os.path.split(folder)
    return folder if name else None


def _prefixes(log: str) -> Iterator[str]:
    for text in excerpts(log, _LOG_BYTES, 0)[:1]:
        start = "\n".join(text.split("\n", _LOG_LINES)[:_LOG_LINES])
        named = dict.fromkeys("".join(found) for found in _PREFIX_SETTING.findall(start))
        yield from list(named)[:_MOST_PREFIXES]


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return []


def _start(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(4096)
    except OSError:
        return b""


def _has_dump_keys(path: str) -> bool:
    return bool(_DUMP_KEY.search(_start(path)))
