"""Finds what crabwrap and its DAGMan left outside the state folder, among the user's files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from urllib.parse import quote

from crabwrap.condor.dag import read_dag
from crabwrap.core.errors import CrabwrapError
from crabwrap.launch.rewrite import COPY_HEADER
from crabwrap.store.ours import BESIDE, Found, Sort, starts_with
from crabwrap.store.paths import Paths, source_of
from crabwrap.store.wrapping import load_wrapping

_WRAPPED = Sort("", "nothing", "the wrapped DAG")
_COPY = Sort("", "nothing", "copies of DAG files")
_HALT = Sort("", "nothing", "DAGMan's files")
_MARK = re.compile(r"\.crab-[0-9a-f]{8}")  # in a copy's name


def left_beside(paths: Paths) -> Iterator[Found]:
    """The wrapped DAG comes last, since it is what tells that the others are ours."""
    wrapped = paths.wrapped
    is_there = os.path.lexists(wrapped)
    if paths.by_hand or not (_is_ours(paths) if is_there else load_wrapping(paths.folder).source):
        return
    if is_there:
        yield from (Found(path, _COPY) for path in reversed(_copies(paths)))
    place, name = os.path.split(wrapped)
    with os.scandir(place) as listing:
        entries = [entry for entry in listing if entry.name.startswith((name, f".{name}"))]
    halt = f"{os.path.basename(paths.source)}.halt"
    for entry in entries:
        rest = entry.name.removeprefix(name)
        if entry.is_symlink():
            if rest == ".halt" and os.readlink(entry.path) == halt:
                yield Found(entry.path, _HALT)
        elif entry.is_file():
            sorts = [sort for sort in BESIDE if re.fullmatch(sort.name, rest)]
            sorts += [_WRAPPED] * (entry.name == f".{name}.new")
            yield from (Found(entry.path, sort) for sort in sorts)
    if is_there:
        yield Found(wrapped, _WRAPPED)


def _is_ours(paths: Paths) -> bool:
    wrapped = paths.wrapped
    is_file = os.path.isfile(wrapped) and not os.path.islink(wrapped)
    return is_file and source_of(wrapped) is not None


def _copies(paths: Paths) -> list[str]:
    """Of splices and includes, where those had to lie beside their originals.

    Other DAGs may have copies of the same file. Ours are those whose hooks name our state folder,
    and those inside the DAG's own folder that the wrapped DAG leads to.
    """
    named = _marks_in(paths.wrapped)
    if not named:
        return []
    state = f" --state {quote(os.fsencode(paths.folder.path), safe='/+:@,=')} "
    here = os.path.realpath(os.path.dirname(paths.source))
    unclaimed = [path for place in _folders_of_parts(paths) for path in _copies_in(place)]
    for part in _copies_in(paths.folder.file("parts")):
        named |= _marks_in(part)

    def is_ours(path: str) -> bool:
        is_named = not named.isdisjoint(_MARK.findall(os.path.basename(path)))
        is_here = os.path.commonpath([here, path]) == here
        return (is_named and is_here) or any(state in line for line in _lines(path))

    ours: list[str] = []
    while claimed := [path for path in unclaimed if path not in ours and is_ours(path)]:
        ours += claimed
        named.update(*map(_marks_in, claimed))
    return ours


def _folders_of_parts(paths: Paths) -> list[str]:
    beside = os.path.dirname(paths.source)
    places = {beside}
    try:
        unread = [read_dag(paths.source, load_wrapping(paths.folder).directory or beside).top]
    except (CrabwrapError, OSError):
        unread = []  # the DAG is gone or broken, which is no reason to keep the rest
    while unread:
        file = unread.pop()
        places.add(os.path.dirname(file.path))
        unread += [inner for *_, inner in file.uses]
    return sorted(set(map(os.path.realpath, places)))


def _copies_in(place: str) -> list[str]:
    if not os.path.isdir(place):
        return []
    with os.scandir(place) as listing:
        alike = [e.path for e in listing if _MARK.search(e.name) and not e.is_symlink()]
    header = re.escape(COPY_HEADER).encode()
    return sorted(path for path in alike if _is_named_as_one(path) and starts_with(path, header))


def _is_named_as_one(path: str) -> bool:
    """A user's backup of a copy, such as `x.crab-0123abcd.dag.bak`, is not."""
    return os.path.isfile(path) and bool(re.search(rf"{_MARK.pattern}(\.[^./]*)?$", path))


def _marks_in(path: str) -> set[str]:
    return {mark for line in _lines(path) if ".crab-" in line for mark in _MARK.findall(line)}


def _lines(path: str) -> Iterator[str]:
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        yield from file
