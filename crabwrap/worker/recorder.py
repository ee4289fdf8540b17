"""PyTorch's Flight Recorder: turning it on, and finding the dumps that this attempt left."""

import os
import re

from .files import CHUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, Mapping

LARGEST_DUMP = 64 * CHUNK
LARGEST_TOTAL = 1024 * CHUNK
# Each setting under its present name, and the one that older releases read.
_PREFIX = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")
_ENTRIES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
_ON_TIMEOUT = ("TORCH_NCCL_DUMP_ON_TIMEOUT",)


class Recorder:
    def __init__(self, environment: "Mapping[str, str]", folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self.variables: Dict[str, str] = {}
        for names, value in (
            (_PREFIX, os.path.join(folder, "rank_")),
            (_ENTRIES, "2000"),
            (_ON_TIMEOUT, "1"),
        ):
            if not any(name in environment for name in names):
                self.variables.update(dict.fromkeys(names, value))
        merged = {**environment, **self.variables}
        self._prefix = next(merged[name] for name in _PREFIX if name in merged)
        self._before = self._listing()

    def dumps(self) -> "Dict[str, str]":
        """The path of each new dump, by its file name."""
        found, total = {}, 0
        for path, info in sorted(self._listing().items()):
            old = self._before.get(path)
            if (old and old.st_mtime_ns == info.st_mtime_ns) or info.st_size > LARGEST_DUMP:
                continue
            total += info.st_size
            if total <= LARGEST_TOTAL:
                found[os.path.basename(path)] = path
        return found

    def _listing(self) -> "Dict[str, os.stat_result]":
        folder, start = os.path.split(self._prefix)
        wanted = re.escape(start) + r"\d+(\.json|\.pkl|\.pickle)?|hosts\.json"
        try:
            return {
                entry.path: entry.stat()
                for entry in os.scandir(folder or ".")
                if re.fullmatch(wanted, entry.name) and entry.is_file(follow_symlinks=False)
            }
        except OSError:
            return {}
