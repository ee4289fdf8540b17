"""A node's checkpoints as the access point sees them: verified, and only the newest kept.

Workers can write to some of these folders, so no link below the node's own is ever followed.
"""

from __future__ import annotations

import os

from crabwrap.worker import manifest
from crabwrap.worker.files import CARRIED, is_folder, remove, sync

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class CheckpointStore:
    """The checkpoints of one node. Each of its jobs has a place of its own below `root`."""

    def __init__(self, root: str, shared: bool) -> None:
        self.root, self.shared = root, shared

    def place(self, proc: int) -> str:
        return f"{self.root}/{proc}" if self.shared else f"{self.root}/{proc}/{CARRIED}"

    def has_place(self, proc: int) -> bool:
        return all(map(is_folder, (self.root, f"{self.root}/{proc}", self.place(proc))))

    def stocked(self) -> list[int]:
        """The jobs that have something to restart from."""
        procs = map(int, manifest.numbered(self.root))
        return sorted(p for p in procs if self.has_place(p) and manifest.numbered(self.place(p)))

    def forget(self, proc: int, names: Iterable[str], spare: str | None = None) -> None:
        """`spare` is an attempt that may have made a good checkpoint of the same number since."""
        for name in filter(manifest.is_number, names) if self.has_place(proc) else ():
            if not (spare and self.made_by(proc, name, spare)):
                manifest.discard(f"{self.place(proc)}/{name}")

    def admit(self, proc: int, arrivals: str) -> dict[str, str]:
        """Move the sound checkpoints in. Returns what is wrong with each of the others."""
        damaged = {}
        for name in manifest.numbered(arrivals):
            folder, target = f"{arrivals}/{name}", f"{self.place(proc)}/{name}"
            problem = manifest.damage(folder)
            if problem:
                damaged[name] = problem
                continue
            for path in (*manifest.contents(folder), "."):
                sync(f"{folder}/{path}")
            self._make_place(proc)
            manifest.discard(target)
            os.rename(folder, target)
            sync(self.place(proc))
        return damaged

    def _make_place(self, proc: int) -> None:
        for path in (self.root, f"{self.root}/{proc}", self.place(proc)):
            if not is_folder(path):
                remove(path)
                os.mkdir(path)
                sync(os.path.dirname(path))

    def inspect(self, proc: int) -> tuple[str | None, dict[str, str]]:
        """The newest sound checkpoint, and what is wrong with each committed one after it."""
        damaged: dict[str, str] = {}
        for name in manifest.numbered(self.place(proc)) if self.has_place(proc) else ():
            folder = f"{self.place(proc)}/{name}"
            if manifest.is_sealed(folder):
                try:
                    problem = manifest.damage(folder)
                except OSError:
                    continue  # that may be our trouble alone, so the next worker will judge it
                if problem is None:
                    return name, damaged
                damaged[name] = problem
        return None, damaged

    def made_by(self, proc: int, name: str, attempt: str) -> bool:
        return manifest.made_by(f"{self.place(proc)}/{name}", attempt)

    def prune(self, proc: int, keep: int) -> None:
        if self.has_place(proc):
            manifest.prune(self.place(proc), keep)

    def clear(self) -> None:
        remove(self.root)
