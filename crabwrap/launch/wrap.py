"""Writes the wrapped DAG and its state folder. The user's own files are never changed."""

from __future__ import annotations

import gc
import json
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from crabwrap.condor.commands import settings as condor_settings
from crabwrap.condor.dag import MOST_BYTES, MOST_DEPTH, Dag, Node, read_dag
from crabwrap.condor.submit import read_source
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.core.text import digest
from crabwrap.launch.plain import carry_rescue
from crabwrap.launch.planner import write_plan
from crabwrap.launch.rehearse import rehearse
from crabwrap.launch.rewrite import Rewriter, is_throttled
from crabwrap.launch.siblings import install_filter
from crabwrap.launch.survey import Survey, can_take_hooks, is_wired_by_hand
from crabwrap.loading.cache import policy_in_force, unnamed_choice
from crabwrap.loading.policy_file import PolicyLike, as_origin, load_policy
from crabwrap.store.experience import Experience
from crabwrap.store.files import write_json, write_text
from crabwrap.store.folder import wrapped_name
from crabwrap.store.graph import Graph
from crabwrap.store.paths import HEADER, Paths, locate, source_of
from crabwrap.store.source import Queued, read_nodes
from crabwrap.store.wrapping import load_wrapping, save_wrapping

_APPEND = "DAGMAN_DEFAULT_APPEND_VARS"
_NAMED_FILE = (
    r"(?im)^\s*(?:(?:JOB|SPLICE|SUBDAG\s+EXTERNAL)\s+\S+|INCLUDE)"
    r'\s+"?([^\s"]+)"?(?:[ \t]+DIR\s+(\S+))?'
)


def wrap(
    dag: str | os.PathLike[str],
    policy: PolicyLike | None = None,
    *,
    settings: Sequence[str] = (),
    usedagdir: bool = False,
) -> Path:
    """Returns the wrapped DAG's path. A node that cannot be wrapped gets a `UserWarning`."""
    paths = locate_to_wrap(dag)
    said: list[str] = []
    try:
        chosen = choose_policy(paths, policy, settings)
        wrap_for_run(paths, chosen, guess_directory(paths, usedagdir), usedagdir, said.append)
    except OSError as error:
        raise CrabwrapError(str(error)) from error
    for warning in said:
        warnings.warn(warning, stacklevel=2)
    return Path(paths.wrapped)


def wrap_for_run(
    paths: Paths,
    policy: Policy,
    directory: str,
    usedagdir: bool,
    warn: Callable[[str], None],
    use_stdin: bool = True,
) -> None:
    """For a DAGMan that will run in `directory`. `use_stdin` is for `queue from -`."""
    wrapper = Wrapper(policy, usedagdir, use_stdin)
    wrapper.wrap(paths, os.path.dirname(paths.source) if usedagdir else directory)
    for warning in wrapper.warnings:
        warn(warning)


def locate_to_wrap(dag: str | os.PathLike[str]) -> Paths:
    """Where only some nodes were wired by hand, the others can still be wrapped."""
    paths = locate(dag)
    if paths.by_hand and os.path.isfile(dag):
        nodes = read_dag(paths.source, guess_directory(paths, False)).nodes
        if any(can_take_hooks(node) and not is_wired_by_hand(node) for node in nodes):
            return Paths.of(paths.source)
    return paths


def choose_policy(
    paths: Paths, given: PolicyLike | None, settings: Sequence[str], lenient: bool = False
) -> Policy:
    """Settings stay until the DAG gets another policy. `lenient` takes the last good one."""
    if paths.by_hand and (given or settings):
        raise CrabwrapError(f"{paths.source} names its policy in its SCRIPT lines. Edit it there.")
    if given is None:
        origin, kept = unnamed_choice(paths.folder)
    else:
        origin, kept = as_origin(given)
    by_key = {setting.partition("=")[0].strip().lower(): setting for setting in (*kept, *settings)}
    try:
        # The name as typed makes for shorter messages.
        policy = load_policy(given if isinstance(given, str) else origin, list(by_key.values()))
    except CrabwrapError:
        if given is not None or settings or not lenient:
            raise
        policy = policy_in_force(paths.folder)[0]
    return policy.replace(origin=origin)


def guess_directory(paths: Paths, usedagdir: bool) -> str:
    """Where DAGMan will run, when we do not submit it ourselves: here, or beside the DAG."""
    here, beside = os.getcwd(), os.path.dirname(paths.source)
    if usedagdir or here == beside or not os.path.isfile(paths.source):
        return beside
    if paths.is_submit_file:  # here, as for condor_submit, unless it has left its directory behind
        last = load_wrapping(paths.folder)
        return beside if last.source and not last.directory else here
    with open(paths.source, encoding="utf-8-sig", errors="surrogateescape") as file:
        found = re.findall(_NAMED_FILE, file.read(64 * 1024))
    is_here = any(
        os.path.exists(os.path.join(here, inside, name)) and name[0] != "/"
        for name, inside in found
    )
    return here if is_here else beside


@dataclass
class Wrapper:
    policy: Policy
    usedagdir: bool = False
    use_stdin: bool = False
    warnings: list[str] = field(default_factory=list)
    _open: list[Paths] = field(default_factory=list)
    _done: set[str] = field(default_factory=set)

    def wrap(self, paths: Paths, directory: str) -> None:
        if paths.by_hand:
            raise CrabwrapError(
                f"{paths.source} has the crabwrap hooks already. Submit it with condor_submit_dag."
            )
        if os.path.exists(paths.wrapped) and not source_of(paths.wrapped):
            raise CrabwrapError(
                f"{paths.wrapped} exists, and crabwrap did not write it. Move it away."
            )
        was_collecting = gc.isenabled()
        gc.disable()  # a large DAG is millions of objects, and none is garbage
        self._open.append(paths)
        try:
            self._wrap(paths, directory)
        finally:
            self._open.pop()
            if was_collecting:
                gc.enable()
        self._done.add(paths.source)

    def _wrap(self, paths: Paths, directory: str) -> None:
        folder, last, dag = (
            paths.folder,
            load_wrapping(paths.folder),
            _read(paths, directory, self.use_stdin),
        )
        if not dag.nodes:
            raise CrabwrapError(f"{paths.source} has no nodes. Is it a DAG file? Add: JOB A a.sub")
        survey = Survey(dag, self.policy)
        if isinstance(dag, Queued):
            rehearse(dag, folder)
        hooked = [node for node in dag.nodes if survey.takes_hooks(node)]
        subdags = [
            node for node in dag.nodes if node.kind == "SUBDAG" and not (node.noop or node.done)
        ]
        inner = {node.name: found for node in subdags if (found := self._wrap_inner(node, survey))}
        # A submit file's items are its program's data, whatever words are in them.
        hints = {} if isinstance(dag, Queued) else survey.kinds.hints(hooked)
        _make_writable(paths)
        with folder.lock("launch"):
            if isinstance(dag, Queued):
                dag.save(folder)
                self.warnings += dag.warnings
            plan, offsets = write_plan(folder, hooked, hints)
            rewriter = Rewriter(
                dag,
                folder,
                plan,
                offsets,
                {node.name: wrapped_name(node.submit) for node in subdags if node.name in inner},
                self.policy.poll_for(len(hooked)),
                self.usedagdir,
            )
            text = rewriter.text_of(dag.top)
            for path, copy in rewriter.copies.items():
                os.makedirs(os.path.dirname(path), exist_ok=True)
                write_text(path, copy)
            sources = {name: found.source for name, found in inner.items()}
            write_json(folder.graph_file, Graph.of(dag, offsets, sources).to_json())
            wrapping = last.replace(
                source=paths.source,
                directory=directory,
                usedagdir=self.usedagdir,
                origin=self.policy.origin,
                settings=self.policy.settings,
                plan=plan,
                inner=sorted(set(sources.values())),
                warnings=survey.warnings,
                own_flags=dag.flags if isinstance(dag, Queued) else (),
                is_throttled=is_throttled(dag, offsets.keys() | inner.keys()),
                rescue=carry_rescue(paths, last.rescue, {node.name for node in dag.nodes}),
            )
            if len(self._open) > 1:
                wrapping.top = self._open[0].wrapped
                wrapping.digest = digest(read_source(paths.source, MOST_BYTES), 16)
            save_wrapping(folder, wrapping)
            origin = self.policy.origin
            policy_in_force(
                folder, origin if isinstance(origin, str) else dict(origin), self.policy.settings
            )
            Experience().note_in(folder)
            if self.policy.experience.enabled:
                Experience().enrol(folder, paths.source)
            name = json.dumps(os.path.basename(paths.source))
            filter_line = install_filter(folder) if survey.may_have_several else ""
            write_text(paths.wrapped, chain([f"{HEADER}{name}\n", filter_line], text))
        dag.top.nodes.clear()  # with no cycle, the nodes are freed at once
        label = f"{os.path.basename(paths.source)}: " if len(self._open) > 1 else ""
        self.warnings += [label + warning for warning in survey.warnings]

    def _wrap_inner(self, node: Node, survey: Survey) -> Paths | None:
        directory = survey.directory_of(node)
        path = os.path.join(directory, node.submit)
        if not os.path.isfile(path):
            why = "its DAG does not exist yet"
        elif node.pre:
            why = "its PRE script may write its DAG"
        elif source_of(path) or (paths := locate(path)).by_hand:
            why = "its DAG has the crabwrap hooks already"
        elif paths.is_submit_file:
            why = "it names a submit file, and no DAG"
        elif len(self._open) > MOST_DEPTH or any(
            paths.source == open_.source for open_ in self._open
        ):
            why = "its DAG runs itself"
        else:
            try:
                if paths.source not in self._done:
                    self.wrap(paths, os.path.dirname(paths.source) if self.usedagdir else directory)
            except CrabwrapError as error:
                survey.warn(node, f"not wrapped: {error}")
                return None
            if node.retries:
                survey.warn(node, "its RETRY does not renew the budgets of the nodes inside it.")
            return paths
        survey.warn(node, f"not wrapped, since {why}.")
        return None


def _read(paths: Paths, directory: str, use_stdin: bool) -> Dag:
    source, dag = paths.source, read_nodes(paths, directory, use_stdin)
    if isinstance(dag, Queued) or not any(node.variables for node in dag.nodes):
        return dag
    appends = condor_settings(_APPEND).get(_APPEND, "")
    if dag.config and os.path.isfile(dag.config):
        appends = [
            appends,
            *re.findall(rf"(?im)^\s*{_APPEND}\s*=\s*(\w+)", read_source(dag.config)),
        ][-1]
    return read_dag(source, directory, vars_append=True) if appends.lower() == "true" else dag


def _make_writable(paths: Paths) -> None:
    try:
        paths.folder.create()
        for folder in (paths.folder.nodes, paths.folder.path, os.path.dirname(paths.wrapped)):
            write_text(f"{folder}/.probe-{os.getpid()}", "\n", sync=False)
            os.unlink(f"{folder}/.probe-{os.getpid()}")
    except OSError as error:
        raise CrabwrapError(
            f"The state folder {paths.folder.path} cannot be written: {error.strerror}."
            " Make room, or move the DAG to a folder that you can write."
        ) from None
