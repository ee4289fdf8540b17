"""What only the whole DAG can tell of each node's kind. It goes into the plan, for PRE.

The nodes of one submit file may be several programs: each gets its `stage`. And nodes with a
description each may be one program: they get one `family`, which stands for the submit file
that they might have shared.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple, TypeVar

from crabwrap.attempt.kinds import arguments_of, command_of, pegasus_program
from crabwrap.condor.dag import Dag, Node
from crabwrap.condor.dagfile import variables
from crabwrap.condor.submit import Description, read_source
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.kinds import outline
from crabwrap.core.stages import Row, Source, Table, row_of, sample_words, shapes, stage_of
from crabwrap.core.text import digest

_MOST_ROWS = 1000  # and links: enough to choose the columns by
_MOST_COMPARED = 200
_MOST_SCRIPT_BYTES = 64 * 1024
_COMMANDS = ("arguments", "args", "shell", "environment", "input")  # VARS may set these outright

_T = TypeVar("_T")
Hints = Mapping[str, str]  # fields of a node's `Spec`
Pair = tuple[Node, Node]  # a parent and its child


class Command(NamedTuple):
    """What a description runs for its only node."""

    executable: str  # empty if it is a script that was written for this node
    arguments: str
    text: str


class Kinds:
    def __init__(self, dag: Dag, nodes: Sequence[Node]) -> None:
        self._dag = dag
        self._users = Counter(map(_source, nodes))
        self._used: dict[str, frozenset[str]] = {}  # the macros of each shared description
        self._commands: dict[Node, Command] = {}

    def note(self, node: Node, description: Description, directory: str) -> None:
        """Keeps the little that is needed, so that no description is read twice."""
        if self._users[_source(node)] > 1:
            text = f"{description.head} {description.tail} {node.variables}".lower()
            if not re.search(r"(?m)^\s*(include|if)\b", text):  # or else any may be used
                text = re.sub(r"(?m)^\s*(#|executable\s*=).*", "", text)  # it counts anyway
                used = frozenset((*re.findall(r"\$\w*\(([\w.]+)", text), *_COMMANDS))
                self._used[_source(node)] = used | self._used.get(_source(node), used)
        elif not pegasus_program(description, node.name):  # PRE can tell those by itself
            command = _command(node, description, directory)
            if command:
                self._commands[node] = command

    def hints(self, nodes: Sequence[Node]) -> dict[str, Hints]:
        """By the node's name. A node that needs none is left out."""
        groups: dict[object, list[Node]] = defaultdict(list)
        for node in nodes:
            command = self._commands.get(node)
            groups[(command.executable,) if command else _source(node)].append(node)
        crowds = [group for group in groups.values() if len(group) > 1]
        found: dict[str, Hints] = {}
        for group, pairs in zip(crowds, _pairs_within(crowds, self._dag)):
            stages = self._stages(group, pairs) or [""] * len(group)
            if group[0] in self._commands:
                found.update(self._families(group, stages, pairs))
                continue
            siblings: dict[str, list[Node]] = defaultdict(list)
            for node, stage in zip(group, stages):
                siblings[stage].append(node)
            for stage, kind in siblings.items():
                hint = {k: v for k, v in (("stage", stage), ("words", self._words(kind))) if v}
                found.update((node.name, hint) for node in kind if hint)
        for node in nodes:
            is_alone = node.variables and self._users[_source(node)] == 1
            if is_alone and node.name not in found and (words := self._words([node])):
                found[node.name] = {"words": words}
        return found

    def _words(self, kind: Sequence[Node]) -> str:
        """In another DAG, the same submit file may be given another program to run."""
        rows = (self._row(node) for node in _some(kind, _MOST_COMPARED))
        words = [
            {word for (source, label, _), word in row.items() if source != Source.NAME and label}
            for row in rows
        ]
        return " ".join(sorted(set.intersection(*words))).strip()

    def _stages(self, group: Sequence[Node], pairs: Sequence[Pair]) -> list[str]:
        """One for each node, or none at all."""
        first: dict[object, Node] = {}
        alike = [
            first.setdefault(shape, node)
            for shape, node in zip(shapes(map(self._text, group)), group)
        ]
        if len(first) == 1:
            return []
        counts = Counter(alike)
        rows = [(self._row(node), counts[node]) for node in _some(list(counts))]
        links = [(self._row(parent), self._row(child)) for parent, child in _some(pairs)]
        columns = Table(rows=rows, links=links).stage_columns()
        if not columns:
            return []
        stages = {node: stage_of(self._row(node), columns) for node in counts}
        return [stages[node] for node in alike]

    def _text(self, node: Node) -> str:
        """All that its row is made from."""
        if node in self._commands:
            return f"{node.name} {node.directory} {self._commands[node].arguments}"
        return " ".join([node.name, node.directory, *[text for _, text in node.variables]])

    def _row(self, node: Node) -> Row:
        if node in self._commands:
            values = {"arguments": self._commands[node].arguments}
        else:
            before, after = variables(node.variables)
            used = self._used.get(_source(node))
            values = {
                name.lower(): value
                for name, value in {**before, **after}.items()
                if used is None or name.lower() in used
            }
        # One file name in several DIRs is several submit files.
        return row_of(node.name, {**values, "": node.directory.replace("/", " ")})

    def _families(
        self, group: Sequence[Node], stages: Sequence[str], pairs: Sequence[Pair]
    ) -> Iterator[tuple[str, Hints]]:
        """Nodes are merged only if their commands differ in nothing but numbers and samples."""
        family = {}
        for node, stage in zip(group, stages):
            command = self._commands[node]
            text = outline(command.text, sample_words(node.name, stage))
            family[node] = digest(f"{command.executable} {stage} {text}", 16)
        sizes = Counter(family.values())
        # Where one waits for another, the number may well choose the program: job1, job2, job3.
        chains = {family[parent] for parent, child in pairs if family[parent] == family[child]}
        shared: dict[str, dict[str, str]] = {}
        for node, stage in zip(group, stages):
            key = family[node]
            if sizes[key] > 1 and key not in chains:
                if key not in shared:
                    shared[key] = {"family": key, "stage": stage}
                    if not self._commands[node].executable:
                        shared[key]["script"] = stage or re.sub(r"[\W_]*\d+", "", node.local)
                yield node.name, shared[key]


def _source(node: Node) -> str:
    return node.submit if node.inline is None else node.inline


def _command(node: Node, description: Description, directory: str) -> Command | None:
    """None if the node's own script cannot be read, as then nothing shows what it runs."""
    executable = re.sub(
        r"(?i)\$\(JOB\)", lambda _: node.name, description.value("executable") or ""
    )
    # The name counts, since a job can read it from $(JOB) or from its ad.
    text = f"{node.name} {node.directory} {command_of(description)}"
    arguments = arguments_of(description)
    if os.path.splitext(os.path.basename(executable))[0] != node.local:
        return Command(executable or "none", arguments, text)
    path = os.path.join(directory, executable)
    try:
        script = read_source(path, _MOST_SCRIPT_BYTES) if os.path.isfile(path) else None
    except CrabwrapError:
        return None
    if not script:
        return None
    # Its own name is no evidence, and with .sh it would pass for another program's.
    text = f"{text} {script}".replace(os.path.basename(executable), "")
    return Command("", arguments, text)


def _pairs_within(groups: Sequence[Sequence[Node]], dag: Dag) -> list[list[Pair]]:
    """Each group's own parents and children. Of a PARENT line, each child gets one parent."""
    pairs: list[list[Pair]] = [[] for _ in groups]
    if dag.edges:
        nodes = {node.name: node for group in groups for node in group}
        group_of = {node: index for index, group in enumerate(groups) for node in group}
        for parents, children in dag.edges:
            parent_in = {group_of[nodes[name]]: nodes[name] for name in parents if name in nodes}
            for child in map(nodes.get, children):
                if child and group_of[child] in parent_in:
                    pairs[group_of[child]].append((parent_in[group_of[child]], child))
    return pairs


def _some(items: Sequence[_T], most: int = _MOST_ROWS) -> Sequence[_T]:
    """The same for the same DAG. Every n-th item could fall in step with the stages."""
    return items if len(items) <= most else Random(0).sample(items, most)
