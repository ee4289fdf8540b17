"""How the DAG's DAGMan is doing."""

from __future__ import annotations

import os
from dataclasses import dataclass

from crabwrap.condor.commands import query
from crabwrap.condor.dagman import latest_dagman, rescue_written, says_halted
from crabwrap.condor.rescue import latest_rescue, why_written
from crabwrap.core.errors import CrabwrapError
from crabwrap.store.halt import asks_for_halt
from crabwrap.store.paths import Paths
from crabwrap.store.run import load_run


@dataclass(frozen=True)
class Dagman:
    state: str  # none, running, held, exited, removed or died
    cluster: int | None = None
    submitted: float = 0
    exit_code: int | None = None
    note: str | None = None  # its hold reason, or why the schedd could not be asked

    @property
    def is_alive(self) -> bool:
        return self.state in ("running", "held")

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
    return Dagman(state, job.cluster, job.submitted or 0, job.exit_code, note)


def as_plain(paths: Paths) -> Paths:
    """With the user's own file as the one that DAGMan runs."""
    return Paths(paths.source, paths.source, paths.folder)


def newer_plain_dagman(paths: Paths, ask: bool = True) -> Dagman | None:
    """The DAGMan of `condor_submit_dag my.dag`, if it was submitted after the wrapped DAG's."""
    plain = dagman_of(as_plain(paths), ask=False)
    if paths.by_hand or plain.state == "none":
        return None
    ours = dagman_of(paths, ask=False)
    began = ours.submitted or load_run(paths.folder, mend=False).started  # its log may be gone
    if (plain.submitted, plain.cluster or 0) < (began, ours.cluster or 0):
        return None
    return dagman_of(as_plain(paths), ask)


def is_halted(paths: Paths, dagman: Dagman) -> bool:
    """Whether it is starting no more nodes, or has ended so."""
    if dagman.is_alive:
        is_asked = not paths.by_hand and asks_for_halt(paths.source)
        if is_asked or os.path.exists(f"{paths.wrapped}.halt"):
            return True
    elif not dagman.exit_code:
        return False
    return says_halted(f"{paths.wrapped}.dagman.out")  # 25 stays so when the file is gone


def rescue_from_unwrap(paths: Paths) -> str | None:
    """The plain DAG's newest rescue file, if `unwrap` wrote that."""
    rescue = latest_rescue(paths.source)
    return rescue if rescue and why_written(rescue) else None
