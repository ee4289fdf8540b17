"""Hands a wrapped DAG to condor_submit_dag: after every check, and never twice."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Callable, Sequence

from crabwrap.analysis.dagman import Dagman, as_plain, dagman_of, newer_plain_dagman
from crabwrap.condor.commands import BusyError, CondorError, patiently, run_once, settings
from crabwrap.condor.rescue import latest_rescue, retire_rescues
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.policy import Policy
from crabwrap.core.text import command_line
from crabwrap.launch.hosts import rebuild_knowledge
from crabwrap.launch.leftovers import settle_leftovers
from crabwrap.launch.programs import check_hooks
from crabwrap.launch.progress import (
    heed_rescue,
    how_it_goes_on,
    is_discarded,
    keep_progress,
    refuse_anothers_state,
    refuse_if_discarded,
    refuse_if_succeeded,
)
from crabwrap.launch.watching import note_end, start_watching
from crabwrap.launch.wrap import wrap_for_run
from crabwrap.store.experience import Experience
from crabwrap.store.files import remove
from crabwrap.store.halt import link_ahead
from crabwrap.store.node import all_nodes
from crabwrap.store.pack import unpack
from crabwrap.store.paths import Paths, as_argument, short_path
from crabwrap.store.run import load_run, save_run, start_afresh
from crabwrap.store.wrapping import load_wrapping, save_wrapping

_LOG_FORMAT = "DEFAULT_USERLOG_FORMAT_OPTIONS"
_ONCE = ("-force", "-no_submit", "-dorecovery", "-dorecov")  # a resubmit must not repeat these
_ONCE_WITH_VALUE = ("dorescuefrom", "load_save", "rescuefile")  # each says where to start from


def has_flag(flags: Sequence[str], name: str, least: int) -> bool:
    """condor_submit_dag takes any letter case, and `least` letters or more."""
    words = (flag.lower().lstrip("-") for flag in flags if flag.startswith("-"))
    return any(len(word) >= least and name.startswith(word) for word in words)


def _says_where_to_start(flags: Sequence[str]) -> bool:
    return any(has_flag(flags, name, 5) for name in _ONCE_WITH_VALUE)


def check_setup(flags: Sequence[str]) -> None:
    if has_flag(flags, "remote", 1) or has_flag(flags, "spool", 3):
        raise CrabwrapError(
            "crabwrap cannot submit to a remote schedd: its hooks run where DAGMan does."
            " Log in to that access point, and run it there."
        )
    if has_flag(flags, "help", 1) or has_flag(flags, "version", 4):
        raise CrabwrapError("That flag submits nothing. Give it to condor_submit_dag itself.")
    if not shutil.which("condor_submit_dag"):
        raise CrabwrapError(
            "condor_submit_dag is not on PATH. Run crabwrap on an HTCondor access point."
        )
    check_hooks()


def refuse_if_running(paths: Paths) -> Dagman:
    dagman = dagman_of(paths, patient=True)
    if dagman.is_alive:
        raise CrabwrapError(
            f"{paths.source} is running already, as job {dagman.cluster}."
            f" Wait for it, or end it with: condor_rm {dagman.cluster}"
        )
    refuse_if_running_plain(paths)
    return dagman


def refuse_if_running_plain(paths: Paths) -> None:
    if not paths.by_hand and (plain := dagman_of(as_plain(paths), patient=True)).is_alive:
        halt = command_line("touch", f"{short_path(paths.source)}.halt")
        halt += f" && condor_release {plain.cluster}" * (plain.state == "held")
        raise CrabwrapError(
            f"{paths.source} is running already, as job {plain.cluster}, without crabwrap.\n"
            f"To stop it and lose no work: {halt}\n"
            "Once its running jobs have ended, and DAGMan with them, repeat your command."
            f" Or end them now: condor_rm {plain.cluster}"
        )


def wrap_and_submit(
    paths: Paths, policy: Policy, flags: Sequence[str], warn: Callable[[str], None]
) -> int | None:
    """From the current directory. Returns DAGMan's cluster, or None with -no_submit."""
    check_setup(flags)
    refuse_if_running(paths)
    note_end(paths)
    name, is_forced = short_path(paths.source), has_flag(flags, "force", 1)
    if not is_forced and newer_plain_dagman(paths, ask=False):
        refuse_if_succeeded(paths)
    if not paths.by_hand:
        wrap_for_run(paths, policy, os.getcwd(), has_flag(flags, "usedagdir", 3), warn)
    if not (is_forced or _says_where_to_start(flags)):
        refuse_anothers_state(paths)
        # Where an older rescue file is left, it is unclear what the person wants to keep.
        for each in (paths, *paths.inner()):
            if latest_rescue(each.wrapped):
                refuse_if_discarded(paths, each)
        if is_discarded(paths):
            warn(f"The rescue file is gone, so {name} starts over.")
            return submit(paths, [*flags, "-force"], os.getcwd())
    if not is_forced:
        refuse_if_succeeded(paths)
    cluster = submit(paths, flags, os.getcwd())
    if not _says_where_to_start(flags) and (said := how_it_goes_on(paths, cluster)):
        warn(said)
    return cluster


def submit(paths: Paths, flags: Sequence[str], directory: str) -> int | None:
    """Returns DAGMan's cluster, or None with -no_submit."""
    folder, is_forced = paths.folder, has_flag(flags, "force", 1)
    folder.create()
    with folder.lock("launch"):
        last = refuse_if_running(paths)
        for each in (paths, *paths.inner()):
            if is_forced or (is_discarded(each) and not latest_rescue(each.wrapped)):
                retire_rescues(each.source)
                retire_rescues(each.wrapped)
                start_afresh(each.folder)
                save_run(each.folder, load_run(each.folder).replace(chosen=False))
                continue
            unpack(each.folder)
            heed_rescue(each)
            settle_leftovers(each.folder)
            if not os.path.exists(each.folder.learned_file) and load_run(each.folder).number:
                rebuild_knowledge(each.folder)
        if not is_forced:
            keep_progress(paths, last)
        if not paths.by_hand:
            _note_submission(paths, flags, directory)
        else:  # its policy is in its SCRIPT lines, and may want this
            Experience().note_in(folder)
        flags = [*load_wrapping(folder).own_flags, *flags]
        cluster = _hand_over(paths, flags, directory, last)
        if not paths.by_hand:
            link_ahead(folder, load_wrapping(folder), flags)
        if cluster:
            Experience().note_run(folder, paths.source)
    if cluster:
        start_watching(paths)
    return cluster


def _note_submission(paths: Paths, flags: Sequence[str], directory: str) -> None:
    folder, wrapping = paths.folder, load_wrapping(paths.folder)
    kept = [
        flag
        for before, flag in zip(["", *flags], flags)
        if not any(has_flag([flag], name[1:], 1 if name == "-force" else 5) for name in _ONCE)
        and not _says_where_to_start([before, flag])
    ]
    save_wrapping(folder, wrapping.replace(flags=kept, submitted_from=directory))
    pending = [node.pending for node in all_nodes(folder) if node.pending]
    needed = {folder.plan_file(wrapping.plan)}
    needed.update(folder.plan_file((p.plan or "").partition(":")[0]) for p in pending)
    needed.update(folder.left_file(p.dagman or 0) for p in pending)
    for pattern in ("plan-*.jsonl", "left-*.json"):
        for path in set(glob.glob(f"{glob.escape(folder.path)}/{pattern}")) - needed:
            remove(path)


def _text_log_flags() -> list[str]:
    """Where the pool asks for JSON, the daemons still write DAGMan's log as text.

    DAGMan would add the end of each POST script in JSON, and then stall on reading that.
    """
    options = settings(_LOG_FORMAT).get(_LOG_FORMAT, "").upper().replace(",", " ").split()
    if "JSON" not in options:
        return []
    kept = ",".join("ISO_DATE" if option == "JSON" else option for option in options)
    return ["-insert_env", f"_CONDOR_{_LOG_FORMAT}={kept}"]


def _hand_over(paths: Paths, flags: Sequence[str], directory: str, last: Dagman) -> int | None:
    name = as_argument(os.path.relpath(paths.wrapped, directory))
    argv = ["condor_submit_dag", "-update_submit", *_text_log_flags(), *flags, name]

    def attempt() -> str:
        try:
            return run_once(argv, cwd=directory, timeout=600)
        except BusyError as error:
            if dagman_of(paths, ask=False).cluster not in (None, last.cluster):
                return ""
            if error.reached_nobody:
                raise
            raise CondorError(
                f"{error}\nThe DAG may have been submitted all the same: look with condor_q first."
            ) from None

    said, new = patiently(attempt), dagman_of(paths, ask=False)
    if has_flag(flags, "no_submit", 4):
        return None
    if new.cluster and (new.cluster, new.submitted) == (last.cluster, last.submitted):
        raise CrabwrapError(f"condor_submit_dag submitted nothing. It said: {said.strip()[:2000]}")
    return new.cluster
