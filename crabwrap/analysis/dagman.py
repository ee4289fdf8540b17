"""How the DAG's DAGMan is doing."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from crabwrap.condor.commands import query
from crabwrap.condor.dagman import latest_dagman, rescue_written, says_halted, submitted_as
from crabwrap.condor.rescue import latest_rescue, why_written
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.text import command_line
from crabwrap.store.halt import asks_for_halt
from crabwrap.store.paths import Paths, as_argument, short_path
from crabwrap.store.run import load_run
from crabwrap.store.wrapping import load_wrapping


@dataclass(frozen=True)
class Dagman:
    state: str  # none, running, held, exited, removed or died
    cluster: int | None = None
    submitted: float = 0
    exit_code: int | None = None
    ended: float = 0  # or when it was last heard of
    note: str | None = None  # its hold reason, or why the schedd could not be asked

    @property
    def is_alive(self) -> bool:
        return self.state in ("running", "held")

    @property
    def has_ended(self) -> bool:
        return self.state != "none" and not self.is_alive

    def has_written(self, rescue: str | None) -> bool:
        if not rescue:
            return False
        after_s = os.path.getmtime(rescue) - self.submitted
        if not 0 <= after_s < 1:
            return after_s > 0
        # The log has whole seconds, and either this run or the one before may end in its first.
        return rescue == rescue_written(rescue.rpartition(".rescue")[0])


def dagman_of(paths: Paths, ask: bool = True, patient: bool = False) -> Dagman:
    """Its own log tells, unless it died with its schedd: so `ask` also looks in the queue."""
    job = latest_dagman(paths.wrapped)
    if job is None:
        return Dagman("none")
    state = {"ended": "exited", "removed": "removed", "held": "held"}.get(job.status, "running")
    note = job.hold_reason if state == "held" else None
    if ask and not job.is_over:
        try:
            ads = query(
                "condor_q", f"ClusterId == {job.cluster}", "-attributes", "Cmd", patient=patient
            )
            if not any("dagman" in str(ad.get("Cmd")) for ad in ads):
                again = dagman_of(paths, ask=False)  # it may have just ended
                if again.cluster != job.cluster or not again.is_alive:
                    return again
                state = "died"
        except CrabwrapError as error:
            if patient:
                raise
            note = note or f"The schedd could not say whether DAGMan is still there: {error}"
    return Dagman(state, job.cluster, job.submitted or 0, job.exit_code, job.time or 0, note)


def as_plain(paths: Paths) -> Paths:
    """With the user's own file as the one that DAGMan runs."""
    return Paths(paths.source, paths.source, paths.folder)


def newer_plain_dagman(paths: Paths, ask: bool = True) -> Dagman | None:
    """The DAGMan of `condor_submit_dag my.dag`, if it has outlasted the wrapped DAG's.

    One that a person started by habit beside the wrapped one, and removed again, does not count.
    Nor does one that never got to its nodes, as after a mistake in the DAG file.
    """
    plain = dagman_of(as_plain(paths), ask=False)
    if paths.by_hand or plain.state == "none":
        return None
    ours = dagman_of(paths, ask=False)
    if ours.is_alive and (plain.cluster or 0) > (ours.cluster or 0):
        ours = dagman_of(paths)  # it may have died with its schedd
    if plain.is_alive and (ask or ours.state != "none"):
        plain = dagman_of(as_plain(paths))
    ended = ours.ended or load_run(paths.folder, mend=False).started  # its log may be gone
    is_later = (plain.ended, plain.cluster or 0) > (ended, ours.cluster or 0)
    if is_later and ended and plain.exit_code != 0 and not rescue_written(paths.source):
        log = f"{paths.source}.nodes.log"
        is_later = os.path.exists(log) and os.path.getmtime(log) > ended
    return plain if not ours.is_alive and (plain.is_alive or is_later) else None


def has_run_wrapped(paths: Paths) -> bool:
    has_hooks_run = load_run(paths.folder, mend=False).number
    return bool(has_hooks_run) or dagman_of(paths, ask=False).state != "none"


def as_last_time(paths: Paths, *program: str, more: Sequence[str] = ()) -> str:
    """A command to submit the DAG from the directory, and with the flags, of its last run."""
    wrapping = load_wrapping(paths.folder)
    is_plain = paths.by_hand or newer_plain_dagman(paths, ask=False)
    directory, flags = wrapping.submitted_from, wrapping.flags
    if is_plain or not directory:
        directory, flags = submitted_as(paths.source if is_plain else paths.wrapped)
    name = os.path.relpath(paths.source, directory) if directory else short_path(paths.source)
    name, flags = as_argument(name), [*flags, *more]
    words = [name, *["--"] * bool(flags), *flags] if program[0] == "crabwrap" else [*flags, name]
    is_here = not directory or os.path.realpath(directory) == os.path.realpath(".")
    first = "" if is_here else f"{command_line('cd', directory or '')} && "
    return first + command_line(*program, *words)


def is_halted(paths: Paths, dagman: Dagman) -> bool:
    """Whether it is starting no more nodes, or has ended so."""
    if dagman.is_alive:
        is_asked = not paths.by_hand and asks_for_halt(paths.source)
        if is_asked or os.path.exists(f"{paths.wrapped}.halt"):
            return True
    return says_halted(f"{paths.wrapped}.dagman.out")  # 25 stays so when the file is gone


def rescue_from_unwrap(paths: Paths) -> str | None:
    """The plain DAG's newest rescue file, if `unwrap` wrote that."""
    rescue = latest_rescue(paths.source)
    return rescue if rescue and why_written(rescue) else None
