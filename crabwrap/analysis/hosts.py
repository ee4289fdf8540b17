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


@dataclass
class Health:
    name: str
    site: str | None
    runs: int = 0
    failures: int = 0
    state: Literal["healthy", "quarantined", "banned"] = "healthy"
    until: float | None = None
    reason: str | None = None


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
            row.failures += place.failures
            if bar and row.state != "banned":
                row.state = "quarantined" if bar.until else "banned"
                row.until, row.reason = bar.until, bar.why
    return sorted(rows.values(), key=lambda row: (row.state == "healthy", -row.failures, row.name))
