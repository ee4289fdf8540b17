"""How much memory and disk the job uses, in MB, measured at a cost that stays small."""

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, Iterable, Optional, Set, Tuple

MB = 1024**2
REST = 400  # a costly measurement is followed by a rest this many times as long
_NO_LIMIT = 2**60  # the first version of cgroups writes a huge number for none
_PAGE_MB = os.sysconf("SC_PAGE_SIZE") / MB


class Memory:
    def __init__(self, cgroup: "Optional[str]", sum_resident: bool) -> None:
        self.peak = 0.0
        self._cgroup, self._sum_resident = cgroup, sum_resident
        self._overcount = 0.0  # by how much the resident sizes last exceeded the shares
        self._due = 0.0

    def read(self, pids: "Set[int]", alarm: float) -> float:
        """A reading of `alarm` or more is always measured, and never estimated."""
        if self._cgroup:
            counts = _counts(os.path.join(self._cgroup, "memory.stat"))
            names = ("anon", "shmem") if "anon" in counts else ("total_rss", "total_shmem")
            used = sum(counts.get(name, 0) for name in names) / MB
        elif self._sum_resident:
            used = _resident(pids)
        else:
            # Shares take a walk of every page, so in between we follow the resident sizes.
            resident, began = _resident(pids), time.monotonic()
            if began < self._due and resident - self._overcount < alarm:
                return resident - self._overcount
            cpu = time.process_time()
            used = sum(map(_share, pids))
            self._overcount = resident - used
            self._due = began + (time.process_time() - cpu) * REST
        self.peak = max(self.peak, used)
        return used


class Disk:
    def __init__(self, folder: "Optional[str]") -> None:
        self.peak = self.used = 0.0
        self._folder = folder
        self._due = 0.0

    def read(self, at_once: bool = False) -> float:
        if self._folder and (at_once or time.monotonic() >= self._due):
            cpu = time.process_time()
            self.used = _size(self._folder)
            self.peak = max(self.peak, self.used)
            self._due = time.monotonic() + max(0.5, (time.process_time() - cpu) * REST)
        return self.used


def job_cgroup(slot_mb: float, root: str = "") -> "Tuple[Optional[str], Optional[float]]":
    """The memory cgroup that holds this job alone, if there is one, and its limit, if it has one.

    A pilot's or a service's cgroup holds other jobs too. Its name can be a slot's, and it may have
    no limit, so it is known by its larger limit or by the processes in it.
    """
    for line in _text(root + "/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if "memory" in controllers.split(","):
            mount, limit_file = "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
        elif not controllers:
            mount, limit_file = "/sys/fs/cgroup", "memory.max"
        else:
            continue
        unlimited = None
        # Newer starters put the job one level below the limit. A container sees only its own.
        for level in (path, os.path.dirname(path), "/"):
            folder = os.path.normpath(root + mount + level)
            if not os.path.exists(os.path.join(folder, "memory.stat")):
                continue
            text = _text(os.path.join(folder, limit_file)).strip()
            limit = int(text) / MB if text.isdigit() and int(text) < _NO_LIMIT else None
            if limit and limit > slot_mb * 1.25:
                break
            if not limit and level == "/":
                continue  # the whole host's
            members = _members(folder)
            if members - _own_line(root):
                break
            if limit:
                return folder, limit
            if members and "slot" in os.path.basename(level):
                unlimited = unlimited or folder
        if unlimited:
            return unlimited, None
    return None, None


def _members(cgroup: str) -> "Set[str]":
    """The ids of its processes, and of those in the cgroups below it."""
    lists = (_text(os.path.join(folder, "cgroup.procs")) for folder, _, _ in os.walk(cgroup))
    return {pid for text in lists for pid in text.split()}


def _own_line(root: str) -> "Set[str]":
    """This process, and the wrappers that started it, up to the first of HTCondor's daemons."""
    line: Set[str] = set()
    pid = str(os.getpid())
    while pid not in line:
        name, _, rest = _text(f"{root}/proc/{pid}/stat").rpartition(")")
        if line and (not rest or "(condor_start" in name):
            break
        line.add(pid)
        pid = (rest.split() or ["", ""])[1]
    return line


def _resident(pids: "Iterable[int]") -> float:
    sizes = (_text(f"/proc/{pid}/statm").split() for pid in pids)
    return sum(int(fields[1]) for fields in sizes if fields) * _PAGE_MB


def _share(pid: int) -> float:
    """The process's part of each page that it has, leaving out files that the kernel can drop."""
    counts = _counts(f"/proc/{pid}/smaps_rollup") or _counts(f"/proc/{pid}/smaps")
    if "Pss_Anon:" in counts:
        return (counts["Pss_Anon:"] + counts["Pss_Shmem:"]) / 1024
    return counts["Pss:"] / 1024 if "Pss:" in counts else _resident([pid])


def _size(folder: str) -> float:
    total, pending = 0, [folder]
    while pending:
        try:
            entries = list(os.scandir(pending.pop()))
        except OSError:
            continue
        for entry in entries:
            try:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    total += entry.stat(follow_symlinks=False).st_size
            except OSError:
                continue  # the payload removed it
    return total / MB


def _counts(path: str) -> "Dict[str, int]":
    counts: Dict[str, int] = {}
    for line in _text(path).splitlines():
        words = line.split()
        if len(words) > 1 and words[1].isdigit():
            counts[words[0]] = counts.get(words[0], 0) + int(words[1])
    return counts


def _text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
