"""The text of the wrapped DAG. Lines that we do not change pass through, in their order.

For SCRIPT and RETRY the last line wins, and ALL_NODES reaches some nodes and not others. So all
such lines are taken out, and each node's own are written again at the end of its file.
"""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from crabwrap.attempt.own_scripts import OUR_MACROS, POST_MACROS
from crabwrap.condor.dag import Dag, File, Node, Script
from crabwrap.condor.dagfile import can_be_written, needs_quotes, path_word, unquoted
from crabwrap.core.decide import backstop
from crabwrap.core.decision import ABORT, DEFER, FAIL, SKIP
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import digest
from crabwrap.launch.gate import gate_text, gate_words
from crabwrap.launch.programs import hook_words
from crabwrap.notify.counts import ATTRIBUTES
from crabwrap.store.folder import Folder, key_of
from crabwrap.store.halt import SUBMITTED_AT_ONCE

COPY_HEADER = "# Written by crabwrap, as a part of a wrapped DAG.\n"
_PART = 1000


@dataclass
class Rewriter:
    dag: Dag
    folder: Folder
    plan: str
    offsets: Mapping[str, int]  # of the nodes that get hooks
    subdags: Mapping[str, str]  # the wrapped file of each sub-DAG that has one
    poll: int
    beside: bool  # with -usedagdir, a splice's place decides its nodes' directory
    copies: dict[str, str] = field(default_factory=dict)  # the gate, includes and splices, by path

    def __post_init__(self) -> None:
        state = quote(os.fsencode(self.folder.path), safe="/+:@,=")
        self._pre, self._post = (
            f"{' '.join(hook_words(hook))} --state {state} --node $NODE" for hook in ("pre", "post")
        )
        self._gate = gate_words(self.folder)
        self.copies[self.folder.gate_file] = gate_text(self.folder, self.dag.top.path, self.poll)
        self._post += " --job $JOBID --return $RETURN"
        self._plain_options = f"DEFER {DEFER} {self.poll}"
        self._nodes_in: dict[File, list[Node]] = {}
        for node in self.dag.nodes:
            self._nodes_in.setdefault(node.file, []).append(node)

    def text_of(self, file: File, trail: str = "") -> Iterator[str]:
        """In parts, since the whole can be hundreds of MB. The copies are made before the first."""
        lines: list[str | None] = list(file.lines)

        def replace(start: int, end: int, line: str | None) -> None:
            lines[start] = line
            if end > start + 1:
                lines[start + 1 : end] = [None] * (end - start - 1)

        for start, end in file.settings:
            replace(start, end, None)
        for start, end, words, inner in file.uses:
            at = 1 if words[0].upper() == "INCLUDE" else 2
            name = self._copy(inner, words[at], f"{trail} {start}")
            replace(start, end, " ".join([*words[:at], name, *words[at + 1 :]]))
        for node in self._nodes_in.get(file, ()):
            if node.name in self.offsets:
                head = f"JOB {node.local} {self._submit_word(node)}"
            elif node.name in self.subdags:
                head = f"SUBDAG EXTERNAL {node.local} {path_word(self.subdags[node.name])}"
            else:
                continue
            replace(node.start, node.end, " ".join([head, *node.options]) if node.options else head)
        if file is self.dag.top:
            lines += ["", *(f"SET_JOB_ATTR {name} = 0" for name in ATTRIBUTES)]
        return self._parts([line for line in lines if line is not None], file.nodes)

    def _submit_word(self, node: Node) -> str:
        path = self.folder.submit_file(node.name)
        if not can_be_written(path):
            start = os.path.realpath(os.path.join(self.dag.top.directory, node.directory))
            path = os.path.relpath(os.path.realpath(path), start)
            if not can_be_written(path):
                raise CrabwrapError(
                    f"{node.place}: DAGMan cannot read the path {path}. Rename the DAG or its"
                    " folder, so that it has no double quote, backslash or line break."
                )
        return path_word(path)

    def _parts(self, lines: list[str], nodes: list[Node]) -> Iterator[str]:
        for start in range(0, len(lines), _PART):
            yield "\n".join(lines[start : start + _PART]) + "\n"
        yield "\n"  # this ends any continuation
        for start in range(0, len(nodes), _PART):
            yield "".join([self._settings_of(node) for node in nodes[start : start + _PART]])

    def _copy(self, file: File, as_typed: str, trail: str) -> str:
        """DAGMan 23 takes no quotes here, so a path that needs them stays as the user put it."""
        typed = unquoted(as_typed)
        stem, suffix = os.path.splitext(os.path.basename(typed))
        name = f"{stem}.crab-{digest(os.path.basename(self.dag.top.path) + trail)}{suffix}"
        path = self.folder.file(f"parts/{name}")
        word = path
        if needs_quotes(word):
            word = os.path.relpath(path, os.path.realpath(file.directory))
        if self.beside or needs_quotes(word):
            path, word = (os.path.join(os.path.dirname(p), name) for p in (file.path, typed))
        self.copies[path] = "".join([COPY_HEADER, *self.text_of(file, trail)])
        return word if typed == as_typed else path_word(word)

    def _settings_of(self, node: Node) -> str:
        offset = self.offsets.get(node.name)
        if offset is None:
            return "".join(f"{line}\n" for line in _own_lines(node))
        name, plan = node.local, f"--plan {self.plan}:{offset}"
        gate, key = self._gate, key_of(node.name)
        pre = post = self._plain_options
        pre_macros = post_macros = ""
        if node.pre or node.post:
            # PRE keeps its own script's interval itself, and has our waits to poll for too.
            pre, post = self._options(node.pre, self.poll), self._options(node.post, None)
            # PRE may have to settle an attempt whose POST never ran.
            for_post = [word for word in _macros(node.post) if word not in POST_MACROS]
            pre_macros = _passed([*_macros(node.pre), *for_post])
            post_macros = _passed(_macros(node.post))
        # DAGMan's own exit must stay under 3, or the schedd starts it again without end.
        returned = node.abort_return
        if returned is None:
            returned = node.abort_on if node.abort_on in (0, 2) else 1
        return (
            f"SCRIPT {pre} PRE {name} {gate} pre {key} {self._pre} {plan}{pre_macros}\n"
            f"SCRIPT {post} POST {name} {gate} post {key} {self._post} {plan}{post_macros}\n"
            f"RETRY {name} {backstop(node.retries)} UNLESS-EXIT {FAIL}\n"
            f"ABORT-DAG-ON {name} {ABORT} RETURN {returned}\n"
            f"PRE_SKIP {name} {SKIP}\n"
        )

    def _options(self, script: Script | None, most: int | None) -> str:
        poll = script.defer[1] if script and script.defer else self.poll
        poll = min(poll, most or poll)
        return " ".join(
            [
                f"DEFER {DEFER} {poll}",
                *(["DEBUG", *script.debug] if script and script.debug else []),
            ]
        )


def is_throttled(dag: Dag, hooked: Container[str]) -> bool:
    """Whether DAGMan may submit a job when no hook has run for a while: see store/halt.py."""
    if dag.config or len(dag.nodes) > SUBMITTED_AT_ONCE:
        return True
    jobs = (n for n in dag.nodes if n.kind in ("JOB", "SUBDAG") and not (n.noop or n.done))
    lines = (line for file in {dag.top, *(node.file for node in dag.nodes)} for line in file.lines)
    return any(node.name not in hooked for node in jobs) or any(
        line.lstrip()[:7].upper() == "MAXJOBS" for line in lines
    )


def _macros(script: Script | None) -> list[str]:
    words = (word.upper() for word in (script.command if script else ()) if word[0] == "$")
    return [
        word for word in words if word not in OUR_MACROS and word[1:].replace("_", "").isalpha()
    ]


def _passed(macros: list[str]) -> str:
    return "".join(f" --macro {word[1:]} {word}" for word in dict.fromkeys(macros))


def _own_lines(node: Node) -> Iterator[str]:
    """For a node with no hooks: what it had."""
    name = node.local
    for kind, script in (("PRE", node.pre), ("POST", node.post)):
        if script:
            defer = ["DEFER", *map(str, script.defer)] if script.defer else []
            debug = ["DEBUG", *script.debug] if script.debug else []
            yield " ".join(["SCRIPT", *defer, *debug, kind, name, *script.command])
    for keyword, value, option, more in (
        ("RETRY", node.retries, "UNLESS-EXIT", node.unless_exit),
        ("ABORT-DAG-ON", node.abort_on, "RETURN", node.abort_return),
        ("PRE_SKIP", node.pre_skip, "", None),
    ):
        if value is not None:
            yield f"{keyword} {name} {value}" + ("" if more is None else f" {option} {more}")
    for appends, text in node.variables:
        if appends:
            yield f"VARS {name} APPEND {text}"
