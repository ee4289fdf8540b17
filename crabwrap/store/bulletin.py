"""The file that every submit file includes, to hear at submit time what the DAG has learned.

Its first line is a comment: the bulletin for PRE, which cannot afford to load all the knowledge.
"""

from __future__ import annotations

import json
import os

from crabwrap.core.placement import PoolSeen
from crabwrap.core.record import Record
from crabwrap.store.checked import Codec, DamagedError
from crabwrap.store.files import remove, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from crabwrap.store.folder import Folder


EVERY_KIND = "*"


class Bulletin(Record):
    policy: str | None = None  # its hash; None if the bulletin is lost, or release 1.0 wrote it
    source: str = ""  # changes with the files of the knowledge that it was made from
    held_for: Sequence[str] = ()  # the resources that this pool is known to enforce
    waits: Mapping[str, float] = {}  # see `learn.door.waits`
    barred_names: Mapping[str, str] = {}  # by kind: its hosts and sites, one to a line
    pool: PoolSeen = PoolSeen()
    known: Sequence[str] = ()  # the kinds that have been looked up in the user's experience
    await_lowerable: Sequence[str] = ()  # those of them to size again for a node that may go lower
    heard: str = ""  # as `Experience.news` was then
    released: Sequence[str] = ()  # the kinds that have a size from release 1.0

    def barred_for(self, work: str) -> set[str]:
        lists = (self.barred_names.get(key, "") for key in (EVERY_KIND, work))
        return {name for names in lists for name in names.split("\n") if name}


def write_bulletin(folder: Folder, bulletin: Bulletin, macros: Mapping[str, str]) -> None:
    lines = "".join(f"{key} = {value}\n" for key, value in macros.items())
    text, old = (
        f"# {json.dumps(bulletin, default=Record.to_json)}\n{lines}",
        _text_of(folder.learned_include),
    )
    if text != old:
        write_text(folder.learned_include, text, sync=lines != old.partition("\n")[2])


def read_macros(folder: Folder) -> dict[str, str]:
    pairs = (line.partition(" = ") for line in _text_of(folder.learned_include).split("\n")[1:])
    return {key: value for key, _, value in pairs if value}


def read_bulletin(folder: Folder) -> Bulletin:
    """Also makes sure that the file is there: DAGMan 23.9 fails a submit whose `ifexist` is not."""
    if not os.path.exists(folder.learned_include):
        _create(folder)
    try:
        return _decoded(folder)
    except (ValueError, DamagedError):
        folder.set_aside(folder.learned_include)  # it would make every submit fail
        return read_bulletin(folder)


def peek_bulletin(folder: Folder) -> Bulletin:
    """This changes nothing."""
    try:
        return _decoded(folder)
    except (OSError, ValueError, DamagedError):
        return Bulletin()


def _decoded(folder: Folder) -> Bulletin:
    with open(folder.learned_include, "rb") as file:
        line = file.readline()
    return Codec((PoolSeen,)).decode(Bulletin, json.loads(line[2:]) if line else {})


def _create(folder: Folder) -> None:
    """Release 1.0 had it under another name. A link serves the submit files that 1.0 wrote."""
    old, link = folder.old_learned_include, folder.file(".learned.link")
    with folder.lock("bulletin"):
        if os.path.exists(folder.learned_include):
            return
        text = _text_of(old)
        is_ours = os.path.exists(old) and text[:3] in ("", "# {")  # else a node's, named `learned`
        write_text(folder.learned_include, text if is_ours else "", sync=False)
        if is_ours:
            remove(link)
            os.symlink(os.path.basename(folder.learned_include), link)
            os.replace(link, old)


def _text_of(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except FileNotFoundError:
        return ""
