"""Which files in and beside a state folder are crabwrap's, and how long each sort is needed.

`crabwrap clean` touches nothing that has no row here. A new file of ours needs one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from crabwrap.store.folder import key_of
from crabwrap.store.pack import PACK
from crabwrap.worker.files import CARRIED

Need = Literal[
    "nothing",  # the next wrap or hook writes it again
    "unsettled",  # while an attempt is still to be settled, or DAGMan can recover
    "unfinished",  # until its node has succeeded
    "record",  # always, so only --all removes it
    "packed",  # likewise, but it goes into its folder's pack
]


@dataclass(frozen=True)
class Sort:
    """In `name`, the group `key` must be a node's."""

    name: str  # a regex
    need: Need
    what: str  # for people
    starts: bytes = b""  # a regex for its content, if a user's file could well have its name
    is_wrapped: bool = False  # we never write it where the hooks are wired by hand
    is_tree: bool = False  # all that is below it is ours


_JSON, _WRITTEN = rb'\{"version": ', b"# Written by crabwrap"
_RECORD, _HELP, _KEPT = "the record", "working files", "checkpoints, evidence and job logs"
_KEY, _ID = "(?P<key>[^/]+)", "[0-9a-f]"
OLD = r"old-\d{8}-\d{6}-\d+"  # laid out as a state folder is

# By the folder that they are in, which is a regex too.
SORTS: dict[str, Sequence[Sort]] = {
    "": (
        Sort(r"(dag|graph|policy|run|learned|bans|notices)\.json", "record", _RECORD, _JSON),
        Sort(r"learned\.(macros|inc)|hooks\.log(\.old)?|successes\.jsonl", "record", _RECORD),
        # A plain submit file's jobs keep their numbers and items from one run to the next.
        Sort(r"jobs\.json", "record", _RECORD, _JSON, is_wrapped=True),
        Sort(r"stdin\.txt", "record", _RECORD, is_wrapped=True),
        Sort(rf"settings-{_ID}{{8}}\.sub", "unsettled", _HELP, is_wrapped=True),
        Sort("undone", "record", _RECORD, _WRITTEN),
        Sort("experience", "record", _RECORD, b"/"),
        Sort("lock", "record", _RECORD, rb"\Z"),
        Sort(rf"plan-{_ID}{{12}}\.jsonl|left-\d+\.json", "unsettled", _HELP, _JSON),
        Sort(rf"\.crabwrap-runner-{_ID}{{8}}(\.\d+)?", "unsettled", _HELP),
        Sort(r"(pushed|watcher|pool-\w+)\.json", "nothing", _HELP, _JSON),
        Sort("counted", "nothing", _HELP, rb"\n?\Z"),
        Sort("gate", "nothing", _HELP, _WRITTEN, is_wrapped=True),
        Sort(r"condor_rm\.sh(\.new)?", "nothing", _HELP, b"#!", is_wrapped=True),
        Sort(r"waiting(\.asked)?", "nothing", _HELP, rb"(\d+ \d+ \w+)?\n"),
        Sort(r"\.probe-\d+|\.learned\.link", "nothing", _HELP),
        Sort(rf"{_KEY}\.inc", "nothing", "generated submit files"),
    ),
    "nodes": (
        Sort(rf"{_KEY}\.json", "packed", _RECORD),
        Sort(rf"{_KEY}\.sub", "nothing", "generated submit files", is_wrapped=True),
        Sort(rf"{_KEY}\.wait|\.probe-\d+", "nothing", _HELP),
        Sort(rf"{_KEY}\.err(\.\d+)?", "unfinished", _KEPT),
        Sort(rf"{_KEY}\.trouble", "record", _RECORD),
        Sort(re.escape(PACK), "record", _RECORD),
    ),
    "learned": (
        Sort(r"(host|site|kind)-\d\d", "packed", _RECORD),
        Sort(rf"quarantines\.json|{re.escape(PACK)}", "record", _RECORD),
        Sort("looked", "nothing", _HELP),
    ),
    "parts": (Sort(rf".*\.crab-{_ID}{{8}}.*", "nothing", "copies of DAG files", _WRITTEN),),
    "log-index": (Sort(rf"{_ID}{{8}}-\d+", "nothing", _HELP),),
    "damaged": (Sort(r".+\.\d{19}", "record", _RECORD),),
    "work": (),
    f"work/{_KEY}": (
        Sort(rf"(attempt|returned)\.{_ID}{{12}}\..+", "unfinished", _KEPT, is_tree=True),
        Sort(r"shared\.json", "unfinished", _KEPT, rb'\{\s*"root": '),
    ),
    f"work/{_KEY}/checkpoints": (),
    rf"work/{_KEY}/checkpoints/\d+": (Sort(re.escape(CARRIED), "unfinished", _KEPT, is_tree=True),),
}

# What follows the wrapped DAG's name. For nodes with no hooks, the event log is a record too.
BESIDE = (
    Sort(r"\.(condor\.sub|lib\.(out|err)|metrics|rescue\d{3}\.old)", "nothing", "DAGMan's files"),
    Sort(r"\.nodes\.log", "unsettled", "DAGMan's files"),
    Sort(r"\.(dagman\.(log|out)|rescue\d{3}|lock)", "record", "DAGMan's files"),
)
_DRAFT = re.compile(r"\.(.+)\.(new|\d+)")  # see `files.write_text`
_A_DRAFT = Sort("", "nothing", _HELP)
_LINKS = ("learned.inc", ".learned.link")  # any other link is a user's


@dataclass
class Found:
    path: str
    sort: Sort | None  # None if it is not ours
    key: str | None = None  # of its node
    is_folder: bool = False  # one of ours, which may also hold a user's files


def survey(top: str, keys: Container[str], is_wrapped: bool, inside: str = "") -> Iterator[Found]:
    """All that is in a state folder, with each folder after its contents. No link is followed."""
    place, (sorts, key) = f"{top}/{inside}".rstrip("/"), _sorts_in(inside, keys) or ((), None)
    rows = [(re.compile(s.name, re.DOTALL), s) for s in sorts if is_wrapped or not s.is_wrapped]
    with os.scandir(place) as listing:
        entries = list(listing)
    for entry in entries:
        below = f"{inside}/{entry.name}".lstrip("/")
        if entry.is_dir(follow_symlinks=False) and (its := _sorts_in(below, keys)):
            yield from survey(top, keys, is_wrapped, below)
            yield Found(entry.path, None, its[1], is_folder=True)
        else:
            yield _identified(entry, rows, keys, key)


def _sorts_in(inside: str, keys: Container[str]) -> tuple[Sequence[Sort], str | None] | None:
    """With the key of the folder's node. None if the folder is not ours."""
    for pattern, sorts in SORTS.items():
        if found := re.fullmatch(pattern, inside):
            key = found.groupdict().get("key")
            return (sorts, key) if not key or key in keys else None
    return None


def _identified(
    entry: os.DirEntry[str],
    rows: Sequence[tuple[re.Pattern[str], Sort]],
    keys: Container[str],
    folders_key: str | None,
) -> Found:
    is_file = entry.is_file(follow_symlinks=False) or (entry.name in _LINKS and entry.is_symlink())
    draft = entry.name[0] == "." and is_file and _DRAFT.fullmatch(entry.name)
    for name in (entry.name, draft[1]) if draft else (entry.name,):
        for pattern, sort in rows:
            match = pattern.fullmatch(name)
            key = match and match.groupdict().get("key")
            # An include has its node's own name.
            if not match or (key and key not in keys and key_of(key) not in keys):
                continue
            if name != entry.name:
                return Found(entry.path, _A_DRAFT)
            is_tree = sort.is_tree and entry.is_dir(follow_symlinks=False)
            if is_tree or (is_file and starts_with(entry.path, sort.starts)):
                return Found(entry.path, sort, key or folders_key)
    return Found(entry.path, None)


def starts_with(path: str, starts: bytes) -> bool:
    if not starts:
        return True
    with open(path, "rb") as file:
        return bool(re.match(starts, file.read(100)))
