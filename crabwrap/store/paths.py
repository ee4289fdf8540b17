"""A DAG's three names: the user's file, the wrapped one, and the state folder."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass

from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import nearest
from crabwrap.store.folder import SUFFIX, Folder, wrapped_name
from crabwrap.store.run import load_run
from crabwrap.store.wrapping import load_wrapping

HEADER = "# Written by crabwrap, which will overwrite it. Edit this file instead: "
_SEARCHED_BYTES = 1024**2
_SNIFFED = 64 * 1024
_OF_DAGS = r"(?im)[{]|@=|^[ \t]*(JOB|SUBDAG|SPLICE)[ \t]+[^\s=]"
# No DAG command has `=` as its second word, and a DAG's INCLUDE has no colon.
_OF_SUBMIT_FILES = (
    r"(?i)[^\s=]+\s*@?=|(queue|if)(\s|$)|(use\s+\w+|include(\s+(ifexist|command)\b.*)?)\s*:"
)


@dataclass(frozen=True)
class Paths:
    source: str
    wrapped: str  # the source itself, where the hooks were wired by hand
    folder: Folder

    @classmethod
    def of(cls, source: str) -> Paths:
        source = os.path.abspath(source)
        return cls(source, wrapped_name(source), Folder(source + SUFFIX))

    @property
    def by_hand(self) -> bool:
        return self.source == self.wrapped

    @property
    def is_submit_file(self) -> bool:
        """Whether the user's file is a plain submit file, and no DAG. Its first lines tell."""
        if not os.path.isfile(self.source):
            return False
        with open(self.source, encoding="utf-8-sig", errors="replace") as file:
            lines = map(str.strip, file)
            first = next((line for line in lines if line and not line.startswith(("#", "//"))), "")
            if re.match(_OF_SUBMIT_FILES, first[:1000]):
                return True
            text = f"{first}\n{file.read(_SNIFFED)}"
        # Its first line may have a mistake. In a DAG, `queue` is in a description that opens.
        return bool(re.search(r"(?im)^[ \t]*queue(\s|$)", text)) and not re.search(_OF_DAGS, text)

    def inner(self) -> list[Paths]:
        """Its wrapped sub-DAGs, at any depth."""
        found: dict[str, Paths] = {}
        unread = [self]
        while unread:
            for source in load_wrapping(unread.pop().folder).inner:
                if source != self.source and source not in found:
                    found[source] = Paths.of(source)
                    unread.append(found[source])
        return list(found.values())


def short_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith("..") or f"/{relative}" == path else relative


def as_argument(path: str) -> str:
    """So that no command takes it for an option."""
    return f"./{path}" if path.startswith("-") else path


def source_of(wrapped: str) -> str | None:
    """The file that this one was wrapped from, or None if crabwrap did not write it."""
    with open(wrapped, encoding="utf-8-sig", errors="surrogateescape") as file:
        first = file.readline(10_000)
    try:
        name = json.loads(first[len(HEADER) :]) if first.startswith(HEADER) else None
    except ValueError:
        return None
    return os.path.join(os.path.dirname(wrapped), name) if isinstance(name, str) else None


def locate(given: str | os.PathLike[str]) -> Paths:
    """From the user's DAG, the wrapped one, or a state folder."""
    path = os.path.abspath(given)
    if os.path.isdir(path):
        return _of_folder(path)
    if not os.path.isfile(path):
        if os.path.isdir(path + SUFFIX):
            return Paths.of(path)
        parent, name = os.path.split(path)
        close = os.path.isdir(parent) and nearest(name, os.listdir(parent)[:10_000], 0.8)
        cure = f"Did you mean {close}?" if close else "Check the name."
        raise CrabwrapError(f"{os.fspath(given)} does not exist. {cure}")
    paths = Paths.of(source_of(path) or path)
    if os.path.exists(paths.folder.dag_file) or paths.source != path:
        return paths
    with open(path, encoding="utf-8", errors="surrogateescape") as file:
        hook = r"(?im)^[ \t]*SCRIPT\b.*crabwrap-(?:pre|post)\b.*[ \t]--state[ \t=]+(\S+)"
        by_hand = re.search(hook, file.read(_SEARCHED_BYTES))
    if by_hand:
        return Paths(path, path, Folder(os.path.join(os.path.dirname(path), by_hand[1])))
    return paths


def _of_folder(path: str) -> Paths:
    folder = Folder(path)
    if os.path.exists(folder.dag_file) and path.endswith(SUFFIX):
        return Paths.of(path[: -len(SUFFIX)])
    if not os.path.isdir(folder.nodes):
        raise CrabwrapError(f"{path} is a folder with no crabwrap state. Name the DAG file.")
    dag = load_run(folder, mend=False).dag or path
    return Paths(dag, dag, folder)
