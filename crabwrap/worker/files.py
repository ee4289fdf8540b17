"""Reading and writing files whose names and kinds are not ours to trust."""

import json
import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Dict, List

# In the job's scratch directory: the file that goes back, and the checkpoints that came along.
BUNDLE = ".crabwrap-return"
CARRIED = ".crabwrap-checkpoints"

CHUNK = 1024**2
MOST_FILES = 100000
DEEPEST = 32


class Fault(Exception):
    """Something is wrong with a file or a request. The message names it."""


def portable(name: str) -> str:
    """A file name as every host reads it, whatever its locale."""
    return os.fsencode(name).decode("utf-8", "surrogateescape")


def native(name: str) -> str:
    return os.fsdecode(name.encode("utf-8", "surrogateescape"))


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def open_plain(path: str) -> "BinaryIO":
    """Open a regular file, and never a link or a pipe that stands in its place."""
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise Fault(f"{os.path.basename(path)} is not a plain file")
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def parse_object(data: bytes, name: str) -> "Dict[str, Any]":
    try:
        value = json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Fault(f"{name} is not a JSON object")
    return value


def read_object(path: str, most_bytes: int) -> "Dict[str, Any]":
    name = os.path.basename(path)
    with open_plain(path) as file:
        if os.fstat(file.fileno()).st_size > most_bytes:
            raise Fault(f"{name} is larger than {most_bytes // CHUNK} MB")
        return parse_object(file.read(most_bytes), name)


def write_object(path: str, value: "Dict[str, Any]", durable: bool = True) -> None:
    """A reader sees all of the file or none of it."""
    draft = f"{path}.{os.urandom(6).hex()}.draft"
    with open(draft, "x", encoding="ascii") as file:
        file.write(json.dumps(value, indent=1) + "\n")
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(draft, path)
    if durable:
        sync(os.path.dirname(path) or ".")


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def walk(folder: str) -> "List[str]":
    """Everything below a folder, with no link followed. Folders end in a slash, and come first."""
    found: List[str] = []
    pending = [""]
    while pending:
        parent = pending.pop()
        if parent.count("/") > DEEPEST:
            raise Fault(f"{parent} is more than {DEEPEST} folders deep")
        for entry in os.scandir(os.path.join(folder, parent)):
            name = parent + entry.name
            if entry.is_dir(follow_symlinks=False):
                name += "/"
                pending.append(name)
            found.append(name)
        if len(found) > MOST_FILES:
            raise Fault(f"it has more than {MOST_FILES:,} files")
    return sorted(found)


def remove(path: str) -> None:
    """Remove whatever is there, if anything. Of a link, only the link goes."""
    if not is_folder(path):
        try:
            os.unlink(path)
        except FileNotFoundError:
            pass
        return
    pending, folders = [path], []
    while pending:
        folders.append(pending.pop())
        try:
            for entry in list(os.scandir(folders[-1])):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    os.unlink(entry.path)
        except OSError:
            pass  # another rank is removing it too, or it is read-only: neither stops the job
    for folder in reversed(folders):
        try:
            os.rmdir(folder)
        except OSError:
            pass
