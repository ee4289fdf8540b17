"""Names whatever the DAG has learned that keeps a node from running, with its end."""

from __future__ import annotations

from crabwrap.analysis.fit import Barred
from crabwrap.analysis.standing import Status
from crabwrap.core.learn import door
from crabwrap.core.learn.knowledge import Doubt, Pause
from crabwrap.core.node import Node
from crabwrap.core.text import some
from crabwrap.core.units import show_time


def kind_in_words(name: str) -> str:
    return f"Nodes of {name}" if name else "Nodes of one kind"


def pause_in_words(pause: Pause) -> str:
    who = kind_in_words(pause.name)
    if pause.is_local:
        return f"{who} keep off {some([*pause.hosts, *pause.sites])}: {pause.why}."
    if door.holds_all(pause):
        return f"{who} are paused by the breaker: {pause.why}."
    return f"{who} that have failed twice are paused by the breaker: {pause.why}."


def doubt_in_words(doubt: Doubt) -> str:
    who = kind_in_words(doubt.name)
    return f"{who} wait while a few retry, since none has recovered from {doubt.text}"


def why_held(status: Status, node: Node) -> str | None:
    """For a node that is due for its retry."""
    if not status.dagman.is_alive:
        return None
    if doubt := door.doubt_of(status.knowledge, node):
        return doubt_in_words(doubt)
    pause = pause_on(status, node)
    return pause_in_words(pause) if pause else None


def pause_on(status: Status, node: Node) -> Pause | None:
    """The pause that holds back its retry."""
    knowledge = status.knowledge
    if door.doubt_of(knowledge, node) or node.held_until(door.waits(knowledge)) is None:
        return None
    return knowledge.pauses[node.wait_keys[0]]


def pause_in_queue(status: Status, work: str) -> Pause | None:
    """The pause that holds back an idle job of this kind."""
    pause = status.knowledge.pauses.get(work)
    return pause if pause and door.holds_all(pause) else None


def what_it_avoids(status: Status, node: Node) -> str:
    changes, patience = node.history.changes, show_time(status.policy.pool.patience)
    places = some([*changes.avoid_hosts, *changes.avoid_sites])
    return places and f"Its retry prefers to keep off {places}, for about {patience} of idling."


def barred_in(status: Status) -> Barred:
    def barred(work: str, host: str, site: str | None) -> str | None:
        bar, pause = status.knowledge.bar_on(host, site, work), status.knowledge.pauses.get(work)
        if bar:
            return "in quarantine" if bar.until else "banned"
        return "paused" if pause and pause.is_local and pause.covers(host, site) else None

    return barred
