"""What a person does to a DAG's knowledge: ban a place, clear one, or have it all learned again."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence

from crabwrap.analysis.dagman import dagman_of
from crabwrap.analysis.hosts import knowledge_of
from crabwrap.attempt.learning import changing
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import LEVELS, Knowledge
from crabwrap.core.text import nearest
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.folder import Folder
from crabwrap.store.node import all_nodes
from crabwrap.store.paths import Paths

_MOST_OUT = 2 * door.MOST_BARRED  # quarantines can take up half of these


def rebuild_knowledge(folder: Folder) -> None:
    """From the node files. Bans and pauses stay as they are."""
    policy, _ = policy_in_force(folder)
    fresh = door.relearn(policy, all_nodes(folder), time.time())
    with changing(folder, policy, folder.log) as known:
        for level, bans in known.bans().items():
            fresh.barred[level].update(bans)
        fresh.pauses = known.pauses
        known.__dict__ = fresh.__dict__


def ban_and_clear(
    family: Sequence[Paths], ban: Sequence[str], clear: Sequence[str], warn: Callable[[str], None]
) -> None:
    """For a DAG and its sub-DAGs. A name is a host's or a site's, as a person typed it."""
    before = [knowledge_of(each) for each in family]
    levels = {
        name: level
        for known in before
        for level in reversed(LEVELS)
        for name in (*known.places[level], *known.barred[level])
    }
    barred = {name for known in before for bars in known.barred.values() for name in bars}
    if len(barred) + len(ban) > _MOST_OUT or not all(ban):
        raise CrabwrapError(f"--ban takes a name, up to {_MOST_OUT} in all. Ban a whole site.")
    ban, clear = ([_resolved(name, levels) for name in names] for names in (ban, clear))
    for name in clear:
        if name not in barred:
            close = nearest(name, barred)
            cure = f"Did you mean {close}?" if close else "Leave --clear out to list them."
            raise CrabwrapError(f"{name} is neither banned nor in quarantine. {cure}")
    for each in family:
        has_jobs = dagman_of(each, ask=False).is_alive
        policy, _ = policy_in_force(each.folder)
        with changing(each.folder, policy, warn if has_jobs else each.folder.log) as known:
            for name in clear:
                for level in LEVELS:
                    door.lift(known, level, name, forgive=True)
            for name in ban:
                # A name that is new, and has no domain, could be either.
                guess = ["host"] if "." in name else LEVELS
                for level in [levels[name]] if name in levels else guess:
                    door.ban(known, level, name, time.time())
    for name in set(ban) - levels.keys():
        warn(f"No job of this DAG has run at {name}. A host's name is its whole Machine.")
    after = map(knowledge_of, family if ban else ())
    if any(map(_is_all_out, after)):
        warn("Every host that the DAG has used is now out, so its jobs may wait for ever.")


def _is_all_out(known: Knowledge) -> bool:
    hosts = known.places["host"]
    return bool(hosts) and all(known.bar_on(host, place.site) for host, place in hosts.items())


def _resolved(typed: str, known: Mapping[str, str]) -> str:
    """People leave out the domain, and change the letter case."""
    close = [
        name for name in known if typed.lower() in (name.lower(), name.lower().partition(".")[0])
    ]
    return close[0] if len(close) == 1 else typed
