"""How the DAG's DAGMan is doing."""

from __future__ import annotations

import os
from dataclasses import dataclass

from crabwrap.condor.commands import query
from crabwrap.condor.dagman import latest_dagman, rescue_written
from crabwrap.core.errors import CrabwrapError
from crabwrap.store.paths import Paths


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
