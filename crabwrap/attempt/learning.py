"""The I/O around core/learn. Trouble here never costs a decision: the node's own rules go on.

The lock "learned" is shared by all hooks, so nothing asks the schedd or the collector under it.
"""

from __future__ import annotations

import os
import time
from contextlib import contextmanager

from crabwrap.attempt import sharing
from crabwrap.attempt.meeting import is_time_to_look
from crabwrap.attempt.pushing import push
from crabwrap.core.errors import CrabwrapError
from crabwrap.core.learn import door, experience
from crabwrap.core.learn.knowledge import Known
from crabwrap.core.learn.observation import Surroundings, observe, wants_matches
from crabwrap.core.text import digest
from crabwrap.store.bulletin import EVERY_KIND, Bulletin, read_bulletin, write_bulletin
from crabwrap.store.experience import Experience
from crabwrap.store.files import stamp, write_text
from crabwrap.store.learned import Stored
from crabwrap.store.node import save_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from crabwrap.attempt.context import Context
    from crabwrap.core.learn.door import Turn
    from crabwrap.core.learn.knowledge import Knowledge
    from crabwrap.core.learn.observation import Running
    from crabwrap.core.node import Node, Pending
    from crabwrap.core.outcome import Outcome
    from crabwrap.core.policy import Policy
    from crabwrap.store.folder import Folder

_MOST_OVERDUE_S = 3600  # for which a wait holds, while the knowledge cannot be consulted


@contextmanager
def changing(
    folder: Folder,
    policy: Policy,
    warn: Callable[[str], None] | None = None,
    ran: Outcome | None = None,
) -> Iterator[Knowledge]:
    """Lends the knowledge under its lock. Then saves it, and tells the jobs what has changed.

    An error leaves it unsaved. A command gives `warn`, to hear if the queue could not be told.
    """
    with folder.lock("learned"):
        stored, slipped = Stored(folder, policy), 0.0
        known = stored.knowledge
        sharing.hear(folder, policy, known)
        before = experience.quarantines_in(known)
        if ran and ran.host and ran.time:
            began = ran.time - (ran.wall_s or 0)
            if door.is_closed(known, policy, ran.work or "", ran.host, ran.site, began, True):
                slipped = began
        yield known
        stored.save()
        _publish(folder, policy, known)
        changes = experience.changes_since(before, known, policy, time.time())
    if changes and policy.experience.enabled:
        sharing.tell_bars(folder, changes)
    error = push(folder, policy, slipped, insist=bool(warn))
    if error and warn:
        warn(error)


def _publish(folder: Folder, policy: Policy, known: Knowledge) -> None:
    """For PRE, and for the jobs that are still to be submitted. Most hooks have no news."""
    files = (folder.learned_file, folder.quarantines_file, folder.bans_file)
    source, pool = digest(repr([stamp(path) for path in files])), door.pool_seen(known)
    old = read_bulletin(folder)  # which also takes over the file of release 1.0
    if (old.source, old.policy, old.pool) == (source, policy.hash, pool):
        return
    from crabwrap.condor.barring import macros_of

    by_kind: dict[str, list[str]] = {}
    for name, bar in (each for bars in known.barred.values() for each in bars.items()):
        for work in bar.works or [EVERY_KIND]:
            by_kind.setdefault(work, []).append(name)
    for work, pause in known.pauses.items():
        by_kind.setdefault(work, []).extend([*pause.hosts, *pause.sites])
    bulletin = Bulletin(
        policy=policy.hash,
        source=source,
        held_for=known.held_for,
        waits=door.waits(known),
        barred_names={work: "\n".join(names) for work, names in by_kind.items()},
        pool=pool,
        known=list(known.known),
        await_lowerable=[work for work, its in known.known.items() if its.awaits_lowerable],
        heard=known.heard,
        released=[
            w for w, sizes in known.sizes.items() if not all(s.asked for s in sizes.values())
        ],
    )
    write_bulletin(folder, bulletin, macros_of(known, policy))


@contextmanager
def _carefully(folder: Folder) -> Iterator[None]:
    """The store finds damage itself. So an error here is never a reason to set a file aside."""
    try:
        yield
    except Exception as error:
        folder.log(f"Nothing was learned from this attempt: {error!r}")


@contextmanager
def _learning_from(
    context: Context, node: Node, outcome: Outcome, has_failed: bool
) -> Iterator[Knowledge]:
    """As `changing`. It also looks at the running jobs, and passes on what the kind needs."""
    folder, policy, work = context.folder, context.policy, outcome.work or ""
    identity = node.pending and node.pending.work == work and node.pending.identity
    running = _look(context) if outcome.lowerable else {}
    with changing(folder, policy, ran=outcome if has_failed else None) as known:
        if identity and not experience.is_current(known, work, identity):
            identity = None
        if identity and not has_failed and work not in known.known:  # which spares a PRE the work
            ran = Known(identity=identity, host=outcome.host, site=outcome.site)
            experience.introduce(known, work, ran)
            sharing.hear(folder, policy, known, again=bool(known.heard))
        door.saw_running(known, policy, running)
        yield known
        needs = experience.needs_of(known, work, time.time()) if identity else None
    if identity and needs:
        sharing.tell_needs(folder, identity, needs, known.kind(work).successes)


def _look(context: Context) -> dict[str, list[Running]]:
    """Nothing, if another hook has looked lately."""
    folder = context.folder
    if not is_time_to_look(context):
        return {}
    from crabwrap.condor.running import running_jobs

    os.makedirs(folder.tables, exist_ok=True)
    write_text(folder.looked_file, "", sync=False, locked=False)
    try:
        return running_jobs(folder.dag_id)
    except CrabwrapError as error:
        folder.log(f"Sizes go by the jobs that have ended alone: {error}")
        return {}


def catch_up(context: Context, new: Pending | None, may_look: bool) -> None:
    """For PRE. A `new` attempt is of a kind whose experience is still to be taken."""
    folder, policy, shared = context.folder, context.policy, Experience.of(context.folder)
    with _carefully(folder):
        running, matches = _look(context) if may_look else {}, None
        if new and context.run.cluster:
            from crabwrap.attempt.machines import matches_of

            matches = matches_of(context)
        with changing(folder, policy) as known:
            if new and new.work and new.identity and new.work not in known.known:
                its = experience.with_a_machine(new.identity, shared.all_bars(), matches)
                experience.introduce(known, new.work, its)
                sharing.hear(folder, policy, known, again=True)
                if needs := shared.needs(new.identity):
                    experience.take_needs(known, policy, new.work, needs, new.lowerable, matches)
            elif new and new.work and new.lowerable and known.known[new.work].awaits_lowerable:
                experience.size_for(known, policy, new.work, new.lowerable)
            door.saw_running(known, policy, running)


def store_success(context: Context, node: Node, outcome: Outcome, run: int) -> Node:
    folder, policy, now = context.folder, context.policy, time.time()
    settled = save_node(folder, node.decided(policy, outcome, now, run))
    with _carefully(folder), _learning_from(context, node, outcome, False) as known:
        door.tidy(known, policy, now)
        around = Surroundings()
        _add_peers(context, known, node, outcome, around)
        door.succeeded(known, policy, observe(policy, node.entries, outcome, now), around)
    return settled


def store_failure(context: Context, node: Node, outcome: Outcome, run: int) -> Node:
    folder, policy, settled = context.folder, context.policy, None
    with _carefully(folder):
        around = Surroundings()
        if wants_matches(policy, outcome):
            from crabwrap.attempt.machines import matches_of

            around.matches = matches_of(context, outcome.host, cpus=node.history.cpus)
            around.has_asked = bool(context.run.cluster)
        with _learning_from(context, node, outcome, True) as known:
            _add_peers(context, known, node, outcome, around)
            # The node is stored first: a kill may then lose a lesson, but never doubles one.
            decided = door.settle(known, policy, node, outcome, time.time(), run, around)
            settled = save_node(folder, decided)
    return settled or save_node(folder, node.decided(policy, outcome, time.time(), run))


def _add_peers(
    context: Context, known: Knowledge, node: Node, outcome: Outcome, around: Surroundings
) -> None:
    if door.wants_peers(known, context.policy, node, outcome):
        from crabwrap.attempt.surroundings import peers_of

        around.peers, around.since = peers_of(context, outcome.job_id)


def refresh(folder: Folder, policy: Policy) -> None:
    """End what has run its time, and write a lost bulletin again."""
    with _carefully(folder), changing(folder, policy) as known:
        door.tidy(known, policy, time.time())


def note_resubmit(folder: Folder, policy: Policy) -> None:
    with _carefully(folder), changing(folder, policy) as known:
        door.resubmitted(known, time.time())


def turn_of(context: Context, node: Node, until: float) -> Turn:
    """What a node may do, now that the wait `until` which the bulletin held it is over."""
    from crabwrap.attempt.kinds import is_another_kind
    from crabwrap.attempt.surroundings import peers_of

    folder, policy, now = context.folder, context.policy, time.time()
    work, is_for_all = node.wait_keys[0], False
    turn: Turn = "wait" if until and now < until + _MOST_OVERDUE_S else "go"
    with _carefully(folder):
        peers, since = peers_of(context, None)
        is_mended = is_another_kind(context, work)
        with changing(folder, policy) as known:
            if is_mended:
                door.mended(known, work, now)
            found = door.turn(known, policy, node, now, Surroundings(peers=peers, since=since))
            is_for_all = found == "trial" and door.holds_all(known.pauses[work])
        turn = found
    # An idle job is the better trial: it has not failed yet, and may be in our way.
    if turn == "trial" and is_for_all:
        from crabwrap.condor.broadcast import grant_trial

        try:
            return "wait" if grant_trial(folder.dag_id, work) else "trial"
        except CrabwrapError as error:
            folder.log(f"{node.name} is the trial, since no idle job could be: {error}")
    return turn
