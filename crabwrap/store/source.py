"""Reads a user's file into nodes: a DAG's own, or one for each job of a plain submit file."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from crabwrap.condor.dag import Dag, File, Node, read_dag
from crabwrap.condor.items import MOST_LIST_BYTES
from crabwrap.condor.queues import Queue, read_queues
from crabwrap.condor.submit import Description, as_text, escaped, read_source
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line, counted, digest, some
from crabwrap.store.files import write_text
from crabwrap.store.folder import Folder
from crabwrap.store.paths import Paths, short_path
from crabwrap.store.roster import Roster, first_alike, has_failed, has_finished, name_of

_STDIN = "stdin.txt"
_MOST_JOBS = ("max_materialize", "JobMaterializeLimit")
_MOST_IDLE = ("max_idle", "materialize_max_idle", "JobMaterializeMaxIdle")
_CREDENTIALS = ("use_x509userproxy", "use_scitokens", "use_scitoken")


@dataclass
class Queued(Dag):
    """The DAG that stands for a plain submit file."""

    roster: Roster = field(default_factory=Roster)
    files: dict[str, str] = field(default_factory=dict)  # for the state folder, by name
    warnings: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)  # for condor_submit_dag

    def save(self, folder: Folder) -> None:
        self.roster.save(folder)
        for name, text in self.files.items():
            write_text(folder.file(name), text)


def read_nodes(paths: Paths, directory: str, use_stdin: bool = False) -> Dag:
    """`directory` is where DAGMan will run. This writes nothing.

    Without `use_stdin`, `queue from -` has the items that it had at the last wrap.
    """
    if not paths.is_submit_file:
        return read_dag(paths.source, directory)
    dag = Queued(File(paths.source, directory, []), [], [], None)

    def stdin() -> str:
        if _STDIN in dag.files:
            return ""  # an earlier statement has read it all
        return dag.files.setdefault(_STDIN, _piped(paths, use_stdin))

    def is_ours(match: str) -> bool:
        path = os.path.normpath(os.path.join(directory, match))
        return f"{path}.".startswith((f"{paths.wrapped}.", f"{paths.folder.path}."))

    queues = read_queues(paths.source, directory, stdin, is_ours)
    old = Roster.load(paths.folder)
    dag.roster.cluster = old.cluster
    dag.top.lines += _commands(paths.source, queues)
    if most := _limit(paths.source, queues[0].base, _MOST_IDLE):
        dag.flags += ["-maxidle", str(most)]  # DAGMan 23 heeds nothing else
    _add_nodes(dag, queues, dag.roster.label(queues, old))
    _check(dag, queues)
    if old.cluster:
        _go_on(dag, old, paths.folder)
    return dag


def _piped(paths: Paths, use_stdin: bool) -> str:
    is_piped = use_stdin and sys.stdin and not sys.stdin.isatty()
    data = sys.stdin.buffer.read(MOST_LIST_BYTES + 1) if is_piped else b""
    if len(data) > MOST_LIST_BYTES:
        raise CrabwrapError(f"its items are over {MOST_LIST_BYTES // 1024**2} MB. Split them.")
    if data:
        return as_text(data, "The standard input")
    if not is_piped and os.path.exists(paths.folder.file(_STDIN)):
        return read_source(paths.folder.file(_STDIN), MOST_LIST_BYTES)
    cure = command_line("crabwrap", "submit", short_path(paths.source))
    raise CrabwrapError(f"it reads items from standard input, which has none. Try: ls | {cure}")


def _add_nodes(dag: Queued, queues: Sequence[Queue], labels: Sequence[str]) -> None:
    top, submit = dag.top, os.path.relpath(dag.top.path, dag.top.directory)
    repeats: Counter[str] = Counter()
    texts = {id(queue.base): queue.base for queue in queues}
    inlines = {key: _for_one_job(base) for key, base in texts.items()}
    cluster = process = 0
    for before, queue, label in zip([queues[0], *queues], queues, labels):
        if process and queue.raw("executable") != before.raw("executable"):
            cluster, process = cluster + 1, 0  # as condor_submit does
        items, inline, settings = queue.items, inlines[id(queue.base)], None
        if len(queues) == 1:
            # In a file of its own, the next wrap can mend it for a DAGMan that is running.
            settings = f"settings-{digest(f'{label} {items.variables}'.lower())}.sub"
            dag.files[settings] = inline
        jobs = dag.roster.jobs.setdefault(label, {})
        changes = [_pair(name, value) for name, value in queue.changes.values()]
        for row, fields in items.rows:
            if fields is None:
                process += items.count
                continue
            pairs = " ".join([*changes, *map(_pair, items.variables, fields)])
            first = name_of(label, fields, 0)
            for step in range(items.count):
                repeat, line = repeats[first], len(top.lines)
                name = name_of(label, fields, repeat) if repeat else first
                node = Node(name, name, submit, top, line, line + 1)
                node.inline, node.settings = inline, settings
                node.variables = ((True, pairs),) if pairs else ()
                node.numbers = jobs[name] = [cluster, process, row, step]
                dag.nodes.append(node)
                top.lines.append("")  # for its JOB line
                repeats[first], process = repeat + 1, process + 1
    top.nodes = list(dag.nodes)


def _for_one_job(base: Description) -> str:
    """DAGMan takes over the limits, which would make a factory of each job."""
    unset = [f"{key} =" for key in (*_MOST_JOBS, *_MOST_IDLE) if base.raw(key)]
    return "\n".join([base.head, "", *unset, "queue"])


def _pair(name: str, value: str) -> str:
    """As on a VARS line."""
    if value.endswith("\\"):
        value += "$(crabwrap_nothing:)"  # or the next line would be joined to it
    return '{}="{}"'.format(name, value.replace("\\", "\\\\").replace('"', '\\"'))


def _commands(path: str, queues: Sequence[Queue]) -> Iterator[str]:
    """For the DAG file: what the submit file says of all its jobs together."""
    first = queues[0].base
    if most := _limit(path, first, _MOST_JOBS):
        yield from ("CATEGORY ALL_NODES jobs", f"MAXJOBS jobs {most}")
    if most := _limit(path, first, _MOST_IDLE):
        yield f"ENV SET _CONDOR_DAGMAN_MAX_JOBS_IDLE={most}"
    name = (first.value("batch_name", "MY.JobBatchName") or "").strip('"')
    if name and not re.search(r'[$"\\]', name):
        yield f'SET_JOB_ATTR JobBatchName = "{name}"'
    if names := sorted(set(_environment(queues))):
        yield f"ENV GET {'*' if '*' in names else ' '.join(names)}"
        yield from _with_semicolons(names)


def _with_semicolons(patterns: Sequence[str]) -> Iterator[str]:
    """ENV GET silently drops such values."""
    for name, value in sorted(os.environ.items()):
        is_wanted = any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
        if is_wanted and ";" in value and re.fullmatch(r"\w+", name) and "\n" not in value:
            quoted = escaped(value)
            yield f"ENV SET \"{name}='{quoted}'\""


def _limit(path: str, description: Description, keys: Sequence[str]) -> int:
    value = description.value(*keys) or "0"
    if not re.fullmatch("[0-9]{1,9}", value):
        raise CrabwrapError(f"{path}: {keys[0]} is {value}. Give it as a plain whole number.")
    return int(value)


def _environment(queues: Sequence[Queue]) -> Iterator[str]:
    """The variables that DAGMan needs, to submit the jobs as the person's own shell would."""
    texts = [value for queue in queues for _, value in queue.changes.values()]
    wanted = {queue.raw("getenv") for queue in queues}
    for base in {id(queue.base): queue.base for queue in queues}.values():
        texts += [base.head, *base.all_raw().values()]
        if re.search(r"(?im)^\s*include\s*(command\b|:.*\|\s*$)", base.head):
            yield "*"
        if base.raw(*_CREDENTIALS):
            yield from ("X509_*", "BEARER_TOKEN*", "XDG_RUNTIME_DIR")
    for value in wanted - {"", "false", "False", "FALSE"}:
        is_list = re.fullmatch(r"[\w*,;\s]+", value) and value.lower() not in ("true", "yes", "1")
        yield from re.findall(r"[\w*]+", value) if is_list else "*"
    texts += [text for q in queues for _, row in q.items.rows for text in row or () if "$" in text]
    for name in re.findall(r"(?i)\$ENV\(([^:)]*)", "\n".join(texts)):
        yield name if re.fullmatch(r"\w+", name) else "*"


def _check(dag: Queued, queues: Sequence[Queue]) -> None:
    place, base = f"{dag.top.path}, line {queues[0].line}", queues[0].base
    if not dag.nodes:
        raise CrabwrapError(
            f"{place}: this queues no job. Check its count, and its list or pattern,"
            f" which is read in {dag.top.directory}."
        )
    if os.path.basename(base.value("executable") or "") == "condor_dagman":
        raise CrabwrapError(f"{place}: its job is DAGMan. Give crabwrap the DAG file itself.")
    if (base.value("universe") or "").lower() == "parallel" and len(dag.nodes) > 1:
        raise CrabwrapError(
            f"{place}: its parallel jobs start together, so they cannot be a node each."
            " Use one queue with machine_count, or submit it with condor_submit."
        )
    if base.is_on("hold"):
        dag.warnings.append(
            f"{short_path(dag.top.path)} has hold = true, so its jobs wait for condor_release,"
            " though status calls them idle."
        )
    for queue in queues:
        if blanks := sum(fields is None for _, fields in queue.items.rows):
            dag.warnings.append(
                f"{short_path(dag.top.path)}, line {queue.line}: no job is made for"
                f" {counted(blanks, 'blank line')} in its list, unlike with condor_submit."
            )


def _go_on(dag: Queued, old: Roster, folder: Folder) -> None:
    roster, name = dag.roster, short_path(dag.top.path)
    if not old.jobs:
        dag.warnings.append(
            f"{folder.path} has lost the numbers of its jobs, so each gets those of its place."
            " If the list has changed since the first run, check where their output goes."
        )
        return
    roster.keep_numbers(old, folder)
    known = {job for jobs in old.jobs.values() for job in jobs}
    kept = {job: numbers for jobs in roster.kept.values() for job, numbers in jobs.items()}
    for node in dag.nodes:
        if node.name in kept:
            node.kept = [old.cluster or 0, *kept[node.name]]
    if all(has_finished(folder, node.name) for node in dag.nodes):
        roster.shared = old.shared  # no job will run with what has been edited since
    names = {node.name for node in dag.nodes}
    gone = (job for job in sorted(known - names) if first_alike(job) in names)
    if failed := [job for job in gone if has_failed(folder, job)]:
        dag.warnings.append(
            f"{name} no longer has {some(failed)}, which had not succeeded. Jobs that are alike go"
            " by their order, so if you took out an earlier one, give the rest other arguments."
        )
    if new := [node.name for node in dag.nodes if node.name not in known]:
        said = f"{name} has {counted(len(new), 'new job')}: {some(new)}."
        if moved := next((job for job in new if job in kept), None):
            said += (
                f" Earlier jobs keep their numbers, so {moved} has $(Process) {kept[moved][1]},"
                " unless you start over with -force."
            )
        dag.warnings.append(said)
