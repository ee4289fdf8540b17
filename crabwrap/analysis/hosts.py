"""The health of the hosts and sites that a DAG has used."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from crabwrap.attempt.sharing import hear
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Knowledge, Place
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.experience import Experience
from crabwrap.store.learned import load_knowledge
from crabwrap.store.paths import Paths

Record = Literal["failing", "mixed", "good", "unknown"]
_USUAL_SHARE = 0.1  # of runs that fail, at a place with nothing wrong


@dataclass
class Health:
    name: str
    site: str | None
    runs: int = 0
    failures: int = 0  # that the place may be behind
    own_failures: int = 0  # that it cannot be, such as a job's memory overrun
    state: Literal["healthy", "quarantined", "banned"] = "healthy"  # healthy: not kept out
    record: Record = "unknown"
    until: float | None = None
    reason: str | None = None

    @property
    def telling_runs(self) -> int:
        return self.runs - self.own_failures


def _record(row: Health) -> Record:
    if not row.telling_runs:
        return "unknown"
    share = row.failures / row.telling_runs
    return "failing" if share > 0.5 else "mixed" if share > _USUAL_SHARE else "good"


def knowledge_of(paths: Paths) -> Knowledge:
    """As it stands now. This writes nothing."""
    policy, _ = policy_in_force(paths.folder, keep=False)
    known = load_knowledge(paths.folder, policy)
    hear(paths.folder, policy, known)
    door.tidy(known, policy, time.time())
    return known


def remembered(shared: Experience) -> Knowledge:
    """The quarantines and bans that the user's next DAG would hear of."""
    known, now = Knowledge.blank(), time.time()
    for level, bars in shared.all_bars().items():
        known.barred[level] = {
            n: bar for n, bar in bars.items() if not bar.until or bar.until > now
        }
    return known


def enrolled(shared: Experience, warn: Callable[[str], None]) -> Iterator[Paths]:
    """The user's DAGs that share this experience, and are still there."""
    for paths in map(Paths.of, shared.dags()):
        if os.path.isdir(paths.folder.nodes) and Experience.of(paths.folder).path == shared.path:
            try:
                knowledge_of(paths)
            except (CrabwrapError, OSError) as error:
                warn(f"{paths.source} is left out: {error}")
            else:
                yield paths


def health_of(family: Sequence[Knowledge], level: str) -> list[Health]:
    """Summed over a DAG and its sub-DAGs, with the worst first."""
    rows: dict[str, Health] = {}
    for known in family:
        for name in {**known.places[level], **known.barred[level]}:
            place, bar = known.places[level].get(name, Place()), known.barred[level].get(name)
            row = rows.setdefault(name, Health(name, place.site))
            row.runs += place.runs
            row.failures += place.failures - place.own_failures
            row.own_failures += place.own_failures
            row.record = _record(row)
            if bar and row.state != "banned":
                row.state = "quarantined" if bar.until else "banned"
                row.until, row.reason = bar.until, bar.why
    return sorted(
        rows.values(),
        key=lambda row: (row.state == "healthy", row.record != "failing", -row.failures, row.name),
    )
