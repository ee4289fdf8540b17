"""What a report is about: each name that it was given, with its sources and its status."""

from __future__ import annotations

import os
import pwd
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from crabwrap.analysis.cost import Cost
from crabwrap.analysis.dagman import newer_plain_dagman
from crabwrap.analysis.sources import Source, open_sources
from crabwrap.analysis.standing import Status
from crabwrap.analysis.status import newest_status
from crabwrap.core.errors import CrabwrapError
from crabwrap.store.folder import SUFFIX
from crabwrap.store.paths import locate


@dataclass
class Subject:
    """A DAG with its sub-DAGs, or a history that has no DAG behind it."""

    label: str
    sources: list[Source] = field(default_factory=list)
    status: Status | None = None  # None for a history
    warnings: list[str] = field(default_factory=list)  # on reading it
    owner: str = ""  # the user who can run its commands
    has_plain_past: bool = False  # it ran without crabwrap before, which is not read
    # These are filled in as its sources are read.
    nodes: int = 0  # that have an attempt
    unfinished_jobs: int = 0
    is_log_partial: bool = False  # each run of a DAG empties its event log
    cost: Cost = field(default_factory=Cost)


def open_subjects(names: Sequence[str], warn: Callable[[str], None]) -> list[Subject]:
    """A source counts once, however many of the names stand for it."""
    subjects: dict[str, Subject] = {}
    seen: set[str] = set()
    for name in names:
        subject = _subject(name, warn)
        paths = {os.path.realpath(source.path): source for source in subject.sources}
        subject.sources = [source for path, source in paths.items() if path not in seen]
        if subject.sources or not paths:
            subjects[name] = subject
        seen.update(paths)
    for subject, label in zip(subjects.values(), labels_of(list(subjects))):
        subject.label = label
    return list(subjects.values())


def labels_of(names: Sequence[str]) -> list[str]:
    """Each file's name, with as many of its folders as tell it from the others."""
    paths = [["history"] if name == "-" else _parts(name) for name in names]
    ends = Counter(tuple(path[-n:]) for path in paths for n in range(1, len(path) + 1))

    def label(path: list[str]) -> str:
        lengths = (n for n in range(1, len(path)) if ends[tuple(path[-n:])] == 1)
        return "/".join(path[-next(lengths, len(path)) :])

    return list(map(label, paths))


def _parts(name: str) -> list[str]:
    return os.path.abspath(name).removesuffix(SUFFIX).split(os.sep)


def _subject(name: str, warn: Callable[[str], None]) -> Subject:
    subject = Subject(name)

    def note(warning: str) -> None:
        warn(warning)
        subject.warnings.append(warning)

    try:
        status = subject.status = _status(name)
    except (CrabwrapError, OSError) as error:
        status, subject.sources = None, open_sources([name], note)
        note(f"The DAG's state cannot be told, so only its attempts are shown. {error}")
        return subject
    if not status:
        subject.sources = open_sources([name], note)
        return subject
    paths, plain_log = status.paths, f"{status.paths.source}.nodes.log"
    if os.path.isdir(paths.folder.nodes):
        subject.sources = open_sources([name], warn)  # `status` has its own word for damage
    if os.path.isfile(plain_log) and status.is_plain:
        subject.sources.append(Source(plain_log, plain_log, note))
    elif os.path.isfile(plain_log):
        subject.has_plain_past = not paths.by_hand
    subject.owner = _owner(f"{paths.wrapped}.dagman.log", paths.folder.path)
    return subject


def _status(name: str) -> Status | None:
    is_pipe = os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))
    if name == "-" or is_pipe:
        return None
    paths = locate(name)
    is_dag = os.path.isdir(paths.folder.nodes) or newer_plain_dagman(paths, ask=False)
    return newest_status(paths) if is_dag else None


def _owner(*paths: str) -> str:
    """Of the first that exists. Empty if this machine has no name for them."""
    try:
        return pwd.getpwuid(os.stat(next(filter(os.path.exists, paths))).st_uid).pw_name
    except (KeyError, StopIteration):
        return ""
