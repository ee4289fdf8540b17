"""Works out what `crabwrap clean` does to a DAG, and then does just that.

Without `everything`, all that a command reads or that a next run goes on from stays, if packed.
Nothing is removed before the pack that replaces it is on the disk, and the files that tell which
others are ours go last. So after a kill nothing is lost, and a second `clean` finishes the work.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

from crabwrap.analysis.dagman import Dagman, dagman_of
from crabwrap.analysis.sources.dag_log import clusters_of_several
from crabwrap.condor.rescue import latest_rescue, read_rescue
from crabwrap.core.errors import CrabwrapError
from crabwrap.launch.beside import left_beside
from crabwrap.launch.progress import refuse_anothers_state
from crabwrap.launch.submit import refuse_if_running
from crabwrap.launch.watching import let_watcher_finish
from crabwrap.store.experience import Experience
from crabwrap.store.files import stamp, write_text
from crabwrap.store.folder import Folder, key_of, source_name
from crabwrap.store.node import all_nodes
from crabwrap.store.ours import OLD, Found, survey
from crabwrap.store.pack import pack
from crabwrap.store.paths import Paths, short_path
from crabwrap.store.run import load_run
from crabwrap.store.wrapping import load_wrapping

# With no dagman.out at all, a missing rescue file would look like one that a person has deleted.
_EMPTIED = "crabwrap clean emptied this file, after the DAG had succeeded.\n"
_EARLIER = "runs that were set aside"


@dataclass
class Cleaning:
    """Of one DAG, without its sub-DAGs."""

    paths: Paths
    everything: bool
    seen: object  # changes if the DAG is run or wrapped
    remove: list[tuple[str, str]] = field(default_factory=list)  # each path, and what it is
    pack: dict[str, str | None] = field(default_factory=dict)  # each path, with its node
    empty: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # which go if that leaves them empty
    foreign: list[str] = field(default_factory=list)  # in the state folder, and not ours
    lost_nodes: int = 0  # finished ones of an unfinished run, which would have to run again
    lost_checkpoints: int = 0  # nodes that have some

    @property
    def is_needless(self) -> bool:
        is_hollow = self.everything and self.folders and not self.foreign
        return not (self.remove or self.pack or self.empty or is_hollow)


@dataclass
class _Nodes:
    """What a state folder knows of its nodes."""

    names: dict[str, str] = field(default_factory=dict)  # by key, of those with sound state
    keys: set[str] = field(default_factory=set)  # also of those that are only in the DAG
    succeeded: set[str] = field(default_factory=set)  # their keys
    has_pending: bool = False
    has_plain: bool = False  # nodes with no hooks, of which only DAGMan's files tell


def family_of(top: Paths) -> tuple[list[Paths], list[Paths]]:
    """The DAG after its own sub-DAGs, and those that another DAG has wrapped since.

    A copied folder may still name a sub-DAG of the original's.
    """
    tops = {_real(path) for path in (top.wrapped, load_wrapping(top.folder).top) if path}
    own, others = [top], []
    for each in top.inner():
        its_top = load_wrapping(each.folder).top
        if its_top and _real(its_top) not in tops:
            others.append(each)
        else:
            own.insert(0, each)
    return own, others


def _real(path: str) -> str:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def plan_cleaning(paths: Paths, everything: bool) -> Cleaning:
    """This changes nothing."""
    folder, dagman = paths.folder, _refuse_if_in_use(paths)
    cleaning = Cleaning(paths, everything, _seen(paths))
    has_state = os.path.isdir(folder.nodes if paths.by_hand else folder.path)
    nodes = _nodes_of(folder) if has_state else _Nodes()
    is_finished = dagman.exit_code == 0 and len(nodes.succeeded) == len(nodes.names)
    is_unsettled = nodes.has_pending or os.path.exists(f"{paths.wrapped}.lock")
    are_logs_needed = is_unsettled or nodes.has_plain
    if not (are_logs_needed or everything):
        # The state has one job of each attempt. `report` sums the others' hours from the event log.
        are_logs_needed = bool(clusters_of_several(f"{paths.wrapped}.nodes.log"))
    out = f"{paths.wrapped}.dagman.out"
    for found in left_beside(paths):
        _decide(cleaning, found, nodes, are_logs_needed)
        is_spent = is_finished and not (everything or are_logs_needed)
        if is_spent and found.path == out and os.path.getsize(out) > len(_EMPTIED):
            cleaning.empty.append(out)
    if has_state:
        _plan_state(cleaning, nodes, is_unsettled)
    if everything and not is_finished:
        _note_losses(cleaning, nodes)
    return cleaning


def _refuse_if_in_use(paths: Paths) -> Dagman:
    folder = paths.folder
    for path in (folder.path, folder.nodes):
        if os.path.islink(path):
            raise CrabwrapError(
                f"{short_path(path)} is a link, and clean follows none, since another DAG may use"
                " that state too. Put the folder in the link's place, or remove it by hand."
            )
    refuse_anothers_state(paths)
    dagman = refuse_if_running(paths)
    # A hook's DAGMan may have been started by another name, and a sub-DAG's may be still to come.
    top, caller = load_wrapping(folder).top, load_run(folder, mend=False).dag
    plain_top = top and source_name(top)
    for dag in filter(None, (top, plain_top, None if caller == paths.wrapped else caller)):
        above = dagman_of(Paths(dag, dag, folder), patient=True)
        if above.is_alive:
            raise CrabwrapError(
                f"{short_path(paths.source)} is a part of {short_path(dag)}, which is running as"
                f" job {above.cluster}. Wait for it, or end it with: condor_rm {above.cluster}"
            )
    let_watcher_finish(folder)
    return dagman


def _seen(paths: Paths) -> object:
    folder = paths.folder
    files = (f"{paths.wrapped}.dagman.log", folder.dag_file, folder.run_file, folder.nodes)
    return list(map(stamp, files))


def _nodes_of(folder: Folder) -> _Nodes:
    graph = folder.read(folder.graph_file, mend=False) or {}
    nodes = _Nodes(keys=set(map(key_of, graph.get("names", ()))))
    nodes.has_plain = bool(graph.get("plain"))
    for node in all_nodes(folder):
        key = key_of(node.name)
        nodes.names[key] = node.name
        nodes.has_pending |= bool(node.pending)
        if node.state == "succeeded":
            nodes.succeeded.add(key)
    nodes.keys.update(nodes.names)
    return nodes


def _plan_state(cleaning: Cleaning, nodes: _Nodes, is_unsettled: bool) -> None:
    folder, is_wrapped = cleaning.paths.folder, not cleaning.paths.by_hand
    for found in _in_order(survey(folder.path, nodes.keys, is_wrapped)):
        if _is_old(found):
            keys = nodes.keys | _nodes_of(Folder(found.path)).keys
            whole = replace(cleaning, everything=True, remove=[])
            for old in _in_order(survey(found.path, keys, is_wrapped)):
                _decide(whole, old, nodes, is_unsettled)
            cleaning.remove += [(path, _EARLIER) for path, _ in whole.remove]
            cleaning.folders.append(found.path)
        else:
            _decide(cleaning, found, nodes, is_unsettled)
    if cleaning.everything:
        cleaning.folders.append(folder.path)
    else:  # which is what tells the commands that there is state
        cleaning.folders = [path for path in cleaning.folders if path != folder.nodes]


def _is_old(found: Found) -> bool:
    is_named = not found.sort and re.fullmatch(OLD, os.path.basename(found.path))
    return bool(is_named) and os.path.isdir(found.path) and not os.path.islink(found.path)


def _in_order(survey: Iterator[Found]) -> list[Found]:
    """The nodes' state and the graph tell whose the other files are, so they go after those."""

    def rank(found: Found) -> tuple[bool, bool]:
        is_record = bool(found.sort and found.sort.need in ("record", "packed"))
        return is_record, found.path.endswith(("/graph.json", "/dag.json", "/lock"))

    return sorted(survey, key=rank)


def _decide(cleaning: Cleaning, found: Found, nodes: _Nodes, is_unsettled: bool) -> None:
    sort = found.sort
    if found.is_folder:
        if cleaning.everything or not found.key or found.key in nodes.succeeded:
            cleaning.folders.append(found.path)
    elif not sort:
        cleaning.foreign.append(found.path)
    elif (
        cleaning.everything
        or sort.need == "nothing"
        or (sort.need == "unsettled" and not is_unsettled)
        or (sort.need == "unfinished" and found.key in nodes.succeeded)
    ):
        cleaning.remove.append((found.path, sort.what))
    elif sort.need == "packed" and (not found.key or found.key in nodes.names):  # else damaged
        cleaning.pack[found.path] = found.key and nodes.names[found.key]


def _note_losses(cleaning: Cleaning, nodes: _Nodes) -> None:
    paths = cleaning.paths
    if not paths.by_hand:  # whose rescue file is the user's, and stays
        done = {nodes.names[key] for key in nodes.succeeded}
        done |= read_rescue(latest_rescue(paths.wrapped))[0]
        cleaning.lost_nodes = len(done - read_rescue(latest_rescue(paths.source))[0])
    work = f"{paths.folder.work}/"
    saved = (path[len(work) :].split("/") for path, _ in cleaning.remove if path.startswith(work))
    keys = {key for key, name, *_ in saved if name in ("checkpoints", "shared.json")}
    cleaning.lost_checkpoints = len(keys - nodes.succeeded)


def carry_out(cleaning: Cleaning) -> None:
    paths, folder = cleaning.paths, cleaning.paths.folder
    with _alone(paths):
        _refuse_if_in_use(paths)
        if _seen(paths) != cleaning.seen:
            raise CrabwrapError(
                f"{short_path(paths.source)} has been used meanwhile. Clean it again."
            )
        _pack(cleaning)
        if cleaning.everything:
            Experience.of(folder).withdraw(folder)
        for path in cleaning.empty:
            write_text(path, _EMPTIED)
        for path, _ in cleaning.remove:
            _remove(path)
        lock = folder.file("lock")  # which we may have made just now
        if folder.path in cleaning.folders and lock not in cleaning.foreign:
            _remove(lock)
        for path in cleaning.folders:
            with suppress(OSError):  # it is not empty
                os.rmdir(path)


@contextmanager
def _alone(paths: Paths) -> Iterator[None]:
    """No command can wrap or submit the DAG meanwhile, and a new DAGMan's first hook waits."""
    with ExitStack() as held:
        try:
            for what in ("launch", "run") if os.path.isdir(paths.folder.nodes) else ():
                held.enter_context(paths.folder.lock(what, wait=False))
        except BlockingIOError:
            raise CrabwrapError(
                f"Another crabwrap is at work on {short_path(paths.source)}. Clean it after that."
            ) from None
        yield


def _pack(cleaning: Cleaning) -> None:
    """A file that changes meanwhile stays loose, and so counts before its packed copy."""
    folder = cleaning.paths.folder
    before = {path: stamp(path) for path in cleaning.pack}
    for place in (folder.nodes, folder.tables):
        loose = [path for path in cleaning.pack if path.startswith(f"{place}/")]
        if loose:
            pack(place, map(os.path.basename, loose))
        for path in loose:
            node = cleaning.pack[path]
            with folder.lock_node(node) if node else folder.lock("learned"):
                if stamp(path) == before[path]:
                    _remove(path)


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)  # which follows no link
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)
