"""What makes a folder a checkpoint: a manifest, written last, that its files agree with.

The access point runs this code too, on what workers wrote. So a name in a manifest is only ever
compared with what a walk of the folder found, and is never opened on the manifest's word.
"""

import os
import time
import zlib

from .files import (
    CHUNK,
    Fault,
    is_folder,
    native,
    open_plain,
    portable,
    read_object,
    remove,
    sync,
    walk,
    write_object,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Optional

OURS = ".crabwrap-"
MANIFEST = OURS + "manifest.json"
REJECTED = OURS + "rejected"  # in place of the manifest, once a payload could not use the folder
LARGEST_MANIFEST = 64 * CHUNK


class Stopwatch:
    """Adds up the seconds spent on each kind of work: `with stopwatch("fsync"): ...`."""

    def __init__(self) -> None:
        self.seconds = {"checksum": 0.0, "fsync": 0.0, "copy": 0.0}
        self._kind = ""

    def __call__(self, kind: str) -> "Stopwatch":
        self._kind = kind
        return self

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self.seconds[self._kind] += time.monotonic() - self._began


def is_number(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= 18 and not name.strip("0123456789")


def numbered(place: str) -> "List[str]":
    """The names in a place that could be checkpoints, newest first."""
    names = os.listdir(place) if os.path.isdir(place) else []
    return sorted(filter(is_number, names), key=int, reverse=True)


def is_sealed(folder: str) -> bool:
    return is_folder(folder) and os.path.lexists(os.path.join(folder, MANIFEST))


def seal(folder: str, attempt: str, stopwatch: Stopwatch) -> None:
    names = [name for name in walk(folder) if not name.startswith(OURS)]
    if not names:
        raise Fault("it has no files")
    files = {}
    for name in names:
        with stopwatch("checksum"):
            files[portable(name)] = _measure(folder, name)
        with stopwatch("fsync"):
            sync(os.path.join(folder, name))
    with stopwatch("fsync"):
        sync(folder)
        write_object(os.path.join(folder, MANIFEST), {"attempt": attempt, "files": files})
        sync(os.path.dirname(folder))


def read(folder: str) -> "Dict[str, Any]":
    if not is_folder(folder):
        raise Fault("it is not a folder")
    if not is_sealed(folder):
        raise Fault("it was never committed")
    manifest = read_object(os.path.join(folder, MANIFEST), LARGEST_MANIFEST)
    if not manifest.get("files") or not isinstance(manifest["files"], dict):
        raise Fault("its manifest lists no files")
    return manifest


def made_by(folder: str, attempt: str) -> bool:
    try:
        return read(folder).get("attempt") == attempt
    except (Fault, OSError):
        return False


def contents(folder: str) -> "List[str]":
    """The names to copy, with the manifest last."""
    listed = read(folder)["files"]
    present = {portable(name) for name in walk(folder)}
    for name in listed:
        if name not in present:
            raise Fault(f"{name:.200} is missing")
    return [*sorted(map(native, listed)), MANIFEST]


def damage(folder: str) -> "Optional[str]":
    """What is wrong with a checkpoint, or None if every file is as it was committed.

    An error in reading is raised, since it may be this host's, and the checkpoint sound.
    """
    try:
        listed = read(folder)["files"]
        for name in contents(folder)[:-1]:
            if _measure(folder, name) != listed[portable(name)]:
                return f"{portable(name):.200} has changed since its commit"
    except (Fault, FileNotFoundError) as error:
        return str(error)
    return None


def prune(place: str, keep: int) -> None:
    """Remove what is older than the newest `keep` checkpoints."""
    kept = 0
    for name in numbered(place):
        folder = os.path.join(place, name)
        if kept >= keep:
            discard(folder)
        elif is_sealed(folder):
            kept += 1


def discard(folder: str) -> None:
    if is_folder(folder):
        remove(os.path.join(folder, MANIFEST))  # first, so that half a folder never counts
    remove(folder)


def _measure(folder: str, name: str) -> "List[int]":
    """Size and CRC-32. That finds damage at the speed of the disk; forgery is not the concern."""
    size = checksum = 0
    if not name.endswith("/"):
        with open_plain(os.path.join(folder, name)) as file:
            for chunk in iter(lambda: file.read(CHUNK), b""):
                size += len(chunk)
                checksum = zlib.crc32(chunk, checksum)
    return [size, checksum]
