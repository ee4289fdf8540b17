"""What a person does to a DAG's knowledge: ban a place, clear one, or have it all learned again."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence

from crabwrap.analysis.dagman import dagman_of
from crabwrap.analysis.hosts import knowledge_of, remembered
from crabwrap.attempt.learning import changing
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import LEVELS, Knowledge
from crabwrap.core.text import nearest
from crabwrap.launch.experience import change_bars
from crabwrap.loading.cache import policy_in_force
from crabwrap.store.experience import Experience
from crabwrap.store.folder import Folder
from crabwrap.store.node import all_nodes
from crabwrap.store.paths import Paths

_MOST_OUT = 2 * door.MOST_BARRED  # quarantines can take up half of these


def rebuild_knowledge(folder: Folder) -> None:
    """From the node files. Bans, pauses and what came from the experience stay as they are."""
    policy, _ = policy_in_force(folder)
    fresh = door.relearn(policy, all_nodes(folder), time.time())
    with changing(folder, policy, folder.log) as known:
        for level, bars in known.barred.items():
            kept = {name: bar for name, bar in bars.items() if bar.is_inherited or not bar.until}
            fresh.barred[level].update(kept)
        fresh.pauses, fresh.known, fresh.heard = known.pauses, known.known, known.heard
        for work, its in known.known.items():
            old, new = known.kind(work), fresh.kind(work)
            new.identity, new.was, new.name = old.identity or its.identity, old.was, old.name
            new.fits = old.fits or new.fits
            if work in known.sizes:
                fresh.sizes[work] = known.sizes[work]
        known.__dict__ = fresh.__dict__


def ban_and_clear(
    family: Sequence[Paths],
    ban: Sequence[str],
    clear: Sequence[str],
    warn: Callable[[str], None],
    is_for_all: bool = False,
) -> None:
    """For a DAG and its sub-DAGs, or for all of the user's. Each name is as a person typed it."""
    policies = [policy_in_force(each.folder)[0] for each in family]
    shared = Experience() if is_for_all else None
    if not shared and policies[0].experience.enabled:
        shared = Experience.of(family[0].folder)
    before = [*map(knowledge_of, family), *([remembered(shared)] if shared else [])]
    levels = {
        name: level
        for known in before
        for level in reversed(LEVELS)
        for name in (*known.places[level], *known.barred[level])
    }
    ban, clear = ([_resolved(name, levels) for name in names] for names in (ban, clear))
    _check(before, ban, clear)
    bans = Knowledge.blank()
    for name in ban:
        # A name that is new, and has no domain, could be either.
        for level in [levels[name]] if name in levels else ["host"] if "." in name else LEVELS:
            door.ban(bans, level, name, time.time())
    try:
        if shared:
            change_bars(shared, bans.barred, clear)
    except CrabwrapError as error:
        if is_for_all:
            raise
        warn(f"Your other DAGs will not hear of this. {error}")
    for each, policy, known in zip(family, policies, before):
        has_jobs = dagman_of(each, ask=False).is_alive
        has_cleared = any(name in bars for bars in known.barred.values() for name in clear)
        if has_jobs or has_cleared or not is_for_all:
            # Any change of a DAG's knowledge also takes in the experience, and reaches idle jobs.
            with changing(each.folder, policy, warn if has_jobs else each.folder.log) as known:
                _apply(known, Knowledge.blank() if is_for_all else bans, clear)
    whose = "your DAGs" if is_for_all else "this DAG"
    for name in set(ban) - levels.keys():
        warn(f"No job of {whose} has run at {name}. A host's name is its whole Machine.")
    after = map(knowledge_of, family if ban else ())
    if any(map(_is_all_out, after)):
        which = "one of them" if is_for_all else "the DAG"
        warn(f"Every host that {which} has used is now out, so its jobs may wait for ever.")


def _check(before: Sequence[Knowledge], ban: Sequence[str], clear: Sequence[str]) -> None:
    bars = {name for known in before for its in known.barred.values() for name in its}
    if (ban and len(bars) + len(ban) > _MOST_OUT) or not all(ban):
        raise CrabwrapError(f"--ban takes a name, up to {_MOST_OUT} in all. Ban a whole site.")
    for name in clear:
        if name not in bars:
            close = nearest(name, bars)
            cure = f"Did you mean {close}?" if close else "Leave --clear out to list them."
            raise CrabwrapError(f"{name} is neither banned nor in quarantine. {cure}")


def _apply(known: Knowledge, bans: Knowledge, clear: Sequence[str]) -> None:
    for level in LEVELS:
        for name in clear:
            door.lift(known, level, name, forgive=True)
        known.barred[level].update(bans.barred[level])


def _is_all_out(known: Knowledge) -> bool:
    hosts = known.places["host"]
    return bool(hosts) and all(known.bar_on(host, place.site) for host, place in hosts.items())


def _resolved(typed: str, known: Mapping[str, str]) -> str:
    """People leave out the domain, and change the letter case."""
    close = [
        name for name in known if typed.lower() in (name.lower(), name.lower().partition(".")[0])
    ]
    return close[0] if len(close) == 1 else typed
