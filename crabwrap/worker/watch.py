"""Watches the payload, and ends it a little before HTCondor would."""

import os
import time

from .meters import REST, Disk, Memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Optional, Set, Tuple

    from .settings import Settings
    from .streams import Streams
    from .tree import Tree

_NEVER = float("inf")
_FAST_GROWTH = 1000  # MB a second: we look often enough to catch this before the limit


def schedule(limit: float, margin: float, grace: float) -> "Tuple[float, float]":
    """The seconds into a time limit for SIGTERM and SIGKILL. The rest is for returning files."""
    kill = limit - max(limit * margin, min(5, limit / 5))
    return kill - min(grace, limit / 10), kill


class Watch:
    def __init__(self, settings: "Settings", tree: "Tree") -> None:
        self.memory = Memory(settings.cgroup, settings.sum_resident)
        self.disk = Disk(settings.scratch)
        self._settings, self._tree = settings, tree
        self._began = time.monotonic() - settings.time_spent
        self.term_at = self._kill_at = _NEVER
        if settings.time_limit:
            term, kill = schedule(settings.time_limit, settings.margin, settings.grace)
            self.term_at, self._kill_at = self._began + term, self._began + kill

    def until_end(self, streams: "Streams") -> "Optional[Tuple[str, str]]":
        """None when the payload has ended by itself, else the cause and message for ending it."""
        settings, tree = self._settings, self._tree
        started = heard = time.monotonic()
        mark, pause = streams.mark(), 0.05
        while True:
            due = time.monotonic() + pause
            while tree.status is None and time.monotonic() < due:
                tree.wait(due - time.monotonic())
            if tree.status is not None:
                return None
            now, cpu = time.monotonic(), time.process_time()
            used, excess = self._measure(tree.members(), settings.margin)
            if excess:
                return excess
            if now >= self.term_at:
                return "runtime", (
                    f"out of time (ran {now - self._began:.0f} s; "
                    f"the limit is {settings.time_limit:.0f} s)"
                )
            latest = streams.mark()
            if latest != mark:
                mark, heard = latest, now
            elif settings.silence and now - heard >= settings.silence:
                return "hang", f"no output for {settings.silence:g} s"
            headroom = (settings.memory_limit or _NEVER) - used
            wanted = min(headroom / _FAST_GROWTH, (now - started) / 2, (settings.silence or 4) / 4)
            affordable = (time.process_time() - cpu) * REST / 2
            pause = min(max(wanted, affordable, 0.05), 1, self.term_at - now)

    def end(self) -> None:
        """SIGTERM, then the grace period, unless use grows on to where HTCondor would step in."""
        tree = self._tree
        until = min(time.monotonic() + self._settings.grace, self._kill_at)
        tree.terminate()
        while time.monotonic() < until:
            tree.wait(0.05)
            members = tree.members()
            if not members or self._measure(members, self._settings.margin / 4)[1]:
                return

    def _measure(
        self, pids: "Set[int]", margin: float
    ) -> "Tuple[float, Optional[Tuple[str, str]]]":
        settings = self._settings
        if settings.slot is not None:
            pids = pids | {os.getpid()}  # the pool charges the job for us too
        memory_alarm = (settings.memory_limit or _NEVER) * (1 - margin)
        memory, disk = self.memory.read(pids, memory_alarm), self.disk.read()
        for cause, used, limit in (
            ("memory", memory, settings.memory_limit),
            ("disk", disk, settings.disk_limit),
        ):
            if limit and used >= limit * (1 - margin):
                message = f"out of {cause} (used {used:.0f} MB; the limit is {limit:.0f} MB)"
                return memory, (cause, message)
        return memory, None
