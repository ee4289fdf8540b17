"""The meaning of a DAG: its nodes and edges through includes and splices, as DAGMan sees them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from crabwrap.condor.dagfile import NODE_KINDS, statements, unquoted
from crabwrap.condor.submit import read_source
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import nearest

MOST_NODES = 2_000_000
MOST_FILES = 100_000  # a splice counts each time that it is used
MOST_DEPTH = 50
MOST_BYTES = 2 * 1024**3

_REPEATS_BEFORE_COUNT = 500  # of nested files, which is how a few files become very many
_SETTINGS = frozenset(("SCRIPT", "RETRY", "ABORT_DAG_ON", "PRE_SKIP", "VARS"))
_FORMS = {
    "SCRIPT": "SCRIPT [DEFER status seconds] [DEBUG file stream] PRE|POST node program [arguments]",
    "RETRY": "RETRY node count [UNLESS-EXIT code]",
    "ABORT_DAG_ON": "ABORT-DAG-ON node code [RETURN code]",
    "PRE_SKIP": "PRE_SKIP node code",
    "VARS": 'VARS node [APPEND] name="value"',
    "SPLICE": "SPLICE name file [DIR directory]",
    "INCLUDE": "INCLUDE file",
    "SUBDAG": "SUBDAG EXTERNAL name file [DIR directory] [NOOP] [DONE]",
    "PARENT": "PARENT node... CHILD node...",
    "SUBMIT_DESCRIPTION": "SUBMIT-DESCRIPTION name {",
}


@dataclass(frozen=True)
class Script:
    command: Sequence[str]
    defer: Sequence[int] = ()  # the status and the seconds
    debug: Sequence[str] = ()  # the file and the stream


class Node:
    """Defaults live on the class, which keeps a million nodes small."""

    kind = "JOB"
    directory = ""  # under the DAG's
    options: Sequence[str] = ()  # its DIR, NOOP and DONE, as typed
    noop = done = False
    inline: str | None = None
    pre: Script | None = None
    post: Script | None = None
    retries: int | None = None
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None
    pre_skip: int | None = None
    variables: tuple[tuple[bool, str], ...] = ()  # whether a VARS line appends, and its pairs
    # Only a job of a plain submit file has these. store/plan.py says what they mean.
    numbers: Sequence[int] = ()
    kept: Sequence[int] = ()
    settings: str | None = None

    def __init__(self, name: str, local: str, submit: str, file: File, start: int, end: int):
        self.name, self.local, self.submit = name, local, submit
        self.file, self.start, self.end = file, start, end

    @property
    def place(self) -> str:
        return f"{self.file.path}, line {self.start + 1}"


@dataclass(eq=False)
class File:
    """One use of a DAG file."""

    path: str
    directory: str  # against which its own paths resolve
    lines: list[str]
    nodes: list[Node] = field(default_factory=list)  # of its scope, unless it is an include
    settings: list[tuple[int, int]] = field(default_factory=list)  # lines folded into the nodes
    uses: list[tuple[int, int, list[str], File]] = field(default_factory=list)  # splices, includes


@dataclass
class Dag:
    top: File
    nodes: list[Node]
    # A splice S is the two joints "S+" and "+S", before and after all its nodes.
    edges: list[tuple[list[str], list[str]]]
    config: str | None


@dataclass
class _Scope:
    """The top DAG or a splice, with the files that it includes."""

    prefix: str
    directory: str
    nodes: dict[str, Node] = field(default_factory=dict)
    splices: set[str] = field(default_factory=set)
    descriptions: dict[str, str] = field(default_factory=dict)
    edges: list[tuple[list[str], list[str]]] = field(default_factory=list)
    early: list[Callable[[], None]] = field(default_factory=list)  # about nodes defined later


def read_dag(path: str, directory: str, vars_append: bool = False) -> Dag:
    """`directory` is where DAGMan will run. With `vars_append`, plain VARS count as APPEND."""
    reader = _Reader(path, directory, vars_append)
    top = reader.read_scope(path, directory, "", "")
    return Dag(top, reader.nodes, reader.edges, reader.config)


def _refuse(file: File, index: int, message: str) -> NoReturn:
    raise CrabwrapError(f"{file.path}, line {index + 1}: {message}")


def _require(scope: _Scope, file: File, index: int, name: str, may_be_splice: bool = True) -> None:
    if name not in scope.nodes and not (may_be_splice and name in scope.splices):
        close = len(scope.nodes) < 10_000 and nearest(name, scope.nodes)
        cure = f"Did you mean {close}?" if close else "Define it, or remove it from this line."
        _refuse(file, index, f"there is no node {name}. {cure}")


def _too_many(path: str) -> CrabwrapError:
    return CrabwrapError(
        f"{path}: includes and splices can be {MOST_DEPTH} deep, and {MOST_FILES:,} in all."
        " Use fewer, or make some a SUBDAG."
    )


def _first_too_many(top: str, directory: str) -> str | None:
    """The file at which the reader would pass MOST_FILES, found without reading each use."""
    sizes: dict[tuple[str, str], int] = {}  # how many files one use of a file comes to
    count = 0

    def visit(path: str, base: str, above: Sequence[str]) -> str | None:
        nonlocal count
        key, before = (os.path.realpath(path), os.path.realpath(base)), count
        if key[0] in above or len(above) > MOST_DEPTH or not os.path.isfile(path):
            raise ValueError
        if key in sizes and count + sizes[key] <= MOST_FILES:
            count += sizes[key]
            return None
        count += 1
        if count > MOST_FILES:
            return path
        for inner, its_base in _uses(path, base):
            if found := visit(inner, its_base, [*above, key[0]]):
                return found
        sizes[key] = count - before
        return None

    with suppress(CrabwrapError, IndexError, ValueError):  # the reader words any other fault
        return visit(top, directory, [])
    return None


def _uses(path: str, base: str) -> Iterator[tuple[str, str]]:
    """The files that this one names, each with its directory, in the reader's order."""
    text, includes = read_source(path, MOST_BYTES), []
    upper = text.upper()
    if "SPLICE" in upper or "INCLUDE" in upper:
        for _, _, keyword, words, _, _ in statements(path, text.split("\n")):
            if keyword == "SPLICE":
                inside = os.path.join(base, unquoted(words[4]) if len(words) > 3 else "")
                yield os.path.join(inside, unquoted(words[2])), inside
            elif keyword == "INCLUDE":
                includes.append((os.path.join(base, unquoted(words[1])), base))
    yield from includes


class _Reader:
    def __init__(self, top: str, directory: str, vars_append: bool) -> None:
        self.top, self.directory = top, directory
        self.vars_append = vars_append
        self.nodes: list[Node] = []
        self.edges: list[tuple[list[str], list[str]]] = []
        self.config: str | None = None
        self.open_files: list[str] = []
        self.files = self.repeats = 0
        self.nested: set[str] = set()

    def read_scope(self, path: str, base: str, prefix: str, directory: str) -> File:
        scope = _Scope(prefix, directory)
        file = self.read_file(path, base, scope)
        for setting in scope.early:
            setting()
        file.nodes = list(scope.nodes.values())
        if scope.descriptions:
            for node in file.nodes:
                if node.inline is None and node.kind != "SUBDAG":
                    node.inline = scope.descriptions.get(node.submit)
        if prefix or scope.splices:
            for parents, children in scope.edges:
                parents[:] = [
                    f"+{prefix}{n}" if n in scope.splices else prefix + n for n in parents
                ]
                children[:] = [
                    f"{prefix}{n}+" if n in scope.splices else prefix + n for n in children
                ]
        self.edges += scope.edges
        return file

    def enter(self, path: str) -> None:
        real = os.path.realpath(path)
        self.files += 1
        if real in self.open_files:
            chain = " -> ".join(map(os.path.basename, [*self.open_files, real]))
            raise CrabwrapError(f"{path} includes or splices itself: {chain}. Remove one step.")
        if len(self.open_files) > MOST_DEPTH or self.files > MOST_FILES:
            raise _too_many(path)
        if real in self.nested:
            self.repeats += 1
            is_due = self.repeats == _REPEATS_BEFORE_COUNT
            if is_due and (last := _first_too_many(self.top, self.directory)):
                raise _too_many(last)
        elif len(self.open_files) > 1:
            self.nested.add(real)
        self.open_files.append(real)

    def read_file(self, path: str, base: str, scope: _Scope) -> File:
        self.enter(path)
        file = File(path, base, read_source(path, MOST_BYTES).split("\n"))
        # Like DAGMan: first the file's nodes and splices, then the rest in order.
        later = []
        for start, end, keyword, words, text, body in statements(path, file.lines):
            try:
                if keyword in _SETTINGS or keyword == "INCLUDE":
                    later.append((start, end, keyword, text if keyword == "VARS" else words))
                elif keyword in NODE_KINDS or keyword == "SUBDAG":
                    self.add_node(file, scope, start, end, keyword, words, body)
                elif keyword == "PARENT":
                    split = (words if "CHILD" in words else [*map(str.upper, words)]).index("CHILD")
                    scope.edges.append((words[1:split], words[split + 1 :]))
                    for name in words[1:split] + words[split + 1 :]:
                        if name not in scope.nodes and name not in scope.splices:
                            scope.early.append(partial(_require, scope, file, start, name))
                elif keyword == "SPLICE":
                    self.add_splice(file, scope, start, end, words)
                elif keyword == "SUBMIT_DESCRIPTION":
                    scope.descriptions.setdefault(words[1], body or "")
                elif keyword == "CONFIG" and len(words) > 1:
                    self.config = os.path.join(base, unquoted(words[1]))
            except (IndexError, ValueError):
                self.refuse_form(file, start, keyword)
        for start, end, keyword, parts in later:
            try:
                if keyword == "INCLUDE":
                    _, name = list(parts)
                    inner = self.read_file(self.find(file, start, base, name), base, scope)
                    file.uses.append((start, end, list(parts), inner))
                else:
                    self.add_setting(file, scope, start, end, keyword, parts)
            except (IndexError, ValueError):
                self.refuse_form(file, start, keyword)
        self.open_files.pop()
        return file

    def refuse_form(self, file: File, index: int, keyword: str) -> NoReturn:
        form = _FORMS.get(keyword, f"{keyword} name file [DIR directory] [NOOP] [DONE]")
        _refuse(file, index, f"this line cannot be read. Write it as: {form}")

    def find(self, file: File, index: int, base: str, word: str) -> str:
        path = os.path.join(base, unquoted(word))
        if not os.path.isfile(path):
            _refuse(file, index, f"{unquoted(word)} does not exist in {base}. Check the name.")
        return path

    def add_node(
        self,
        file: File,
        scope: _Scope,
        start: int,
        end: int,
        kind: str,
        words: list[str],
        body: str | None,
    ) -> None:
        if kind == "SUBDAG":
            if words[1].upper() != "EXTERNAL":
                raise ValueError
            words = words[1:]
        local = words[1]
        node = Node(scope.prefix + local, local, unquoted(words[2]), file, start, end)
        if kind != "JOB":
            node.kind = kind
        if body is not None:
            node.inline = body
        if scope.directory:
            node.directory = scope.directory
        if len(words) > 3:
            node.options = words[3:]
            options = iter(node.options)
            for option in options:
                if option.upper() == "DIR":
                    node.directory = os.path.join(scope.directory, unquoted(next(options, "")))
                elif option.upper() in ("NOOP", "DONE"):
                    setattr(node, option.lower(), True)
        if local in scope.nodes:
            _refuse(
                file,
                start,
                f"{local} is defined twice (first at {scope.nodes[local].place}). Rename one.",
            )
        if len(self.nodes) == MOST_NODES:
            _refuse(file, start, f"a DAG can have {MOST_NODES:,} nodes. Make a part a SUBDAG.")
        scope.nodes[local] = node
        self.nodes.append(node)

    def add_splice(self, file: File, scope: _Scope, start: int, end: int, words: list[str]) -> None:
        name, inside = scope.prefix + words[1], ""
        if len(words) > 3:
            _, _, _, option, inside = words
            if option.upper() != "DIR":
                raise ValueError
        inside = unquoted(inside)
        base, first = os.path.join(file.directory, inside), len(self.nodes)
        path = self.find(file, start, base, words[2])
        directory = os.path.join(scope.directory, inside) if inside else scope.directory
        file.uses.append((start, end, words, self.read_scope(path, base, f"{name}+", directory)))
        scope.splices.add(words[1])
        members = [node.name for node in self.nodes[first:]]
        self.edges += [([f"{name}+"], members), (members, [f"+{name}"])]

    def add_setting(
        self, file: File, scope: _Scope, start: int, end: int, keyword: str, parts: str | list[str]
    ) -> None:
        values: dict[str, object] = {}
        variables = None
        if isinstance(parts, str):
            _, target, text = parts.split(None, 2)
            first, *rest = text.split(None, 1)
            placed = first.upper() in ("APPEND", "PREPEND") and not rest[0].startswith("=")
            appends = first.upper() == "APPEND" if placed else self.vars_append
            variables = (appends, rest[0] if placed else text)
        else:
            target, values = _setting(keyword, parts)
        if not values and not variables:
            return  # SCRIPT HOLD stays as it is
        if values or (variables and variables[0]):
            file.settings.append((start, end))

        def apply(node: Node) -> None:
            if variables:
                node.variables += (variables,)
            for name, value in values.items():
                setattr(node, name, value)

        def apply_late() -> None:
            _require(scope, file, start, target, may_be_splice=False)
            apply(scope.nodes[target])

        if target in scope.nodes:
            apply(scope.nodes[target])
        elif target.upper() == "ALL_NODES":
            for node in scope.nodes.values():
                if node.kind not in ("FINAL", "SERVICE"):
                    apply(node)
        else:
            scope.early.append(apply_late)


def _setting(keyword: str, words: list[str]) -> tuple[str, dict[str, object]]:
    """The node that a line is about, and what it sets. The last line wins, field by field."""
    if keyword == "SCRIPT":
        options: dict[str, list[str]] = {}
        words = words[1:]
        while words[0].upper() in ("DEFER", "DEBUG"):
            options[words[0].upper()], words = words[1:3], words[3:]
        kind, target, program, *arguments = words
        if kind.upper() not in ("PRE", "POST", "HOLD"):
            raise ValueError
        defer = [int(word) for word in options.get("DEFER", ())]
        # DAGMan splits a script's arguments on white space, whatever the quotes.
        command = " ".join([program, *arguments]).replace("\t", " ").split(" ")
        script = Script([word for word in command if word], defer, options.get("DEBUG", ()))
        return target, {} if kind.upper() == "HOLD" else {kind.lower(): script}
    first, option, second = {
        "RETRY": ("retries", "UNLESS_EXIT", "unless_exit"),
        "ABORT_DAG_ON": ("abort_on", "RETURN", "abort_return"),
        "PRE_SKIP": ("pre_skip", "", ""),
    }[keyword]
    values: dict[str, object] = {first: int(words[2])}
    if len(words) > 3:
        _, _, _, typed, number = words
        if typed.upper().replace("-", "_") != option:
            raise ValueError
        values[second] = int(number)
    if keyword == "RETRY" and int(words[2]) < 0:
        raise ValueError
    return words[1], values
