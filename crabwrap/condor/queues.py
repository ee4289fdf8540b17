"""Reads a plain submit file as condor_submit does: each `queue`, and the settings for it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from crabwrap.condor.dag import MOST_NODES
from crabwrap.condor.items import Items, read_items
from crabwrap.condor.submit import (
    Description,
    following,
    is_queue,
    literal,
    macro_key,
    read_source,
    statements,
)
from crabwrap.core.errors import CrabwrapError

_MOST_REPEATED = 8_000_000  # settings, and characters of text
_DIRECTIVE = r"(?i):?(?:(if|elif|else|endif)\b|@?(include|use|error|warning)\b([^:]*):(.*))"


@dataclass
class Queue:
    """Generated files have thousands of these, so they share a `base` where they can."""

    line: int
    base: Description  # of text with no queue statement
    changes: Mapping[str, tuple[str, str]]  # since `base`: by key, its name as typed and its value
    items: Items

    def raw(self, key: str) -> str:
        return self.changes[key][1] if key in self.changes else self.base.all_raw().get(key, "")

    def whole(self) -> Description:
        changed = {key: value for key, (_, value) in self.changes.items()}
        return Description("", {**self.base.all_raw(), **changed})


def read_queues(
    path: str, directory: str, stdin: Callable[[], str], is_ours: Callable[[str], bool]
) -> list[Queue]:
    """`directory` is where condor_submit would be run. A command that lists items is run."""
    lines = read_source(path).split("\n")
    reader = _Reader(os.path.relpath(path, directory), lines, stdin, is_ours)
    with _inside(directory):
        for start, end, text in statements(lines):
            try:
                reader.take(start, end, text)
            except CrabwrapError as error:
                raise CrabwrapError(f"{path}, line {start + 1}: {error}") from None
    if not reader.queues:
        raise CrabwrapError(
            f"{path} has no queue statement of its own. Add one at its end, such as: queue"
        )
    return reader.queues


@contextmanager
def _inside(directory: str) -> Iterator[None]:
    """For lists, patterns and commands, and since HTCondor's library takes no other directory."""
    here = os.getcwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(here)


class _Reader:
    def __init__(
        self, name: str, lines: list[str], stdin: Callable[[], str], is_ours: Callable[[str], bool]
    ) -> None:
        self.name, self.lines, self.stdin, self.is_ours = name, lines, stdin, is_ours
        self.queues: list[Queue] = []
        self.start = 0  # of the lines since the last queue statement
        self.settings: list[tuple[str, str]] | None = None  # in those, if they hold nothing else
        self.open_ifs = self.jobs = self.size = 0
        self.expander: tuple[Description, Any] | None = None

    def take(self, start: int, end: int, text: str) -> None:
        name, equals, value = text.partition("=")
        if is_queue(text):
            self.add_queue(start, end, text)
        elif equals and len(name.split()) == 1:
            if self.settings is not None:
                self.settings.append((name.strip(), value.strip()))
        elif found := re.match(_DIRECTIVE, text):
            self.settings = None
            self.open_ifs += {"if": 1, "endif": -1}.get((found[1] or "").lower(), 0)
            if (found[2] or "").lower() == "include":
                self.check_include(start, text, found[3].strip(), found[4].strip())
        else:
            raise CrabwrapError("this line cannot be read. Write it as: name = value")

    def check_include(self, start: int, text: str, how: str, name: str) -> None:
        is_sure = not (how or self.open_ifs or "$" in name or name.endswith("|"))
        if is_sure and not os.path.isfile(name):
            raise CrabwrapError(f"{name} does not exist in {os.getcwd()}. Check the name.")
        earlier = self.lines[self.start : start] if "$" in name else []
        known = self.queues[-1].base.all_raw() if self.queues else None
        if Description("\n".join([*earlier, text]), known).includes_queue:
            raise CrabwrapError(
                f"{name} has a queue statement. Move that into {os.path.basename(self.name)}."
            )

    def add_queue(self, start: int, end: int, text: str) -> None:
        if self.open_ifs:
            raise CrabwrapError(
                "crabwrap cannot take a queue statement inside an if. Put it after the endif,"
                " as `queue $(n)`, and set n inside. It may be 0."
            )
        base, changes = self.in_force(start)
        arguments = self.expanded(text[5:].strip(), base, changes)
        first = start
        while first < end and self.lines[first].rstrip().endswith("\\"):
            first += 1
        is_closed = end > first and self.lines[end].lstrip().startswith(")")
        if text.count("(") > text.count(")") and not is_closed:
            raise CrabwrapError("its list never ends. Add a line with only )")
        body = self.lines[first + 1 : end] if is_closed else None
        queue = Queue(start + 1, base, changes, Items(1))
        if arguments:
            settings = {key: queue.raw(key) for key in (*base.all_raw(), *changes)}
            queue.items = read_items(arguments, body, settings, self.stdin, self.is_ours)
        self.jobs += queue.items.count * len(queue.items.rows)
        if self.jobs > MOST_NODES:
            raise CrabwrapError(f"one file can queue {MOST_NODES:,} jobs. Split the list.")
        self.queues.append(queue)
        self.start, self.settings = end + 1, []

    def in_force(self, start: int) -> tuple[Description, dict[str, tuple[str, str]]]:
        last = self.queues[-1] if self.queues else None
        if last and self.settings is not None:
            changes = dict(last.changes)
            for name, value in self.settings:
                key = macro_key(name)
                old = changes[key][1] if key in changes else last.base.all_raw().get(key)
                changes[key] = name, following(old, key, value)
            self.spend(len(changes))
            return last.base, changes
        earlier = [last.base.head, "", *map(" = ".join, last.changes.values())] if last else []
        text = "\n".join([*earlier, *self.lines[self.start : start]])
        self.spend(len(text) if last else 0)
        return Description(text, {"SUBMIT_FILE": literal(self.name)}), {}

    def spend(self, size: int) -> None:
        """What each statement repeats of the earlier ones can grow as the square of the file."""
        self.size += size
        if self.size > _MOST_REPEATED:
            raise CrabwrapError(
                "too many queue statements have an if, an include or new names before them."
                " Put what differs into a list, and use: queue a, b from list.txt"
            )

    def expanded(self, text: str, base: Description, changes: Mapping[str, Sequence[str]]) -> str:
        if "$" not in text:
            return text
        import htcondor2

        try:
            if not self.expander or self.expander[0] is not base:
                head = base.head.encode(errors="replace").decode()
                head = f"SUBMIT_FILE = {literal(self.name)}\n{head}\n"
                self.expander = base, htcondor2.Submit(head)
            submit = self.expander[1]
            submit.update({key: value for key, (_, value) in changes.items()}, crabwrap_queue=text)
            return str(submit.expand("crabwrap_queue") or "").strip()
        except (htcondor2.HTCondorException, ValueError):
            raise CrabwrapError(
                "HTCondor cannot read this line, or one above it."
                f" To see why: condor_submit -dry-run - {self.name}"
            ) from None
