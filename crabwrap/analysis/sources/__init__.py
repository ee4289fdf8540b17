"""Reads outcomes from wherever people have them, telling the kinds of source by their content."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO

import click

from crabwrap.analysis.sources import json_text
from crabwrap.analysis.sources.entry import EVENT_START, Entry, OtherJobs, Reading
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.node import Attempt
from crabwrap.core.policy import Policy
from crabwrap.loading.cache import policy_in_force
from crabwrap.loading.lookup import found_policy
from crabwrap.loading.policy_file import load_policy
from crabwrap.store.folder import Folder
from crabwrap.store.node import all_nodes
from crabwrap.store.paths import locate

_SNIFFED = 64 * 1024


@dataclass(frozen=True)
class Source:
    """One state folder or file. Its nodes are its own, even if another's have the same names."""

    label: str
    path: str
    warn: Callable[[str], None]
    folder: Folder | None = None

    def policy(self, given: str | None = None, settings: Sequence[str] = ()) -> Policy:
        """The given one, else the one that the DAG last had, else the one found."""
        if given or not self.folder:
            return load_policy(given or found_policy(), settings)
        policy, mistake = policy_in_force(self.folder, keep=False)
        if mistake:
            self.warn(f"{mistake}\nThe last good policy of {self.label} stands in for that file.")
        return load_policy(policy, settings)

    def entries(self, policy: Policy, others: OtherJobs | None = None) -> Iterator[Entry]:
        """Each node's lines are in the order of time. The policy names the pool's attributes."""
        reading = Reading(self.label, self.warn, policy, others or OtherJobs())
        found = _state(self.folder, reading) if self.folder else _file(self.path, reading)
        first = next(found, None)
        if first is None:
            self.warn(f"{self.label} holds no finished attempt.")
            return found
        return chain([first], found)


def open_sources(names: Iterable[str], warn: Callable[[str], None]) -> list[Source]:
    """A DAG stands for its state and its sub-DAGs', or for its event log if it has no state."""
    sources: dict[str, Source] = {}
    for name in names:
        for source in _sources_of(name, warn):
            sources.setdefault(os.path.realpath(source.path), source)
    return list(sources.values())


def _sources_of(name: str, warn: Callable[[str], None]) -> list[Source]:
    if name == "-":
        return [Source("stdin", name, warn)]
    if os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name):
        return [Source(name, name, warn)]  # a pipe can be read only once
    paths = locate(name)
    if os.path.isdir(paths.folder.nodes):
        home = os.path.dirname(paths.source)
        inner = [
            Source(os.path.relpath(sub.source, home), sub.folder.path, warn, sub.folder)
            for sub in paths.inner()
            if os.path.isdir(sub.folder.nodes)
        ]
        return [Source(name, paths.folder.path, warn, paths.folder), *inner]
    log = f"{name}.nodes.log"
    path = log if os.path.isfile(log) else name
    return [Source(path, path, warn)]


def _state(folder: Folder, reading: Reading) -> Iterator[Entry]:
    damaged: list[str] = []
    for node in all_nodes(folder, damaged):
        for entry in node.entries:
            if isinstance(entry, Attempt):
                yield "", entry.outcome, entry.decision
            else:
                yield "", entry.resubmit, None
    for path in damaged:
        reading.warn(f"{path} is damaged, so its node is left out.")


def _file(path: str, reading: Reading) -> Iterator[Entry]:
    with click.open_file(path, encoding="utf-8-sig", errors="replace") as file:
        yield from _by_content(file, reading)


def _by_content(file: IO[str], reading: Reading) -> Iterator[Entry]:
    rest = iter(partial(file.readline, json_text.LONGEST), "")
    first: list[str] = []
    size = 0
    while size < _SNIFFED and (line := next(rest, "")):
        first.append(line)
        size += len(line)
    head, lines = "".join(first), chain(first, rest)
    start = head.lstrip()
    has_events = '"EventTypeNumber"' in head
    if not start:
        return json_text.read_lines(lines, reading)
    if start[0] in "[{" and not has_events and not re.search(r'(?i)"ClusterId"\s*:', head):
        is_spread = start[0] == "[" or start.partition("\n")[0].strip() == "{"
        return (json_text.read_spread if is_spread else json_text.read_lines)(lines, reading)

    # These import classad2, which takes a while.
    from crabwrap.analysis.sources import event_log, job_ads

    if start[0] in "{<" and has_events:
        return event_log.read_structured(lines, reading)
    if start[0] in "[{":
        return job_ads.read_json(lines, reading)
    if any(EVENT_START.match(line) for line in first):
        return event_log.read_text(lines, reading)
    if re.search(r"(?im)^\s*ClusterId\s*=", head):
        return job_ads.read_long(lines, reading)
    if re.search(r"(?im)^\s*(JOB|NODE|SUBDAG|SPLICE)\s+\S+\s+\S", head):
        raise CrabwrapError(
            f"{reading.label} is a DAG with no crabwrap state and no .nodes.log beside it."
            " Run it first, or name its jobs' event log."
        )
    raise reading.error(
        head.count("\n", 0, len(head) - len(start)) + 1,
        "this is no history. Give a DAG, a state folder, outcomes as JSON Lines, an event log, or"
        " the output of condor_history -json or -long, as UTF-8 text.",
    )
