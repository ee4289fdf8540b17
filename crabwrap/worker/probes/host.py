"""What the host's own packs may use: the slot's share of cores, memory and disks."""

import glob
import os
import re
import resource
import tempfile
from typing import List

from .run import Probing
from .verdict import CannotRun

QUICK_MEMORY_MB = 64
SMALLEST_MEMORY_MB = 16  # stressapptest needs some pages for each thread
MEMTESTER_MB_PER_S = 4
SYS = "/sys"


def scratch(run: Probing) -> List[str]:
    return [str(run.slot.get("scratch") or tempfile.gettempdir())]


def paths(run: Probing) -> List[str]:
    if not run.options.get("paths"):
        raise CannotRun("no path is required: give --path, or paths in the policy's [probes]")
    return list(run.options["paths"])


def cpus(run: Probing) -> int:
    allowed = len(os.sched_getaffinity(0))
    return max(1, min(allowed, int(run.slot.get("cpus") or 1))) if run.in_job else allowed


def memory_mb(run: Probing) -> int:
    """Half of what we may use, so that neither the kernel nor HTCondor ends the job for it."""
    limits = [_number("/proc/meminfo", r"MemAvailable:\s*(\d+)") / 1024, _cgroup_limit_mb()]
    if run.in_job:
        limits.append(run.slot.get("memory_mb") or 2 * QUICK_MEMORY_MB)
    if not run.thorough or min(limits) == float("inf"):
        limits.append(2 * QUICK_MEMORY_MB)
    size = int(min(limits) / 2)
    if size < SMALLEST_MEMORY_MB:
        raise CannotRun(f"{min(limits):.0f} MB of memory is too little to test in")
    return size


def memtester_mb(run: Probing) -> int:
    """memtester has no time option, so its size stands for the duration."""
    return min(run.fact(memory_mb), MEMTESTER_MB_PER_S * run.duration_s)


def memory_threads(run: Probing) -> int:
    return max(1, min(cpus(run), run.fact(memory_mb) // SMALLEST_MEMORY_MB))


def forbid_locking() -> None:
    """Under a small lock limit memtester shrinks its test to fit; with none it tests unlocked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if soft != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, hard))


def disks(run: Probing) -> List[str]:
    if run.options.get("devices"):
        return list(run.options["devices"])
    if run.in_job:
        device = os.stat(scratch(run)[0]).st_dev
        names = _disks_under(f"{SYS}/dev/block/{os.major(device)}:{os.minor(device)}")
    else:
        names = [path.split("/")[-2] for path in glob.glob(f"{SYS}/block/*/device")]
    found = sorted({f"/dev/{name}" for name in names if not re.match(r"sr\d|nvme\d+c", name)})
    if not found:
        raise CannotRun("found no disk: give --device, or devices in the policy's [probes]")
    return found


def nvme_disks(run: Probing) -> List[str]:
    return [disk for disk in run.fact(disks) if "nvme" in os.path.realpath(disk).split("/")[-1]]


def smart_self_tests(run: Probing) -> List[str]:
    if run.in_job:
        raise CannotRun("a job starts no self-test, since the disk is not the slot's own")
    return [disk for disk in run.fact(disks) if disk not in nvme_disks(run)]


def nvme_self_tests(run: Probing) -> List[str]:
    return [] if run.in_job else nvme_disks(run)


def _disks_under(block: str) -> List[str]:
    """The whole disks behind a partition, a logical volume or an array."""
    block = os.path.realpath(block)
    if os.path.exists(f"{block}/partition"):
        block = os.path.dirname(block)
    if os.path.exists(f"{block}/device"):
        return [os.path.basename(block)]
    return [disk for part in glob.glob(f"{block}/slaves/*") for disk in _disks_under(part)]


def _cgroup_limit_mb() -> float:
    limits = [_number(f"{SYS}/fs/cgroup/memory/memory.limit_in_bytes", r"(\d+)")]
    own = re.search(r"^0::(.*)", _text("/proc/self/cgroup"), re.MULTILINE)
    parts = own.group(1).split("/") if own else []
    for depth in range(len(parts)):
        group = "/".join(parts[: depth + 1])
        limits.append(_number(f"{SYS}/fs/cgroup{group}/memory.max", r"(\d+)"))
    return min(limits) / 1024**2


def _number(path: str, pattern: str) -> float:
    found = re.search(pattern, _text(path))
    return float(found.group(1)) if found else float("inf")


def _text(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
