"""Many small files as one, which is how `crabwrap clean` leaves `nodes/` and `learned/`.

A pack lies in the folder of the files that it stands for, so it moves with them. A loose file
always counts before its packed copy. So at every step of packing or unpacking, a reader finds each
file, and a writer need not know of packs at all.

It is gzipped text: a header, and then each line of each file, after the file's name and a tab. The
files are in the order of their names.
"""

from __future__ import annotations

import os
from functools import lru_cache

from crabwrap.core.errors import CrabwrapError
from crabwrap.store.files import stamp, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from crabwrap.store.folder import Folder

PACK = "packed.gz"
_HEADER = b"crabwrap pack "
_VERSION = b"1\n"
_GZIP = 31  # zlib's wbits


def pack_file(folder: Folder) -> str:
    return f"{folder.nodes}/{PACK}"


def read_file(path: str) -> bytes:
    """Loose or packed. Raises FileNotFoundError if it is neither."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        place, name = os.path.split(path)
        found = packed_in(place).get(name)
    if found is not None:
        return found
    with open(path, "rb") as file:  # it may have been unpacked just now
        return file.read()


def packed_in(place: str) -> Mapping[str, bytes]:
    """By name. One stat, if the folder has no pack."""
    path, *version = stamp(f"{place}/{PACK}")
    return _contents(path, *version) if version else {}


@lru_cache(2)
def _contents(path: str, *_version: object) -> Mapping[str, bytes]:
    return dict(_files(path))


def _files(path: str) -> Iterator[tuple[str, bytes]]:
    import gzip
    import zlib
    from itertools import groupby

    try:
        with gzip.open(path) as file:
            header = file.readline(100)
            if header.startswith(_HEADER) and header != _HEADER + _VERSION:
                raise CrabwrapError(f"{path} was written by a later crabwrap. Upgrade this one.")
            if not header.startswith(_HEADER):
                raise EOFError
            for name, lines in groupby((line.partition(b"\t") for line in file), lambda p: p[0]):
                if b"/" in name:
                    raise EOFError
                yield os.fsdecode(name), b"".join([line for _, _, line in lines])
    except FileNotFoundError:
        return  # it has just been unpacked
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise CrabwrapError(
            f"{path} is damaged. Put back a copy of it, or remove it to go on without that record."
        ) from None


def pack(place: str, names: Iterable[str]) -> None:
    """Adds these loose files to the folder's pack. Once it returns, they can be removed."""
    import zlib

    def parts() -> Iterator[bytes]:
        squeezer = zlib.compressobj(wbits=_GZIP)
        yield squeezer.compress(_HEADER + _VERSION)
        for name in sorted({*names, *packed_in(place)}):
            start = os.fsencode(name) + b"\t"
            lines = read_file(f"{place}/{name}").splitlines()
            yield squeezer.compress(b"".join([start + line + b"\n" for line in lines]))
        yield squeezer.flush()

    write_text(f"{place}/{PACK}", parts())


def unpack(folder: Folder) -> None:
    """For a new run, whose hooks cannot each afford to read the pack. With none, it is two stats.

    Call it with no lock held but "launch".
    """
    if os.path.exists(pack_file(folder)):
        import json

        with folder.lock("run"):  # under which a hook may move the nodes aside
            for name, data in packed_in(folder.nodes).items():
                with folder.lock_node(json.loads(data)["node"]):
                    _put_back(f"{folder.nodes}/{name}", data)
            _drop_pack(folder.nodes)
    if os.path.exists(f"{folder.tables}/{PACK}"):
        with folder.lock("learned"):
            for name, data in packed_in(folder.tables).items():
                _put_back(f"{folder.tables}/{name}", data)
            _drop_pack(folder.tables)


def _put_back(path: str, data: bytes) -> None:
    if not os.path.lexists(path):
        write_text(path, [data], sync=False)


def _drop_pack(place: str) -> None:
    """Only once its files are on the disk. Syncing them together is far quicker than in turn."""
    names = packed_in(place)
    for name in [*names, "."]:
        descriptor = os.open(f"{place}/{name}", os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    if os.path.exists(f"{place}/{PACK}"):
        os.unlink(f"{place}/{PACK}")
    _contents.cache_clear()
