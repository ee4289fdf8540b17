"""The checks that need no tool: scratch space, and required paths."""

import errno
import os
import stat
import tempfile
import zlib

from .run import Probing
from .verdict import Judgement, failed, ok, unsupported

MB = 1024 * 1024
MIN_FREE_MB = 16
# These speak of the user's rights and limits, and not of the host.
NOT_THE_HOST = (errno.EACCES, errno.EPERM, errno.EDQUOT, errno.EFBIG)


def space(run: Probing, folder: str) -> Judgement:
    needed = run.options.get("min_free", MIN_FREE_MB)
    try:
        free = _free_mb(folder)
    except OSError as error:
        return _judge_error(folder, error)
    if free >= needed:
        return ok(f"{folder} has {free:.0f} MB free")
    short = f"{folder} has {free:.0f} MB free, and needs {needed:.0f} MB"
    return _judge_shortage(run, folder, needed, short)


def read_back(run: Probing, folder: str) -> Judgement:
    size_mb = 256 if run.thorough else 4
    try:
        room_mb = min(_free_mb(folder), run.slot.get("disk_mb") or float("inf"))
        size = max(4096, int(min(size_mb, room_mb / 4) * MB))
        with tempfile.TemporaryFile(dir=folder) as file:
            written = read = 0
            for done in range(0, size, MB):
                block = os.urandom(min(MB, size - done))
                written = zlib.crc32(block, written)
                file.write(block)
            file.flush()
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)  # read the disk itself
            file.seek(0)
            for block in iter(lambda: file.read(MB), b""):
                read = zlib.crc32(block, read)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            return _judge_shortage(run, folder, MIN_FREE_MB, f"{folder} is full")
        return _judge_error(folder, error)
    if read != written:
        return failed(f"{folder} gave back other data than was written")
    return ok(f"wrote and read back {size / MB:.3g} MB in {folder}")


def required_path(run: Probing, path: str) -> Judgement:
    # A stat alone neither starts an automount nor reaches the server behind a cache.
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            with os.scandir(path) as entries:
                next(entries, None)
        elif stat.S_ISREG(mode):
            with open(path, "rb") as file:
                file.read(1)
    except OSError as error:
        return _judge_error(path, error)
    return ok(f"{path} is there")


def _judge_error(path: str, error: OSError) -> Judgement:
    if error.errno == errno.ENOENT:
        return failed(f"{path} is missing")
    return (unsupported if error.errno in NOT_THE_HOST else failed)(f"{path}: {error.strerror}")


def _judge_shortage(run: Probing, folder: str, needed_mb: float, reason: str) -> Judgement:
    """A job that filled its own scratch must not get the host blamed."""
    if run.in_job and _free_mb(folder) < needed_mb <= _free_mb(folder) + _used_mb(folder):
        return unsupported(f"{reason}: the job's own files take the space")
    return failed(reason)


def _free_mb(folder: str) -> float:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize / MB


def _used_mb(folder: str) -> float:
    blocks = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            try:
                blocks += os.lstat(os.path.join(parent, name)).st_blocks
            except OSError:
                pass
    return blocks * 512 / MB
