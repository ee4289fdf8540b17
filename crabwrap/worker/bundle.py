"""The one file that comes back from a job: its checkpoints, its evidence, and last its report.

One file, because HTCondor returns no folder unless the job lists its outputs, and can only send a
file to our own folder if it knows the name in advance. Each entry is a line of JSON with a name and
a size, then that many bytes. The format has no way to express a link.
"""

import errno
import json
import os

from .files import CHUNK, DEEPEST, MOST_FILES, Fault, native, open_plain, parse_object, portable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Dict, Iterator, Tuple

REPORT = "report.json"
LARGEST_REPORT = 32 * CHUNK
_FOLDERS = ("checkpoints", "dumps", "probes")
MOST_ENTRIES = 10 * MOST_FILES


def add_file(bundle: "BinaryIO", name: str, path: str) -> None:
    if name.endswith("/"):
        _add_header(bundle, name, 0)
        return
    with open_plain(path) as file:
        size = os.fstat(file.fileno()).st_size
        _add_header(bundle, name, size)
        _copy(file, bundle, size, name)
    bundle.flush()  # a full disk shows here, while the caller can still take the entry back


def add_report(bundle: "BinaryIO", report: "Dict[str, Any]") -> None:
    data = json.dumps(report).encode()
    _add_header(bundle, REPORT, len(data))
    bundle.write(data)


def read_report(path: str) -> "Dict[str, Any]":
    with open_plain(path) as bundle:
        for name, size in _entries(bundle):
            if name == REPORT:
                if size > LARGEST_REPORT:
                    raise Fault(f"its report is larger than {LARGEST_REPORT // CHUNK} MB")
                return parse_object(bundle.read(size), "its report")
    raise Fault("it has no report")


def unpack(path: str, folder: str) -> None:
    """`folder` must not exist, so nothing in it can lead elsewhere."""
    os.mkdir(folder)
    with open_plain(path) as bundle:
        for name, size in _entries(bundle):
            target = os.path.join(folder, native(name))
            if name.partition("/")[0] not in _FOLDERS:
                continue
            try:
                os.makedirs(os.path.dirname(target), exist_ok=True)
                if not name.endswith("/"):
                    with open(target, "xb") as file:
                        _copy(bundle, file, size, name)
            except OSError as error:
                if error.errno in (errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG):
                    raise Fault(f"{name:.200} cannot be unpacked: {error.strerror}") from None
                raise  # our own trouble, such as a full disk


def _add_header(bundle: "BinaryIO", name: str, size: int) -> None:
    bundle.write(json.dumps({"name": portable(name), "size": size}).encode() + b"\n")


def _entries(bundle: "BinaryIO") -> "Iterator[Tuple[str, int]]":
    end = os.fstat(bundle.fileno()).st_size
    for _ in range(MOST_ENTRIES):
        line = bundle.readline(32768)
        if not line:
            return
        header = parse_object(line, "an entry")
        name, size, start = header.get("name"), header.get("size"), bundle.tell()
        if not isinstance(name, str) or not _stays_inside(name):
            raise Fault(f"it names {name!a:.200}, which is not a place inside it")
        if not isinstance(size, int) or not 0 <= size <= end - start:
            raise Fault(f"it ends within {name:.200}")
        yield name, size
        bundle.seek(start + size)
    raise Fault(f"it has more than {MOST_ENTRIES:,} files")


def _stays_inside(name: str) -> bool:
    parts = (name[:-1] if name.endswith("/") else name).split("/")
    try:
        native(name)
    except UnicodeError:
        return False
    return len(parts) <= DEEPEST + 3 and "\0" not in name and not {"", ".", ".."} & set(parts)


def _copy(source: "BinaryIO", target: "BinaryIO", size: int, name: str) -> None:
    while size:
        chunk = source.read(min(size, CHUNK))
        if not chunk:
            raise Fault(f"{name} shrank while it was copied")
        target.write(chunk)
        size -= len(chunk)
