"""The file that every submit file includes, to hear at submit time what the DAG has learned.

Its first line is a comment: the notice for PRE, which cannot afford to load all the knowledge.
"""

from __future__ import annotations

import json
import os

from crabwrap.core.record import Record
from crabwrap.store.checked import Codec, DamagedError
from crabwrap.store.files import remove, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from crabwrap.store.folder import Folder


class Notice(Record):
    barred: str | None = None  # the expression that keeps jobs off hosts; None until first written
    held_for: Sequence[str] = ()
    head_start: float | None = None
    # While the breaker has paused the DAG.
    since: float | None = None
    next_trial: float = 0


def write_notice(folder: Folder, notice: Notice, lines: Iterable[str]) -> None:
    text = "\n".join([f"# {json.dumps(notice.to_json())}", *lines, ""])
    if text != _text_of(folder.learned_include):
        write_text(folder.learned_include, text)


def read_notice(folder: Folder) -> Notice:
    """Also makes sure that the file is there: DAGMan 23.9 fails a submit whose `ifexist` is not."""
    if not os.path.exists(folder.learned_include):
        _create(folder)
    with open(folder.learned_include, "rb") as file:
        line = file.readline()
    try:
        return Codec(()).decode(Notice, json.loads(line[2:]) if line else {})
    except (ValueError, DamagedError):
        folder.set_aside(folder.learned_include)  # it would make every submit fail
        return read_notice(folder)


def _create(folder: Folder) -> None:
    """Release 1.0 had it under another name. A link serves the submit files that 1.0 wrote."""
    old, link = folder.old_learned_include, folder.file(".learned.link")
    with folder.lock("notice"):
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
